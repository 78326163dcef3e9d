"""`AgentProcess`: one agent, and the ways to set it to work."""

import asyncio
import json
import os
import secrets
from collections.abc import AsyncGenerator, Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any, Literal, Self

from selfmod.core.anonymous_users import guest_of
from selfmod.core.approvals import Approval, OnApproval
from selfmod.core.clock import Clock
from selfmod.core.config import ProcessConfig
from selfmod.core.config.manifest import Manifest
from selfmod.core.digest import digest
from selfmod.core.erasure import Erasure
from selfmod.core.errors import Busy, ConfigError, Ended, NotFound, SelfmodError, Stop, Waiting, WrongState
from selfmod.core.events import Event, Finished, Started, ignore
from selfmod.core.examples import Example
from selfmod.core.hosts import normalize_host
from selfmod.core.journal import JournalEntry
from selfmod.core.messages import Json, ToolCall, ToolResult, ToolSpec
from selfmod.core.names import DEFAULT_USER, require_agent_name, require_label, require_user
from selfmod.core.paths import history_path
from selfmod.core.runs import EVENTS, MAX_TASK_CHARS, Run, RunRecord
from selfmod.core.text import clip, well_formed
from selfmod.core.tree import Generation
from selfmod.core.trigger_event import TriggerEvent
from selfmod.features.base import Caller, Toolbox
from selfmod.features.children import ChildrenFeature
from selfmod.features.library import LibraryFeature
from selfmod.features.memory.owner_api import Memories
from selfmod.features.mission import Mission, MissionFeature
from selfmod.features.prompts.owner_api import Prompts
from selfmod.features.registry import FEATURES
from selfmod.features.servers import ServersFeature
from selfmod.features.tools import ToolsFeature
from selfmod.features.tools import owner_api as tools_api
from selfmod.features.tools.info import ToolInfo
from selfmod.features.tools.source import read_tool
from selfmod.features.tools.unused import unused
from selfmod.features.triggers import Trigger, TriggersFeature, event_run
from selfmod.features.triggers.webhooks import MAX_BODY_BYTES
from selfmod.models import require_models, require_spec
from selfmod.runtime import messaging
from selfmod.runtime.evidence import write_evidence
from selfmod.runtime.manifests import load_manifest
from selfmod.runtime.records import AgentRecords, HomeRecords, is_unfinished
from selfmod.runtime.reflection.findings import findings
from selfmod.runtime.reflection.task import reflection
from selfmod.runtime.retention import prune
from selfmod.runtime.running_agent import RunningAgent
from selfmod.runtime.scheduler.base import Watcher
from selfmod.runtime.shared_resources import Host
from selfmod.runtime.status import AgentStatus, State, status_of
from selfmod.runtime.streams import end_of, events_of_all, events_of_run
from selfmod.sandbox import Sandbox
from selfmod.services import Services, services_for
from selfmod.store import Store
from selfmod.store.deployment import Deployment
from selfmod.store.stored_values import SPAWNED_FOR, user_prefix
from selfmod.store.waits import SUSPENDED

STOP_SECONDS = 20


