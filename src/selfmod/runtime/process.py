"""`AgentProcess`: one agent, and everything that its owner can do with it."""

import asyncio
import json
import os
import secrets
from collections.abc import AsyncGenerator, Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

from selfmod.core.approvals import Approval, OnApproval
from selfmod.core.clock import Clock
from selfmod.core.config import ProcessConfig
from selfmod.core.errors import ConfigError, SandboxError, SelfmodError, Waiting
from selfmod.core.events import Event, Finished
from selfmod.core.manifest import Manifest
from selfmod.core.messages import Json, ToolCall, ToolResult
from selfmod.core.names import DEFAULT_USER, require_agent_name, require_label
from selfmod.core.runs import MAX_TASK_CHARS, Run
from selfmod.core.text import well_formed
from selfmod.core.tree import Generation
from selfmod.core.trigger import TriggerEvent
from selfmod.gate import Gate, Kit
from selfmod.runtime.host import Host
from selfmod.runtime.inbox import Inbox, Watcher
from selfmod.runtime.manifests import load_manifest
from selfmod.runtime.status import status_of
from selfmod.sandbox import Sandbox
from selfmod.store import Records, Store, default_home
from selfmod.toolbox import Caller, Toolbox
from selfmod.toolbox.standing import ToolInfo, describe, review


@dataclass(frozen=True)
class _Live:
    host: Host
    toolbox: Toolbox
    inbox: Inbox


