"""Takes one run from its task to its answer, a step at a time, under whichever program is current."""

import asyncio
import logging
import os
from contextlib import suppress
from dataclasses import replace

from selfmod.core.cases import digest
from selfmod.core.entries import Reload, State
from selfmod.core.errors import ModelError, Outage, Refusal, Stop
from selfmod.core.events import Reloaded, ignore
from selfmod.core.messages import Note, Request, UserMessage
from selfmod.core.text import clip
from selfmod.core.wording import OBJECTIVE
from selfmod.gate.programs import live_program, way_back
from selfmod.programs.desk import ProgramFault
from selfmod.programs.source import PROGRAM, readable_diff
from selfmod.programs.stepping import Pace, Step, sandboxed_step, shipped_step
from selfmod.runtime.judging import judge_mission
from selfmod.runtime.recall import recall
from selfmod.runtime.recap import recap
from selfmod.runtime.stage import RunStage
from selfmod.runtime.tracing import span
from selfmod.runtime.work import Work
from selfmod.sandbox import WorkerLost, retry_if_lost

REFLECTION_STEPS = 5

log = logging.getLogger("selfmod")


class Driver:
    def __init__(self, work: Work) -> None:
        self._work = work
        self._pace = Pace(asked=work.run.model_calls > 0)
        self._failed: set[str] = set()

    async def drive(self) -> None:
        work, name = self._work, self._work.kit.records.name
        with span("invoke_agent", name, agent__name=name, conversation__id=work.run.conversation):
            try:
                await self._steps()
            except Outage as outage:
                if not outage.certain and work.waited and work.run.trigger and await self._model_answers():
                    raise ModelError(str(outage)) from None
                raise
            await judge_mission(work)

    async def _model_answers(self) -> bool:
        """Tells an outage from an event that breaks the model's server, which must not hold up the others for ever."""
        work = self._work
        try:
            reply = await work.model(work.models[0]).reply(
                Request("", [UserMessage("Reply with OK.")]), ignore
            )
        except ModelError:
            return False
        work.run = work.kit.budget.spent(work.run, reply.usage)
        return True

    async def _steps(self) -> None:
        work = self._work
        await self._boundary()
        await work.begin(prelude=self._prelude)
        while True:
            await work.survey()
            source = self._program()
            try:
                step = await self._step(source)
            except ProgramFault as fault:
                assert source is not None
                await self._fall_back(source, str(fault))
                continue
            if step.finished:
                if not self._goes_on():
                    if not work.answer.strip():
                        raise ModelError("The program finished with no answer.")
                    return
                work.run = replace(work.run, steps=work.run.steps + 1, step_from=None)
            if work.run.kind == "reflection" and work.run.spent("model_calls") >= REFLECTION_STEPS:
                work.run = replace(
                    work.run, steps=work.run.steps - 1
                )  # The end of a run counts its last step.
                work.answer = f"The reflection ended at its limit of {REFLECTION_STEPS} steps."
                return
            await self._boundary()

    async def _boundary(self) -> None:
        await asyncio.sleep(0)  # A step may never wait for anything, and other runs need their turn.
        self._work.obey()

    async def _prelude(self) -> None:
        recap(self._work)
        await recall(self._work)
        if self._work.run.kind == "objective":
            self._work.journal(Note(OBJECTIVE))

    def _program(self) -> str | None:
        """The source for the next step, or None for the shipped one. The model is told when it has changed."""
        work = self._work
        source = None if work.run.kind in ("spark", "reflection", "completion") else live_program(work.kit)
        source = None if source in self._failed else source
        edition, earlier = digest(source)[:16], work.run.program
        work.run = replace(work.run, program=edition)
        if earlier not in (None, edition):
            work.run = replace(work.run, step_from=None)
            self._reloaded()
        return source

    def _reloaded(self) -> None:
        work, history = self._work, self._work.kit.records.history
        self._pace = Pace(asked=work.run.model_calls > 0)
        change = history.get(history.versions(PROGRAM, 1)[0].generation)
        reload = Reload(change.generation, os.getpid())
        work.journal(reload)
        work.emit(Reloaded(change.generation))
        lines = [
            f"Your program was reloaded. Its last change is generation {change.generation}: {change.reason}"
        ]
        lines += [
            clip(readable_diff(*history.before_and_after(change.generation)), min(4000, work.window // 2))
        ]
        work.journal(Note("\n".join([*lines, self._objective(), "Go on from where you were."])))
        if work.run.kind == "objective" and change.author == "agent":
            self._spend_continuation()

    def _objective(self) -> str:
        run = self._work.run
        return f"Objective: {clip(run.task, 2000)}" + (f"\nNext: {run.checkpoint}" if run.checkpoint else "")

    async def _step(self, source: str | None) -> Step:
        work = self._work
        if source is None:
            step = await shipped_step(RunStage(work))
        else:  # A step whose worker is lost is gone through again, as after a crash.
            step = await retry_if_lost(lambda: self._edited_step(source))
        if not step.finished:  # The last stays open, so that after a crash it is gone through again.
            work.run = replace(work.run, steps=work.run.steps + 1, step_from=None)
        if step.answer is not None:
            work.answer = work.kit.secrets.redact(step.answer)
        if step.state != work.conversation.state:
            work.journal(State(work.kit.secrets.redact_json(step.state)))
        return step

    async def _edited_step(self, source: str) -> Step:
        work, began = self._work, self._work.run.step_from
        past = (
            []
            if began is None
            else [e.body for e in work.kit.records.journal.of_run(work.run.id, after=began)]
        )
        if not work.conversation.unanswered() or began is not None:
            work.interrupted_reply = None  # Only calls that another program left open are handed over.
        work.run = replace(work.run, step_from=work.conversation.seen if began is None else began)
        stage = RunStage(work, past)
        try:
            async with work.kit.sandbox.worker(work.kit.program_scope(work.run.user, source)) as worker:
                step = await sandboxed_step(worker, source, stage, stage.edition())
        except WorkerLost:
            work.recover()
            raise
        self._pace.observe(step)
        return step

    async def _fall_back(self, source: str, fault: str) -> None:
        work, kit = self._work, self._work.kit
        work.run = replace(work.run, step_from=None)
        if work.conversation.state and kit.records.history.versions(PROGRAM, 1)[0].kind != "change":
            # This one was restored, and the state may be in the shape that a later program gave it.
            work.journal(State({}))
            work.recover()
            return
        self._failed.add(source)
        # Only the kind of failure goes into the history: its message may hold a user's data.
        kind = "an exception" if "Traceback" in fault else "it hung or broke the interface's rules"
        log.warning("%s: %s failed in real use: %s", kit.records.name, PROGRAM, kind)
        if work.run.kind != "guest" and (patch := way_back(kit, source, kind)):
            with suppress(Refusal):  # Another run has changed it meanwhile.
                await work.toolbox.gate.submit(patch, work.emit)
        work.recover()
        work.journal(Note(f"Your edited program failed, and an earlier one takes over:\n{clip(fault, 3000)}"))

    def _goes_on(self) -> bool:
        """Whether a turn that has ended is followed by another."""
        work, run = self._work, self._work.run
        if run.kind == "objective" and run.more:
            self._spend_continuation()
            work.run = replace(work.run, more=False, step_from=None)
            work.journal(Note(f"{self._objective()}\nGo on."))
            self._pace = Pace(asked=work.run.model_calls > 0)
            return True
        return False

    def _spend_continuation(self) -> None:
        work = self._work
        if work.run.continuations >= (limit := work.kit.config.open_mode.max_continuations):
            raise Stop(
                f"The objective has used its {limit} continuations. Raise open_mode.max_continuations for more."
            )
        work.run = replace(work.run, continuations=work.run.continuations + 1)
