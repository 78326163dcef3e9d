"""`AgentProcess`: one agent, and everything that its owner can do with it."""

import asyncio
import json
import os
import secrets
from collections.abc import AsyncGenerator, Callable, Coroutine, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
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
from selfmod.core.paths import history_path
from selfmod.core.runs import MAX_TASK_CHARS, Run
from selfmod.core.text import well_formed
from selfmod.core.tree import Generation
from selfmod.core.trigger import TriggerEvent
from selfmod.gate import Gate, Kit
from selfmod.models import require_spec
from selfmod.programs.source import readable_diff
from selfmod.runtime.host import Host
from selfmod.runtime.inbox import Inbox, Watcher
from selfmod.runtime.introspection import findings
from selfmod.runtime.learned import Memories, Prompts
from selfmod.runtime.manifests import load_manifest
from selfmod.runtime.reflection import reflection
from selfmod.runtime.routines import keep_reflecting
from selfmod.runtime.status import status_of
from selfmod.sandbox import Sandbox
from selfmod.store import Records, Store, default_home
from selfmod.store.runs import UNFINISHED
from selfmod.toolbox import Caller, Toolbox
from selfmod.toolbox.standing import ToolInfo, describe, review


@dataclass(frozen=True)
class _Live:
    host: Host
    toolbox: Toolbox
    inbox: Inbox
    tasks: dict[str, asyncio.Task[None]] = field(default_factory=dict)

    def keep(self, name: str, job: Callable[[], Coroutine[None, None, None]]) -> None:
        """Run `job` in the background, once, until the process stops."""
        if name not in self.tasks:
            self.tasks[name] = asyncio.create_task(job())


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
        self.prompts = Prompts(self._view, lambda: self._open().toolbox)
        self.memories = Memories(self._view, lambda: self._open().toolbox)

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
        kit = live.toolbox.kit
        if self.config.is_open or kit.catalog().sources.keys() - kit.owned.functions.keys():
            live.host.sandbox.warm()
            live.keep("review", lambda: _retry_tools(live.toolbox))
        if resume:
            for run in self.unfinished():
                live.inbox.follow(run)
            routine = self.config.reflection
            if (routine.every_minutes or routine.introspection) and live.toolbox.offers(
                "self_prompt", "reflection"
            ):
                live.keep("reflect", lambda: keep_reflecting(kit, live.inbox.add))

    async def stop(self) -> None:
        """Stop at once. Unfinished runs are kept, and the next `start` carries them on."""
        live, self._live, self._stopped = self._live, None, True
        if live:
            for task in live.tasks.values():
                task.cancel()
            await asyncio.gather(*live.tasks.values(), return_exceptions=True)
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
        return await _end_of(self.stream(text, user=user, conversation=conversation))

    def stream(
        self, text: str, *, user: str = DEFAULT_USER, conversation: str | None = None
    ) -> AsyncGenerator[Event, None]:
        """The run's events, from `Started` to `Finished`. The run goes on if you stop reading; see `cancel`."""
        run = self._new_run(text, user, conversation)
        return _events(lambda watcher: self._open().inbox.add(run, watcher))

    def start_objective(self, text: str, *, user: str = DEFAULT_USER, conversation: str | None = None) -> Run:
        """Queue a task that may go on over many turns and reloads."""
        run = replace(self._new_run(text, user, conversation), kind="objective")
        self._open().inbox.add(run)
        return run

    async def pursue(self, text: str, *, user: str = DEFAULT_USER, conversation: str | None = None) -> Run:
        """`start_objective`, and wait until it ends or waits."""
        return await _end_of(self.follow(self.start_objective(text, user=user, conversation=conversation)))

    def pause(self, run_id: str, paused: bool = True) -> None:
        """Hold a run at the end of its step, in whichever process, until it is let go with `paused=False`."""
        live = self._open()
        runs = live.toolbox.kit.records.runs
        run = runs.get(run_id)
        if run is None or run.status not in UNFINISHED or runs.order_for(run_id) == "stop":
            raise ConfigError(f"There is no unfinished run {run_id}.")
        runs.order(run_id, "pause" if paused else None)
        if not paused:
            live.inbox.follow(run)

    def runs(self, limit: int = 20) -> list[Run]:
        """The latest runs and every unfinished one, newest first."""
        with self._records() as records:
            latest = records.runs.newest(limit)
            return latest + [run for run in reversed(records.runs.unfinished()) if run not in latest]

    def models(self) -> list[str]:
        """The default model, then the others that a program may choose."""
        with self._view() as kit:
            return list(kit.models(self.options.get("model")))

    def choose_model(self, spec: str | None) -> None:
        """Use `spec` from the next run on, across restarts, until the configured model changes. None undoes it."""
        kit = self._open().toolbox.kit
        if spec is not None:
            require_spec(require_label("a model", spec, 1000))
        kit.records.model.set(spec, kit.configured_model)
        self._open().inbox.preferred_model = None
        self.options = {key: value for key, value in self.options.items() if key != "model"}

    def follow(self, run: Run) -> AsyncGenerator[Event, None]:
        """The remaining events of a run from `inject` or `unfinished`. It is carried on if nobody else holds it."""
        return _events(lambda watcher: self._open().inbox.follow(run, watcher))

    async def events(self) -> AsyncGenerator[tuple[Run, Event], None]:
        """The events of every run that this process works on, from the first read until the generator is closed."""
        queue: asyncio.Queue[tuple[Run, Event]] = asyncio.Queue()
        observers = self._open().inbox.observers
        observers.append(queue.put_nowait)
        try:
            while True:
                yield await queue.get()
        finally:
            observers.remove(queue.put_nowait)

    def family(self, run: Run) -> list[Run]:
        """A run's sparks and their reports, and so on, as they are now."""
        with self._records() as records:
            return [each for each in records.runs.family(run.root or run.id) if each.id != run.id]

    def start_reflection(
        self, focus: str = "", *, user: str = DEFAULT_USER, introspect: bool = False
    ) -> Run | None:
        """Queue a reflection. With `introspect` it is on what the journal shows, and None if that is nothing."""
        live, user = self._open(), require_label("a user", user)
        kit = live.toolbox.kit
        found = findings(kit, user) if introspect else []
        run = reflection(kit, user, kit.secrets.redact(well_formed(focus)), found)
        if introspect and not found:
            return None
        live.inbox.add(run := replace(run, options=self.options))
        return run

    async def reflect(
        self, focus: str = "", *, user: str = DEFAULT_USER, introspect: bool = False
    ) -> Run | None:
        """`start_reflection`, and wait for it."""
        run = self.start_reflection(focus, user=user, introspect=introspect)
        return run and await _end_of(self.follow(run))

    async def erase_user(self, user: str) -> Generation:
        """Remove a user's conversations, entries, memories and recorded calls for good, from the history too."""
        live, user = self._open(), require_label("a user", user)
        runs = live.toolbox.kit.records.runs
        while run := next((each for each in runs.unfinished() if each.user == user), None):
            if not live.inbox.may_take(run):
                raise ConfigError(f"Another process is working for {user}. Stop it, or let it finish.")
            self.cancel(run.id)
            await _end_of(self.follow(run))
        history_path(self.home, self.name, user).unlink(missing_ok=True)
        return live.toolbox.kit.records.history.erase(user, self._clock.now())

    async def inject(self, event: TriggerEvent) -> Run:
        """Store an event and return its queued run. The events of one trigger share a conversation."""
        run = self._new_run(
            event.as_task(), DEFAULT_USER, f"trigger:{event.trigger_id}", f"trigger {event.trigger_id}"
        )
        self._open().inbox.add(run)
        return run

    def cancel(self, run_id: str) -> None:
        """End a run, as `stopped`: at once here, and after its step in another process."""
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
            return readable_diff(*records.history.before_and_after(generation))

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
            return {"name": self.name, "state": self.state} | status_of(kit, self.options.get("model"))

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
            self._live = _Live(host, toolbox, Inbox(toolbox, host.model))
            self._live.inbox.preferred_model = self.options.get("model")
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
            secrets.token_hex(8),
            user,
            name,
            task,
            self._clock.now(),
            sources=(source,) if source else (),
            options=self.options,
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


async def _end_of(events: AsyncGenerator[Event, None]) -> Run:
    (finished,) = [event async for event in events if isinstance(event, Finished)]
    return finished.run


async def _retry_tools(toolbox: Toolbox) -> None:
    with suppress(SandboxError):  # The first call to a tool reports it, to someone who is listening.
        await review(toolbox.kit)
