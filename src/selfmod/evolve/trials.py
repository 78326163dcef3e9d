"""Gives tasks to copies of an agent, and grades the replies."""

import asyncio
import os
import secrets
import tempfile
import time
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self, TypeAlias

from selfmod.core import events
from selfmod.core.errors import ConfigError, ModelError, SelfmodError
from selfmod.core.model import Model
from selfmod.core.names import DEFAULT_USER, require_label
from selfmod.core.paths import user_path
from selfmod.core.runs import Run
from selfmod.core.text import clip
from selfmod.evolve.cost_meter import CostMeter
from selfmod.evolve.grading import holds, is_right, judged_right
from selfmod.evolve.scores import Outcome
from selfmod.evolve.taskfile import read_tasks
from selfmod.evolve.tasks import Task, distinct
from selfmod.evolve.trial_agent import TrialAgent, trial_config
from selfmod.features.servers import ServersFeature
from selfmod.gate.gate import Gate
from selfmod.runtime.process import AgentProcess
from selfmod.runtime.shared_resources import Host
from selfmod.store.deployment import Deployment

JOBS = 4
MAX_FAILURES_IN_A_ROW = 3
KEPT_CHARS = 4000

Tasks: TypeAlias = str | os.PathLike[str] | Sequence[Task]
Progress: TypeAlias = Callable[[str], None]


def silent(text: str) -> None:
    """The `Progress` for when nobody is watching."""


def tasks_for(gate: Gate, tasks: Tasks, match: str) -> list[Task]:
    if not isinstance(tasks, str | os.PathLike):
        return distinct(
            [replace(t, name=t.name or f"task {n}", match=t.match or match) for n, t in enumerate(tasks, 1)]
        )
    file = user_path(tasks).resolve()
    if folder := next(
        (each for each in (gate.granted(None) | gate.approved()).folders if file.is_relative_to(each)), None
    ):
        raise ConfigError(
            f"The agent is granted {folder}, so it could read the answers. Move {file.name} out of it."
        )
    return distinct(read_tasks(tasks, match))


@dataclass(frozen=True)
class Setup:
    """How tasks are run. With `open`, each gets a copy of its own, which may change itself."""

    model: str | Model | None = None
    judge: str | Model | None = None
    user: str = DEFAULT_USER
    jobs: int | None = None
    live_reads: bool = False
    open: bool = False