class AgentProcess:
    """The name is the agent's identity: processes with the same name and home share one history."""

    def __init__(
        self,
        name: str,
        config: ProcessConfig | None = None,
        *,
        home: str | os.PathLike[str] | None = None,
        clock: Clock | None = None,
        on_approval: OnApproval | None = None,
    ) -> None:
        self.name = require_agent_name(name)
        self.config = config or ProcessConfig()
        self.home = Path(home).expanduser().resolve() if home else default_home()
        self._clock = clock or Clock()
        self.on_approval = on_approval
        self.options: dict[str, Json] = {}
        self._manifest: Manifest | None = None
        self._live: _Live | None = None
        self._stopped = False
        self._retrying: asyncio.Task[None] | None = None

    @classmethod
    def from_manifest(
        cls,
        path: str | os.PathLike[str],
        *,
        home: str | os.PathLike[str] | None = None,
        on_approval: OnApproval | None = None,
    ) -> Self:
        manifest = load_manifest(path)
        process = cls(manifest.name, manifest.config, home=home, on_approval=on_approval)
        process._manifest = manifest
        return process

    async def start(self, *, resume: bool = True) -> None:
        """Get ready for tasks and, with `resume`, carry on the runs that were left unfinished."""
        self._stopped = False
        live = self._open()
        if (
            self.config.is_open
            or live.toolbox.kit.catalog().sources.keys() - live.toolbox.kit.owned.functions.keys()
        ):
            live.host.sandbox.warm()
            self._retrying = self._retrying or asyncio.create_task(_retry_tools(live.toolbox))
        if resume:
            for run in self.unfinished():
                live.inbox.follow(run)

    async def stop(self) -> None:
        """Stop at once. Unfinished runs are kept, and the next `start` carries them on."""
        live, retrying = self._live, self._retrying
        self._live, self._retrying, self._stopped = None, None, True
        if retrying:
            retrying.cancel()
            await asyncio.wait([retrying])
        if live:
            try:
                await live.inbox.close()
            finally:
                await live.host.leave()

    async def __aenter__(self) -> Self:
        await self.start()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.stop()

    async def suspend(self) -> None:
        """Hold every run at the end of its current step. New tasks are still accepted."""
        self._open().inbox.awake.clear()

    async def resume(self) -> None:
        self._open().inbox.awake.set()

    async def ask(self, text: str, *, user: str = DEFAULT_USER, conversation: str | None = None) -> Run:
        """The run, once it has ended. With no `conversation`, a new one is started."""
        async for event in self.stream(text, user=user, conversation=conversation):
            if isinstance(event, Finished):
                break
        assert isinstance(event, Finished)
        return event.run

    def stream(
        self, text: str, *, user: str = DEFAULT_USER, conversation: str | None = None
    ) -> AsyncGenerator[Event, None]:
        """The run's events, from `Started` to `Finished`. The run goes on if you stop reading; see `cancel`."""
        run = self._new_run(text, user, conversation)
        return _events(lambda watcher: self._open().inbox.add(run, watcher))

    def follow(self, run: Run) -> AsyncGenerator[Event, None]:
        """The remaining events of a run from `inject` or `unfinished`. It is carried on if nobody else holds it."""
        return _events(lambda watcher: self._open().inbox.follow(run, watcher))

    async def inject(self, event: TriggerEvent) -> Run:
        """Store an event and return its queued run. The events of one trigger share a conversation."""
        run = self._new_run(
            event.as_task(), DEFAULT_USER, f"trigger:{event.trigger_id}", f"trigger {event.trigger_id}"
        )
        self._open().inbox.add(run)
        return run

    def cancel(self, run_id: str) -> None:
        """End a run of this process, as `stopped`. What it has journaled and changed is kept."""
        self._open().inbox.cancel(run_id)

    async def call(
        self, tool: str, arguments: Mapping[str, Json] | None = None, *, user: str = DEFAULT_USER
    ) -> ToolResult:
        """Call a tool or a permitted meta-tool as the model would, with no model."""
        toolbox = self._open().toolbox
        caller = Caller(toolbox, require_label("a user", user), toolbox.kit.records.history.head())
        try:
            return await toolbox.call(caller, ToolCall("call", tool, json.dumps(dict(arguments or {}))))
        except Waiting as waiting:
            return ToolResult("call", tool, str(waiting), ok=False)

    def pending(self) -> list[Approval]:
        """What waits for the owner, oldest first."""
        with self._records() as records:
            return records.approvals.pending()

    async def approve(self, approval_id: str) -> Approval:
        """Raises `Refusal` if a change no longer passes the gate. Either way, the runs that waited go on."""
        live = self._open()
        try:
            return await live.toolbox.gate.approve(approval_id)
        finally:
            live.inbox.nudge()

    async def reject(self, approval_id: str, reason: str = "") -> Approval:
        """The model is told `reason`, now and whenever it proposes the same change again."""
        live = self._open()
        live.inbox.nudge()
        return live.toolbox.gate.reject(approval_id, reason)

    async def revert(self, generation: int, reason: str = "") -> Generation:
        """Undo that change alone, as a new generation."""
        return await self._open().toolbox.gate.revert(generation, reason)

    async def rollback(self, generation: int = 0, reason: str = "") -> Generation:
        """Return to that generation's tree, as a new generation."""
        return await self._open().toolbox.gate.rollback(generation, reason)

    def tools(self) -> list[ToolInfo]:
        with self._view() as kit:
            return describe(kit)

    def log(self, limit: int | None = None) -> list[Generation]:
        """The generations, oldest first."""
        with self._records() as records:
            return records.history.log(limit)

    def diff(self, generation: int) -> str:
        with self._records() as records:
            return records.history.diff(generation)

    def unfinished(self) -> list[Run]:
        """The runs that were left unfinished, and that no living process is working on."""
        with self._records() as records:
            return records.runs.abandoned()

    @property
    def state(self) -> Literal["created", "running", "suspended", "stopped"]:
        if self._live is None:
            return "stopped" if self._stopped else "created"
        return "running" if self._live.inbox.awake.is_set() else "suspended"

    def status(self) -> dict[str, Json]:
        with self._view() as kit:
            return {"name": self.name, "state": self.state} | status_of(kit)

    def _open(self) -> _Live:
        if self._stopped:
            raise SelfmodError(f"{self.name} is stopped. Call start() first.")
        if self._live is None:
            host = Host.join(self.home)
            try:
                toolbox = Toolbox(Gate(self._kit(host.store, host.sandbox), self.on_approval))
                host.store.register(self.name, self._manifest_path)
            except BaseException:
                host.leave_unused()
                raise
            self._live = _Live(host, toolbox, Inbox(toolbox, lambda: host.model(self.config.model)))
        return self._live

    @property
    def _manifest_path(self) -> Path | None:
        return Path(self._manifest.path) if self._manifest else None

    def _kit(self, store: Store, sandbox: Sandbox) -> Kit:
        try:
            return Kit(self.name, self.config, store, sandbox, self._clock, self._manifest_path)
        except ConfigError as error:
            if self._manifest and error.place:
                raise self._manifest.error(error.place, str(error)) from None
            raise

    @contextmanager
    def _view(self) -> Iterator[Kit]:
        """For reading, which works before `start`, after `stop` and outside an event loop."""
        if self._live:
            yield self._live.toolbox.kit
        else:
            with Store(self.home) as store:
                yield self._kit(store, Sandbox())

    @contextmanager
    def _records(self) -> Iterator[Records]:
        if self._live:
            yield self._live.toolbox.kit.records
        else:
            with Store(self.home) as store:
                yield store.records(self.name)

    def _new_run(self, task: str, user: str, conversation: str | None, source: str | None = None) -> Run:
        if not task.strip():
            raise ConfigError("The task is empty. Say what the agent should do.")
        if len(task) > MAX_TASK_CHARS:
            raise ConfigError(f"The task is {len(task):,} characters long; the limit is {MAX_TASK_CHARS:,}.")
        name = secrets.token_hex(6) if conversation is None else require_label("a conversation", conversation)
        task = self._open().toolbox.kit.secrets.redact(well_formed(task))
        user = require_label("a user", user)
        return Run(
            secrets.token_hex(8), user, name, task, self._clock.now(), source=source, options=self.options
        )


async def _events(subscribe: Callable[[Watcher], None]) -> AsyncGenerator[Event, None]:
    queue: asyncio.Queue[Event | BaseException] = asyncio.Queue()
    subscribe(queue.put_nowait)
    while True:
        event = await queue.get()
        if isinstance(event, BaseException):
            raise event
        yield event
        if isinstance(event, Finished):
            return


async def _retry_tools(toolbox: Toolbox) -> None:
    with suppress(SandboxError):  # The first call to a tool reports it, to someone who is listening.
        await review(toolbox.kit)