class AgentProcess:
    """One agent. Its name is its identity: processes with the same name and home share one history.

    `database` is "sqlite" or a PostgreSQL URL, and `scheduler` is "local" or Temporal's address. Their defaults come
    from the environment. Selfmod's own packages get at the working parts through `_toolbox`, or `_view` to read.
    """

    MAX_WEBHOOK_BYTES = MAX_BODY_BYTES

    def __init__(
        self,
        name: str,
        config: ProcessConfig | None = None,
        *,
        home: str | os.PathLike[str] | None = None,
        database: str | None = None,
        scheduler: str | None = None,
        clock: Clock | None = None,
        on_approval: OnApproval | None = None,
    ) -> None:
        self.name = require_agent_name(name)
        self.config = config or ProcessConfig()
        self._deployment = Deployment.of(home, database, scheduler)
        self.home, self.uses_workers = self._deployment.home, self._deployment.uses_workers
        self.records = AgentRecords(self.name, HomeRecords._sharing(self._deployment, self._open_store))
        self.on_approval = on_approval
        self._options: dict[str, Json] = {}
        self.manifest: Manifest | None = None
        self._runtime: object | None = None
        self.parent: str | None = None
        self.children: dict[str, Self] = {}
        self.prompts = Prompts(self._view, lambda: self._toolbox)
        self.memories = Memories(lambda: self._toolbox)
        self._clock = clock or Clock()
        self._running: RunningAgent | None = None
        self._stopped = False
        self._spawned_for: str | None = None

    @classmethod
    def from_manifest(
        cls,
        path: str | os.PathLike[str],
        *,
        home: str | os.PathLike[str] | None = None,
        database: str | None = None,
        scheduler: str | None = None,
        clock: Clock | None = None,
        on_approval: OnApproval | None = None,
    ) -> Self:
        """The agent that a manifest describes."""
        manifest = load_manifest(path)
        process = cls(
            manifest.name,
            manifest.config,
            home=home,
            database=database,
            scheduler=scheduler,
            clock=clock,
            on_approval=on_approval,
        )
        process.manifest = manifest
        return process

    @classmethod
    def unconfigured(
        cls,
        name: str,
        *,
        home: str | os.PathLike[str] | None = None,
        database: str | None = None,
        scheduler: str | None = None,
    ) -> Self:
        """A stored agent or child without its configuration, for undoing, erasing and giving orders to runs."""
        process = cls(name, home=home, database=database, scheduler=scheduler)
        process.parent = HomeRecords(home, database=database).parent_of(process.name)
        return process

    def child(self, name: str) -> Self:
        """A new process, not yet started, for a child that this agent has spawned."""
        if child := self._spawned().get(name):
            return child
        raise NotFound(f"{self.name} no longer has the child {name}.")

    def apply_options(self, options: Mapping[str, Json]) -> None:
        """Add a `model`, and grants to `read`, `write` and reach `hosts`, before `start`. Runs keep them."""
        try:
            hosts = tuple(map(normalize_host, options.get("hosts", ())))
        except ValueError as error:
            raise ConfigError(f"--grant-host: {error}") from None
        more = {"hosts": hosts} | {
            kind: tuple(map(Path, options.get(kind, ()))) for kind in ("read", "write")
        }
        grants = self.config.grants.model_copy(
            update={kind: getattr(self.config.grants, kind) + more[kind] for kind in more}
        )
        self._options, self.config = dict(options), self.config.model_copy(update={"grants": grants})

    # Starting and stopping

    async def start(self, *, resume: bool = True) -> None:
        """Get ready for tasks. With `resume`, also carry on unfinished runs, listen to triggers and start children."""
        require_models(self.config)
        if model := self._options.get("model"):
            require_spec(model)
        self._stopped = False
        agent = self._open()
        if self.uses_workers and self._options.keys() - {"model"}:
            raise ConfigError(
                "Workers grant only what their manifests do, so --grant-fs and --grant-host cannot work."
            )
        # The name may have been another user's child before, whose tools must not come along.
        if self._spawned_for:
            values, user = agent.services.records.stored_values, digest(self._spawned_for)
            if values.get(SPAWNED_FOR, lambda: user) != user:
                await agent.toolbox.gate.rollback(reason="Spawned anew for another user")
                values.change(SPAWNED_FOR, lambda _: user)
        agent.services.records.runs.end_waits(("budget", "outage"))  # The limits or the key may be new.
        agent.warm()
        if resume:
            agent.on_change = self._sync_children
            agent.take_up_duties()
            await agent.sync()

    async def stop(self, drain: float = 0) -> None:
        """Stop, giving runs in progress `drain` seconds to finish. The next `start` carries on the others."""
        agent, children, self.children = self._running, self.children, {}
        if agent:
            agent.on_change = None
        if agent and drain:
            agent.host.unwatch(agent)
            await asyncio.gather(
                agent.listeners.close(),
                agent.scheduler.drain(drain),
                *(c.stop(drain) for c in children.values()),
            )
        agent, self._running, self._stopped = self._running, None, True
        await asyncio.gather(*(child.stop() for child in children.values()))
        if agent:
            await agent.close()

    async def __aenter__(self) -> Self:
        await self.start()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.stop()

    async def suspend(self) -> None:
        """Hold every run at the end of its step, in all processes and across restarts. Tasks are still taken."""
        self._set_awake(False)

    async def resume(self) -> None:
        """End a suspension."""
        self._set_awake(True)

    @property
    def state(self) -> State:
        """The state of this process."""
        if self._running is None:
            return "stopped" if self._stopped else "created"
        return "suspended" if self._running.services.records.stored_values.get(SUSPENDED) else "running"

    def status(self) -> AgentStatus:
        """The agent's state, in figures."""
        with self._view() as toolbox:
            return status_of(toolbox, self.state, self._options.get("model"))

    # Tasks, objectives and reflections

    async def ask(self, text: str, *, user: str = DEFAULT_USER, conversation: str | None = None) -> Run:
        """Do a task, and return its run once that has ended or waits. With no `conversation`, a new one is started."""
        return await end_of(self.stream(text, user=user, conversation=conversation))

    def stream(
        self,
        text: str,
        *,
        user: str = DEFAULT_USER,
        conversation: str | None = None,
        kind: Literal["task", "guest", "completion"] = "task",
        bounded: bool = False,
    ) -> AsyncGenerator[Event, None]:
        """Do a task, and yield its events, from `Started` to `Finished`. The `Text` events end as the answer.

        The run goes on if you stop reading; see `cancel`.
        A `guest` has tools, but leaves nothing that outlasts its conversation. A `completion` has no tools at all.
        If `bounded`, the first read raises `Busy` when `max_queue` runs are queued.
        """
        run = replace(self._new_run(text, user, conversation), kind=kind)
        if kind == "guest":
            run = replace(run, user=guest_of(run.conversation))
        return events_of_run(
            lambda watcher: self._open().scheduler.add(run, watcher, bounded), self.uses_workers
        )

    def start_objective(
        self, text: str, *, user: str = DEFAULT_USER, conversation: str | None = None, bounded: bool = False
    ) -> Run:
        """Queue a task that may go on over many turns and reloads. `bounded` is as for `stream`."""
        run = replace(self._new_run(text, user, conversation), kind="objective")
        self._open().scheduler.add(run, bounded=bounded)
        return run.public()

    async def pursue(self, text: str, *, user: str = DEFAULT_USER, conversation: str | None = None) -> Run:
        """Work on an objective, and return its run once that has ended or waits."""
        return await end_of(self.follow(self.start_objective(text, user=user, conversation=conversation)))

    def start_reflection(
        self, focus: str = "", *, user: str = DEFAULT_USER, introspect: bool = False, bounded: bool = False
    ) -> Run | None:
        """Queue a reflection. With `introspect` it is on what the journal shows, and None if that is nothing."""
        agent, user = self._open(), require_user(user)
        services = agent.services
        found = findings(agent.toolbox, user) if introspect else []
        run = reflection(
            agent.toolbox, user, clip(services.secrets.redact(well_formed(focus)), 10_000), found
        )
        if introspect and not found:
            return None
        agent.scheduler.add(run := replace(run, options=self._options), bounded=bounded)
        return run.public()

    async def reflect(
        self, focus: str = "", *, user: str = DEFAULT_USER, introspect: bool = False
    ) -> Run | None:
        """Run a reflection, as `start_reflection` queues it, and return its run."""
        run = self.start_reflection(focus, user=user, introspect=introspect)
        return run and await end_of(self.follow(run))

    # Events and triggers

    async def inject(self, event: TriggerEvent, *, user: str = DEFAULT_USER, start: bool = True) -> Run:
        """Store an event and return its run. The events of one trigger run in order.

        Raises `Busy` if the inbox is full. Without `start`, it is left for a server or `selfmod resume`.
        """
        agent, checked = self._open(), self._new_run(event.as_task(), user, EVENTS + event.trigger_id)
        run = replace(event_run(agent.services, event, checked.task, checked.user), options=self._options)
        return agent.scheduler.accept(run, start).public()

    def deliver(self, path: str, headers: Mapping[str, str], body: bytes, *, authorized: bool = False) -> Run:
        """Take a webhook's request. Raises `Unsigned`, `TooLarge`, `Busy`, `Ended`, or `ConfigError` for its path."""
        agent = self._open()
        return agent.scheduler.accept(agent.triggers.webhook(path, headers, body, authorized)).public()

    def publish(
        self, event_type: str, payload: Json = None, *, source: str = "", event_id: str | None = None
    ) -> list[Run]:
        """Fire the `event` triggers that listen for this, and the `message` triggers with it as their topic."""
        agent = self._open()
        found = agent.triggers.listening("event", event_type=event_type, event_source=source)
        found += agent.triggers.listening("message", topic=event_type)
        event = {"type": event_type, "source": source, "payload": payload}
        try:
            runs = [agent.triggers.run_for(trigger, event, event_id) for trigger in found]
        except Ended:
            return []
        # All or none.
        if len(runs) > 1 and agent.services.records.runs.queued() + len(runs) > self.config.max_queue:
            raise Busy(f"{self.name} has no room for this event under its max_queue. Try again later.")
        return [agent.scheduler.accept(run).public() for run in runs]

    def triggers(self) -> list[Trigger]:
        """The triggers that are in force."""
        with self._view() as toolbox:
            return list(toolbox[TriggersFeature].active().values())

    def webhook_secret(self, trigger: Trigger) -> str:
        """The secret with which a webhook's requests are signed."""
        with self._view() as toolbox:
            return toolbox[TriggersFeature].secret(trigger)

    def mission(self) -> Mission | None:
        """The agent's mission and how far it is, if it has one."""
        with self._view() as toolbox:
            return toolbox[MissionFeature].state()

    def set_aside(self, limit: int = 100) -> list[Run]:
        """The events that kept failing or met a limit, newest first. `retry` queues one again."""
        return self.records.set_aside(limit)

    def retry(self, run_id: str, *, start: bool = True) -> Run:
        """Queue a failed or stopped run again, with a fresh budget of its own. `start` is as for `inject`."""
        agent = self._open()
        run = agent.services.records.runs.requeue(
            self.run(run_id).id, agent.scheduler.holder if start else None
        )
        if run is None:
            raise WrongState(f"The run {run_id} has not failed or stopped.")
        if start:
            agent.scheduler.follow(run)
        return run.public()

    async def retry_all(self, *, start: bool = True) -> list[str]:
        """Queue every event that was set aside again, oldest first. Returns the ids of their runs."""
        retried = []
        for place in reversed(self._toolbox.services.records.runs.places_set_aside()):
            with suppress(ConfigError):  # Somebody else was quicker.
                retried.append(self.retry(place.id, start=start).id)
            await asyncio.sleep(0)
        return retried

    # Runs

    def follow(self, run: Run) -> AsyncGenerator[Event, None]:
        """The remaining events of a run from `inject` or `unfinished`. It is carried on if nobody else holds it."""

        def subscribe(watcher: Watcher) -> None:
            if is_unfinished(now := self.run(run.id)):
                self._open().scheduler.follow(run, watcher)
            else:  # The scheduler would announce its end to everyone a second time.
                watcher(Started(now))
                watcher(Finished(now))

        return events_of_run(subscribe, self.uses_workers)

    def events(self) -> AsyncGenerator[tuple[Run, Event], None]:
        """The events of every run that this process works on, from the first read until the generator is closed."""
        return events_of_all(self._open().scheduler, self.uses_workers)

    def pause(self, run_id: str, paused: bool = True, *, start: bool = True) -> None:
        """Hold a run at the end of its step, in whichever process, until it is let go with `paused=False`.

        `start` is as for `inject`.
        """
        agent = self._open()
        runs = agent.services.records.runs
        if not is_unfinished(run := self.run(run_id)) or runs.order_for(run_id) == "stop":
            raise WrongState(f"There is no unfinished run {run_id}.")
        runs.order(run_id, "pause" if paused else None)
        if start and not paused:
            agent.scheduler.follow(run)

    def cancel(self, run_id: str) -> None:
        """End a run, as `stopped`: at once here, and after its step in another process."""
        self._open().scheduler.cancel(run_id)

    def run(self, run_id: str) -> Run:
        """One run, as it is now."""
        return self.records.run(run_id)

    def runs(self, limit: int = 20) -> list[Run]:
        """The latest runs and every unfinished one, newest first."""
        return list({run.id: run for run in self.records.runs(limit) + self.records.unfinished()}.values())

    def unfinished(self) -> list[Run]:
        """The runs that were left unfinished, and that no living process is working on."""
        with self.records._read() as records:
            return [] if self.uses_workers else [run.public() for run in records.runs.abandoned()]

    def family(self, run: Run) -> list[Run]:
        """A run's sparks and their reports, and so on, as they are now."""
        return self.records.family(run)

    def journal(self, run_id: str) -> list[JournalEntry]:
        """A run's messages, replies and calls."""
        return self.records.journal(run_id)

    def write_evidence(self, folder: str | os.PathLike[str], run_id: str | None = None) -> dict[str, Json]:
        """Write a run's record, by default the latest task's, into a new folder. Returns its summary."""
        with self._view() as toolbox:
            return write_evidence(toolbox, Path(folder), run_id)

    async def prune(self, days: float, *, set_aside: bool = False) -> int:
        """Remove the runs that ended over `days` ago, with their journals, and return how many.

        The events that were set aside stay, unless `set_aside`.
        """
        return await prune(self._toolbox.services.records, self._clock.now(), days, set_aside)

    # Tools

    async def call(
        self,
        tool: str,
        arguments: Mapping[str, Json] | None = None,
        *,
        user: str = DEFAULT_USER,
        confirmed: bool = True,
    ) -> ToolResult:
        """Call a tool or a permitted meta-tool as the model would, with no model.

        Unless `confirmed`, it is an MCP client's call: it counts toward the budget, is untrusted, and is refused if
        it is irreversible.
        """
        toolbox, user = self._toolbox, require_user(user)
        await toolbox.refresh()
        caller = Caller(toolbox, user, toolbox.services.records.history.head(), confirmed=confirmed)
        try:
            if not confirmed:
                toolbox.services.budget.charge(RunRecord("", user, "", tool, self._clock.now()), "tool_calls")
            return await toolbox.call(caller, ToolCall("call", tool, json.dumps(dict(arguments or {}))))
        except (Stop, Waiting) as halt:
            return ToolResult("call", tool, str(halt), ok=False)

    def tools(self, only: Collection[str] | None = None, *, user: str | None = None) -> list[ToolInfo]:
        """The tools that `user` can call, or else every user's. With `only`, just those of these names."""
        with self._view() as toolbox:
            return tools_api.list_tools(toolbox[ToolsFeature].tools, only, user and require_user(user))

    def tool_names(self) -> list[str]:
        """The names of all tools. A user's own tool is named `USER/NAME`."""
        with self._view() as toolbox:
            return tools_api.tool_keys(toolbox[ToolsFeature].tools)

    def tool_examples(self, tool: ToolInfo) -> tuple[Example, ...]:
        """The doctests of a tool."""
        return read_tool(tool.name, tool.source).examples if tool.source else ()

    async def offered(self, user: str = DEFAULT_USER, *, in_run: bool = True) -> list[ToolSpec]:
        """What a model is offered: meta-tools, tools, and those of MCP servers. Of a large library, only the owner's.

        Unless `in_run`, only those that `call` can use.
        """
        toolbox = self._toolbox
        await toolbox.refresh()
        specs = toolbox[LibraryFeature].offer(require_user(user), "task")
        if in_run:
            return specs
        # A client's list is out of date as soon as it has made a tool, so it always gets `call_tool`.
        left_out = {"call_tool", *(name for name, tool in toolbox.meta.items() if tool.needs_run)}
        return [toolbox.meta["call_tool"].spec, *(spec for spec in specs if spec.name not in left_out)]

    async def servers(self) -> dict[str, str | None]:
        """Each MCP server, with the reason that it does not answer, if it does not."""
        remote = self._toolbox[ServersFeature]
        await remote.refresh()
        return remote.errors()

    async def share_tool(
        self, name: str, user: str | None = None, *, source: str | None = None
    ) -> Generation:
        """Make one user's tool everyone's. `user` is needed only if several have a tool of that name.

        With the `source` that you read, it is refused if the tool has changed since.
        """
        return await tools_api.share(
            self._toolbox[ToolsFeature].tools, name, user and require_user(user), source
        )

    def unused_tools(self, days: float | None = None) -> dict[str, datetime]:
        """The agent's tools that have long been neither called nor changed, each with when it last was."""
        with self._view() as toolbox:
            return unused(toolbox[ToolsFeature].tools, days)

    async def retire(self, names: Collection[str]) -> Generation:
        """Remove tools of the agent's, as one generation that can be reverted. The names are as in `tool_names`."""
        return await tools_api.retire(self._toolbox[ToolsFeature].tools, names)

    # Approvals and history

    def pending(self) -> list[Approval]:
        """What waits for the owner, oldest first."""
        return self.records.pending()

    async def approve(self, approval_id: str) -> Approval:
        """Approve a change or call; the runs that waited go on. Raises `Refusal` if it no longer passes the gate."""
        agent = self._open()
        try:
            return await agent.toolbox.gate.approve(approval_id)
        finally:
            agent.scheduler.recheck()

    async def reject(self, approval_id: str, reason: str = "") -> Approval:
        """Reject a change or call. The model is told `reason`, now and whenever it proposes the same change."""
        agent = self._open()
        rejected = agent.toolbox.gate.reject(approval_id, reason)
        agent.scheduler.recheck()
        return rejected

    def log(self, limit: int | None = None) -> list[Generation]:
        """The generations, oldest first."""
        return self.records.log(limit)

    def generation(self, number: int) -> Generation:
        """One generation."""
        return self.records.generation(number)

    def diff(self, generation: int) -> str:
        """What a generation changed, as a unified diff."""
        return self.records.diff(generation)

    async def revert(self, generation: int, reason: str = "") -> Generation:
        """Undo that change alone, as a new generation."""
        return await self._toolbox.gate.revert(generation, reason)

    async def rollback(self, generation: int = 0, reason: str = "") -> Generation:
        """Return to that generation's tree, as a new generation."""
        return await self._toolbox.gate.rollback(generation, reason)

    # Models

    def models(self) -> list[str]:
        """The default model, then the others that a program may choose."""
        with self._view() as toolbox:
            return list(toolbox.services.models(self._options.get("model")))

    def choose_model(self, spec: str | None) -> None:
        """Use `spec` from the next run on, across restarts, until the configured model changes. None undoes it."""
        services = self._toolbox.services
        if spec is not None:
            require_spec(require_label("a model", spec, 1000))
        services.records.model.set(spec, services.configured_model)
        services.records.runs.end_waits(("outage",))
        self._open().hooks.preferred_model = None
        self._options = {key: value for key, value in self._options.items() if key != "model"}

    async def context_window(self) -> int:
        """How many tokens a request and its reply may hold. Raises `ModelError`."""
        agent = self._open()
        model, *_ = agent.services.models(agent.hooks.preferred_model).values()
        return self.config.context_window or await agent.host.model(model).context_window(ignore)

    # Users

    def update_user_data(self, user: str, key: str, change: Callable[[Json], Json]) -> None:
        """Replace a small value that is kept for a user, None at first, atomically. It is erased with the user."""
        self._toolbox.services.records.stored_values.change(user_prefix(require_user(user)) + key, change)

    async def erase_user(self, user: str) -> Erasure:
        """Remove a user's conversations, entries, memories and recorded calls for good, from the history too."""
        agent, user = self._open(), require_user(user)
        runs = agent.services.records.runs
        while run := next(iter(runs.unfinished(1, user)), None):
            if not agent.scheduler.may_take(run):
                raise WrongState(f"Another process is working for {user}. Stop it, or let it finish.")
            self.cancel(run.id)
            try:
                await asyncio.wait_for(end_of(self.follow(run)), STOP_SECONDS)
            except TimeoutError:
                raise WrongState(
                    f"A run of {user} has not stopped, so nothing was erased. Is a worker up?"
                ) from None
        for child in list(self.children.values()):
            await child.erase_user(user)
        while theirs := [name for name, child in self.children.items() if child._spawned_for == user]:
            await self.children.pop(theirs[0]).stop()
        for name in agent.host.store.children_of(self.name) - self.children.keys():
            agent.host.store.records(name).history.erase(user, self._clock.now(), agent.toolbox.layout)
        history_path(self.home, self.name, user).unlink(missing_ok=True)
        erasure = agent.services.records.history.erase(user, self._clock.now(), agent.toolbox.layout)
        await agent.toolbox.refresh()  # It ends the user's sessions.
        return erasure

    # Internals

    @property
    def _toolbox(self) -> Toolbox:
        """The toolbox of the running agent."""
        return self._open().toolbox

    @contextmanager
    def _view(self) -> Iterator[Toolbox]:
        """The toolbox, to read with. It works before `start`, after `stop` and with no event loop."""
        if self._running:
            yield self._running.toolbox
        else:
            with Store(self.home, self._deployment.database) as store:
                yield self._new_toolbox(store, Sandbox())

    def _open(self) -> RunningAgent:
        if self._stopped:
            raise SelfmodError(f"{self.name} is stopped. Call start() first.")
        if self._running is None:
            host: Host[RunningAgent] = Host.join(self._deployment)
            try:
                toolbox = self._new_toolbox(host.store, host.sandbox, host.agents)
                host.store.register(self.name, None if self.parent else self._manifest_path, self.parent)
            except BaseException:
                host.leave_unused()
                raise
            self._running = RunningAgent(
                host, toolbox, self._runtime, self._options.get("model"), messaging.send
            )
        return self._running

    def _open_store(self) -> Store | None:
        return self._running.host.store if self._running else None

    def _spawned(self) -> dict[str, Self]:
        """A process, not yet started, for each child that the tree now holds."""
        with self._view() as toolbox:
            configs = toolbox[ChildrenFeature].configs()
        children = {}
        for name, (user, config) in configs.items():
            child = children[name] = type(self)(
                name, config, **vars(self._deployment), clock=self._clock, on_approval=self.on_approval
            )
            child._spawned_for = user
            child.parent, child._runtime, child.manifest = self.name, self._runtime, self.manifest
        return children

    def _set_awake(self, awake: bool) -> None:
        agent = self._open()
        for name in (self.name, *agent.host.store.children_of(self.name)):
            agent.host.store.records(name).stored_values.change(SUSPENDED, lambda _: not awake)
        agent.scheduler.recheck()

    async def _sync_children(self) -> None:
        wanted: dict[str, Any] = self._spawned() if self.config.open_mode.allow_process_spawn else {}
        for name, child in list(self.children.items()):
            new = wanted.get(name)
            if not new or (new.config, new._spawned_for) != (child.config, child._spawned_for):
                await self.children.pop(name).stop()
        for name in wanted.keys() - self.children.keys():
            if self._running and self._running.on_change:
                self.children[name] = wanted[name]
                await wanted[name].start()

    @property
    def _manifest_path(self) -> Path | None:
        return Path(self.manifest.path) if self.manifest else None

    def _services(self, store: Store, sandbox: Sandbox) -> Services:
        return services_for(
            self.name, self.config, store, sandbox, self._clock, self._manifest_path, self.parent
        )

    def _new_toolbox(
        self, store: Store, sandbox: Sandbox, others: Mapping[str, RunningAgent] | None = None
    ) -> Toolbox:
        def parent() -> Toolbox | None:
            return others[self.parent].toolbox if others and self.parent and self.parent in others else None

        has_company = self.parent or (
            self.config.is_open and (self._runtime or self.config.open_mode.allow_process_spawn)
        )
        try:
            withheld = () if has_company else ("send_message",)
            return Toolbox(self._services(store, sandbox), FEATURES, self.on_approval, withheld, parent)
        except ConfigError as error:
            if error.place[:1] == ("grants",) and error.place[1] in self._options:
                raise ConfigError(f"Among the grants, those of the command line included: {error}") from None
            if self.manifest and error.place:
                raise self.manifest.error(error.place, str(error)) from None
            raise

    def _new_run(self, task: str, user: str, conversation: str | None) -> RunRecord:
        if not task.strip():
            raise ConfigError("The task is empty. Say what the agent should do.")
        if len(task) > MAX_TASK_CHARS:
            raise ConfigError(f"The task is {len(task):,} characters long; the limit is {MAX_TASK_CHARS:,}.")
        name = secrets.token_hex(6) if conversation is None else require_label("a conversation", conversation)
        task = self._toolbox.services.secrets.redact(well_formed(task))
        user = require_user(user)
        return RunRecord(
            secrets.token_hex(8),
            user,
            name,
            task,
            self._clock.now(),
            options=self._options,
        )