class Trials:
    def __init__(self, process: AgentProcess, setup: Setup, meter: CostMeter, progress: Progress) -> None:
        self._process, self._setup, self._meter, self._progress = process, setup, meter, progress
        self._user = require_label("a user", setup.user)
        self.model = meter.metered(
            setup.model
            or next(iter(process._toolbox.services.models(process._options.get("model")).values()))
        )
        self._others = [meter.metered(each) for each in process.config.models]
        self._judge = meter.metered(setup.judge) if setup.judge else self.model
        # Requests to a local model take turns, and the wait would count as each task's time.
        self.jobs = max(1, setup.jobs or (1 if self.model.name.startswith("local:") else JOBS))
        self._failures = 0
        self._stack = AsyncExitStack()

    async def __aenter__(self) -> Self:
        self._home = Path(self._stack.enter_context(tempfile.TemporaryDirectory(prefix="selfmod-"))).resolve()
        self._stack.push_async_callback(self._meter.close)
        host = Host.join(Deployment.of(self._home))  # So that one sandbox serves every copy.
        self._stack.push_async_callback(host.leave)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stack.aclose()

    @asynccontextmanager
    async def copy(self, files: Mapping[str, str], maker: Model | None = None) -> AsyncIterator[TrialAgent]:
        """One for a `maker` may change itself, and never reaches the web, where answers might be found."""
        others = [each for each in self._others if each.name != (maker or self.model).name]
        config = trial_config(
            self._process.config, [maker or self.model, *others], bool(maker) or self._setup.open
        )
        if maker and maker.name != self.model.name:
            config = config.model_copy(update={"context_window": None})
        copy = TrialAgent(self._process, config, self._home, files, self._setup.live_reads and not maker)
        try:
            await copy.start(resume=False)
            yield copy
        finally:
            await copy.stop()

    async def ask(self, copy: TrialAgent, text: str, pages: Mapping[str, str]) -> Run:
        """Raises `Stop` if the budget ran out, since the run then shows nothing about the agent."""
        self._meter.require_room()
        conversation = secrets.token_hex(8)
        copy.isolation.pages[conversation] = pages
        async for event in copy.stream(text, user=self._user, conversation=conversation):
            if isinstance(event, events.Progress):
                self._progress(event.text)
        assert isinstance(event, events.Finished)
        if event.run.status != "done" and self._meter.exhausted:
            raise self._meter.exhausted
        return event.run

    async def outcomes(
        self,
        files: Mapping[str, str],
        tasks: Sequence[Task],
        label: str,
        on_outcome: Callable[[Task, Outcome], None] | None = None,
    ) -> list[Outcome]:
        found: dict[int, Outcome] = {}
        pending, right = enumerate(tasks), 0
        await self.model.context_window(self._relay)  # Loading is no part of any task's time.

        async def lane(shared: TrialAgent) -> None:
            nonlocal right
            for number, task in pending:
                async with AsyncExitStack() as stack:
                    copy = await stack.enter_async_context(self.copy(files)) if self._setup.open else shared
                    found[number] = outcome = await self._outcome(copy, task)
                if on_outcome:
                    on_outcome(task, outcome)
                right += outcome.right
                self._progress(f"{label}: {len(found)} of {len(tasks)} done, {right} right")

        try:
            async with self.copy(files) as shared, asyncio.TaskGroup() as lanes:
                for _ in tasks[: self.jobs]:
                    lanes.create_task(lane(shared))
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None
        return [found[number] for number in range(len(tasks))]

    def caveats(self, tasks: Sequence[Task], outcomes: Sequence[Outcome]) -> list[str]:
        """Whatever makes these outcomes differ from real use."""
        services, said = self._process._toolbox.services, []
        if failed := [each for each in outcomes if each.failed]:
            said.append(
                f"{len(failed)} could not be measured, and count as wrong. The first: {failed[0].error}"
            )
        if blocked := sum(each.blocked for each in outcomes):
            said.append(
                f"{blocked} asked for the outside world, which is closed to a trial. "
                "Give tasks `replies`, mark functions as pure, or pass --live-reads."
            )
        if services.config.servers or self._process._toolbox[ServersFeature].in_force():
            said.append("MCP servers were not connected, since their tools may have effects.")
        pairs = zip(tasks, outcomes, strict=True)
        if near := sum(t.kind == "exact" and not o.right and holds(o.reply, t.answer) for t, o in pairs):
            said.append(
                f"{near} of the wrong replies hold the answer among other words. --match contains accepts those."
            )
        return said

    def _relay(self, event: events.Event) -> None:
        if isinstance(event, events.Progress):
            self._progress(event.text)

    async def _outcome(self, copy: TrialAgent, task: Task) -> Outcome:
        began, redact = time.monotonic(), copy._toolbox.services.secrets.redact
        run = await self.ask(copy, task.task, task.replies)
        seconds, error, failed, right = time.monotonic() - began, run.error, run.status == "failed", False
        task = replace(task, task=redact(task.task), answer=redact(task.answer))
        if run.status == "done":
            try:
                if task.kind == "judge":
                    right = await judged_right(self._judge, task, run.answer)
                else:
                    right = is_right(task, run.answer)
            except ModelError as failure:
                error, failed = redact(str(failure)), True
        self._failures = self._failures + 1 if failed else 0
        if self._failures >= MAX_FAILURES_IN_A_ROW:
            raise SelfmodError(f"{self._failures} tasks in a row could not be measured. The last: {error}")
        question, expected, reply = (clip(text, KEPT_CHARS) for text in (task.task, task.answer, run.answer))
        blocked = run.conversation in copy.isolation.blocked
        costs = (run.model_calls, run.tokens, run.dollars, seconds)
        return Outcome(task.name, question, expected, reply, right, error, failed, blocked, *costs)
