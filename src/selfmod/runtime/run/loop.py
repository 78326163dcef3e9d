"""Takes one run from its task to its answer, a step at a time, under whichever program is current."""

import asyncio
import logging
import os
from contextlib import suppress
from functools import partial

from selfmod.core.digest import digest
from selfmod.core.errors import ModelError, Outage, Refusal, Stop
from selfmod.core.events import Reloaded, ignore
from selfmod.core.journal import Reload, State
from selfmod.core.messages import Note, Request, UserMessage
from selfmod.core.model_phrases import OBJECTIVE
from selfmod.core.text import clip
from selfmod.features.program import ProgramFeature
from selfmod.features.program.api import ProgramFault
from selfmod.features.program.source import PROGRAM, readable_diff
from selfmod.features.program.step import Pace, Step, program_scope, sandboxed_step, shipped_step
from selfmod.runtime.run.context import RunContext
from selfmod.runtime.run.model_calls import consult
from selfmod.runtime.run.recap import recap
from selfmod.runtime.run.step_backend import RunBackend
from selfmod.runtime.run.tracing import span
from selfmod.sandbox import WorkerLost, retry_if_lost

REFLECTION_STEPS = 5

log = logging.getLogger("selfmod")


class RunLoop:
    def __init__(self, context: RunContext) -> None:
        self._context = context
        self._pace = Pace(asked=context.run.model_calls > 0)
        self._failed: set[str] = set()

    async def drive(self) -> None:
        context, name = self._context, self._context.services.records.name
        with span("invoke_agent", name, agent__name=name, conversation__id=context.run.conversation):
            try:
                await self._steps()
            except Outage as outage:
                if (
                    not outage.certain
                    and context.waited
                    and context.run.trigger
                    and await self._model_answers()
                ):
                    raise ModelError(str(outage)) from None
                raise
            for feature in context.toolbox.features:
                await feature.after_task(context, partial(consult, context))

    async def _model_answers(self) -> bool:
        """Tells an outage from an event that breaks the model's server, which must not hold up the others for ever."""
        context = self._context
        try:
            reply = await context.model(context.models[0]).reply(
                Request("", [UserMessage("Reply with OK.")]), ignore
            )
        except ModelError:
            return False
        context.spend(reply.usage)
        return True

    async def _steps(self) -> None:
        context = self._context
        await self._boundary()
        await context.begin(prelude=self._prelude)
        while True:
            await context.survey()
            source = self._program()
            try:
                step = await self._step(source)
            except ProgramFault as fault:
                assert source is not None
                await self._fall_back(source, str(fault))
                continue
            if step.finished:
                if not self._goes_on():
                    if not context.answer.strip():
                        raise ModelError("The program finished with no answer.")
                    return
                context.update(steps=context.run.steps + 1, step_from=None)
            if context.run.kind == "reflection" and context.run.spent("model_calls") >= REFLECTION_STEPS:
                context.update(steps=context.run.steps - 1)  # The end of a run counts its last step.
                context.answer = f"The reflection ended at its limit of {REFLECTION_STEPS} steps."
                return
            await self._boundary()

    async def _boundary(self) -> None:
        await asyncio.sleep(0)  # A step may never wait for anything, and other runs need their turn.
        self._context.obey()

    async def _prelude(self) -> None:
        recap(self._context)
        for feature in self._context.toolbox.features:
            await feature.before_task(self._context)
        if self._context.run.kind == "objective":
            self._context.journal(Note(OBJECTIVE))

    def _program(self) -> str | None:
        """The source for the next step, or None for the shipped one. The model is told when it has changed."""
        context = self._context
        source = (
            None
            if context.run.kind in ("spark", "reflection", "completion")
            else context.toolbox[ProgramFeature].edited()
        )
        source = None if source in self._failed else source
        edition, earlier = digest(source)[:16], context.run.program
        context.update(program=edition)
        if earlier not in (None, edition):
            context.update(step_from=None)
            self._reloaded()
        return source

    def _reloaded(self) -> None:
        context, history = self._context, self._context.services.records.history
        self._pace = Pace(asked=context.run.model_calls > 0)
        change = history.get(history.versions(PROGRAM, 1)[0].generation)
        reload = Reload(change.generation, os.getpid())
        context.journal(reload)
        context.emit(Reloaded(change.generation))
        lines = [
            f"Your program was reloaded. Its last change is generation {change.generation}: {change.reason}"
        ]
        lines += [
            clip(readable_diff(*history.before_and_after(change.generation)), min(4000, context.window // 2))
        ]
        context.journal(Note("\n".join([*lines, self._objective(), "Go on from where you were."])))
        if context.run.kind == "objective" and change.author == "agent":
            self._spend_continuation()

    def _objective(self) -> str:
        run = self._context.run
        return f"Objective: {clip(run.task, 2000)}" + (f"\nNext: {run.checkpoint}" if run.checkpoint else "")

    async def _step(self, source: str | None) -> Step:
        context = self._context
        if source is None:
            step = await shipped_step(RunBackend(context))
        else:  # A step whose worker is lost is gone through again, as after a crash.
            step = await retry_if_lost(lambda: self._edited_step(source))
        if not step.finished:  # The last stays open, so that after a crash it is gone through again.
            context.update(steps=context.run.steps + 1, step_from=None)
        if step.answer is not None:
            context.answer = context.services.secrets.redact(step.answer)
        if step.state != context.conversation.state:
            context.journal(State(context.services.secrets.redact_json(step.state)))
        return step

    async def _edited_step(self, source: str) -> Step:
        context, began = self._context, self._context.run.step_from
        past = (
            []
            if began is None
            else [e.body for e in context.services.records.journal.of_run(context.run.id, after=began)]
        )
        if not context.conversation.unanswered() or began is not None:
            context.interrupted_reply = None  # Only calls that another program left open are handed over.
        context.update(step_from=context.conversation.seen if began is None else began)
        backend = RunBackend(context, past)
        try:
            async with context.services.sandbox.worker(
                program_scope(context.services, context.run.user, source)
            ) as worker:
                step = await sandboxed_step(worker, source, backend, backend.edition())
        except WorkerLost:
            context.recover()
            raise
        self._pace.observe(step)
        return step

    async def _fall_back(self, source: str, fault: str) -> None:
        context, services = self._context, self._context.services
        context.update(step_from=None)
        if context.conversation.state and services.records.history.versions(PROGRAM, 1)[0].kind != "change":
            # This one was restored, and the state may be in the shape that a later program gave it.
            context.journal(State({}))
            context.recover()
            return
        self._failed.add(source)
        # Only the kind of failure goes into the history: its message may hold a user's data.
        kind = "an exception" if "Traceback" in fault else "it hung or broke the interface's rules"
        log.warning("%s: %s failed in real use: %s", services.records.name, PROGRAM, kind)
        if context.run.kind != "guest" and (patch := context.toolbox[ProgramFeature].way_back(source, kind)):
            with suppress(Refusal):  # Another run has changed it meanwhile.
                await context.toolbox.gate.submit(patch, context.emit)
        context.recover()
        context.journal(
            Note(f"Your edited program failed, and an earlier one takes over:\n{clip(fault, 3000)}")
        )

    def _goes_on(self) -> bool:
        """Whether a turn that has ended is followed by another."""
        context, run = self._context, self._context.run
        if run.kind == "objective" and run.more:
            self._spend_continuation()
            context.update(more=False, step_from=None)
            context.journal(Note(f"{self._objective()}\nGo on."))
            self._pace = Pace(asked=context.run.model_calls > 0)
            return True
        return False

    def _spend_continuation(self) -> None:
        context = self._context
        if context.run.continuations >= (limit := context.services.config.open_mode.max_continuations):
            raise Stop(
                f"The objective has used its {limit} continuations. Raise open_mode.max_continuations for more."
            )
        context.update(continuations=context.run.continuations + 1)
