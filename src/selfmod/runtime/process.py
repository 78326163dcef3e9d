"""`AgentProcess`: one agent, and the ways to set it to work."""

import asyncio
import secrets
from collections.abc import AsyncGenerator, Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Literal

from selfmod.core.erasure import Erasure
from selfmod.core.errors import Busy, ConfigError, Ended
from selfmod.core.events import Event, Finished
from selfmod.core.guests import guest_of
from selfmod.core.messages import Json, ToolResult
from selfmod.core.names import DEFAULT_USER, require_label
from selfmod.core.paths import history_path
from selfmod.core.runs import EVENTS, MAX_TASK_CHARS, Run
from selfmod.core.text import clip, well_formed
from selfmod.core.trigger import TriggerEvent
from selfmod.runtime.direct_calls import call_directly
from selfmod.runtime.introspection import findings
from selfmod.runtime.oversight import Oversight
from selfmod.runtime.reflection import reflection
from selfmod.runtime.retention import prune
from selfmod.runtime.scheduler.base import Watcher
from selfmod.runtime.triggers import event_run
from selfmod.store.runs import UNFINISHED

STOP_SECONDS = 20


class AgentProcess(Oversight):
    """The name is the agent's identity: processes with the same name and home share one history."""

    async def ask(self, text: str, *, user: str = DEFAULT_USER, conversation: str | None = None) -> Run:
        """The run, once it has ended. With no `conversation`, a new one is started."""
        return await _end_of(self.stream(text, user=user, conversation=conversation))

    def stream(
        self,
        text: str,
        *,
        user: str = DEFAULT_USER,
        conversation: str | None = None,
        kind: Literal["task", "guest", "completion"] = "task",
    ) -> AsyncGenerator[Event, None]:
        """The run's events, from `Started` to `Finished`. The run goes on if you stop reading; see `cancel`.

        A `guest` has tools, but leaves nothing that outlasts its conversation. A `completion` has no tools at all.
        """
        run = replace(self._new_run(text, user, conversation), kind=kind)
        if kind == "guest":
            run = replace(run, user=guest_of(run.conversation))
        return _events(lambda watcher: self._open().inbox.add(run, watcher))

    def follow(self, run: Run) -> AsyncGenerator[Event, None]:
        """The remaining events of a run from `inject` or `unfinished`. It is carried on if nobody else holds it."""
        return _events(lambda watcher: self._open().inbox.follow(run, watcher))

    async def events(self) -> AsyncGenerator[tuple[Run, Event], None]:
        """The events of every run that this process works on, from the first read until the generator is closed."""
        queue: asyncio.Queue[tuple[Run, Event]] = asyncio.Queue()
        self._open().inbox.listen()
        observers = self._open().inbox.observers
        observers.append(queue.put_nowait)
        try:
            while True:
                yield await queue.get()
        finally:
            observers.remove(queue.put_nowait)

    async def inject(self, event: TriggerEvent, *, user: str = DEFAULT_USER, start: bool = True) -> Run:
        """Store an event and return its run. The events of one trigger run in order.

        Raises `Busy` if the inbox is full. Without `start`, it is left for a server or `selfmod resume`.
        """
        live, checked = self._open(), self._new_run(event.as_task(), user, EVENTS + event.trigger_id)
        run = replace(event_run(live.kit, event, checked.task, checked.user), options=self.options)
        return live.inbox.accept(run, start)

    def deliver(self, path: str, headers: Mapping[str, str], body: bytes, *, authorized: bool = False) -> Run:
        """Take a webhook's request. Raises `Unsigned`, `TooLarge`, `Busy`, `Ended`, or `ConfigError` for its path."""
        live = self._open()
        return live.inbox.accept(live.triggers.webhook(path, headers, body, authorized))

    def publish(
        self, event_type: str, payload: Json = None, *, source: str = "", event_id: str | None = None
    ) -> list[Run]:
        """Fire the `event` triggers that listen for this, and the `message` triggers with it as their topic."""
        live = self._open()
        found = live.triggers.listening("event", event_type=event_type, event_source=source)
        found += live.triggers.listening("message", topic=event_type)
        event = {"type": event_type, "source": source, "payload": payload}
        try:
            runs = [live.triggers.run_for(trigger, event, event_id) for trigger in found]
        except Ended:
            return []
        # All or none.
        if len(runs) > 1 and live.kit.records.runs.queued() + len(runs) > self.config.max_queue:
            raise Busy(f"{self.name} has no room for this event under its max_queue. Try again later.")
        return [live.inbox.accept(run) for run in runs]

    def retry(self, run_id: str, *, start: bool = True) -> Run:
        """Queue a failed or stopped run again, with a fresh budget of its own. `start` is as for `inject`."""
        live = self._open()
        run = live.kit.records.runs.requeue(self.run(run_id).id, live.inbox.holder if start else None)
        if run is None:
            raise ConfigError(f"The run {run_id} has not failed or stopped.")
        if start:
            live.inbox.follow(run)
        return run

    async def retry_all(self, *, start: bool = True) -> list[str]:
        """Queue every event that was set aside again, oldest first. Returns the ids of their runs."""
        retried = []
        for place in reversed(self.kit.records.runs.places_set_aside()):
            with suppress(ConfigError):  # Somebody else was quicker.
                retried.append(self.retry(place.id, start=start).id)
            await asyncio.sleep(0)
        return retried

    async def prune(self, days: float, *, set_aside: bool = False) -> int:
        """Remove the runs that ended over `days` ago, with their journals, and return how many.

        The events that were set aside stay, unless `set_aside`.
        """
        return await prune(self.kit.records, self._clock.now(), days, set_aside)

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
        runs = live.kit.records.runs
        run = runs.get(run_id)
        if run is None or run.status not in UNFINISHED or runs.order_for(run_id) == "stop":
            raise ConfigError(f"There is no unfinished run {run_id}.")
        runs.order(run_id, "pause" if paused else None)
        if not paused:
            live.inbox.follow(run)

    def cancel(self, run_id: str) -> None:
        """End a run, as `stopped`: at once here, and after its step in another process."""
        self._open().inbox.cancel(run_id)

    def start_reflection(
        self, focus: str = "", *, user: str = DEFAULT_USER, introspect: bool = False
    ) -> Run | None:
        """Queue a reflection. With `introspect` it is on what the journal shows, and None if that is nothing."""
        live, user = self._open(), require_label("a user", user)
        kit = live.kit
        found = findings(kit, user) if introspect else []
        run = reflection(kit, user, clip(kit.secrets.redact(well_formed(focus)), 10_000), found)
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

    async def call(
        self,
        tool: str,
        arguments: Mapping[str, Json] | None = None,
        *,
        user: str = DEFAULT_USER,
        confirmed: bool = True,
    ) -> ToolResult:
        """Call a tool or a permitted meta-tool as the model would, with no model. Unless `confirmed`, it is
        an MCP client's call: it counts toward the budget, is untrusted, and is refused if it is irreversible.
        """
        return await call_directly(self._open().toolbox, tool, arguments or {}, user, confirmed)

    async def erase_user(self, user: str) -> Erasure:
        """Remove a user's conversations, entries, memories and recorded calls for good, from the history too."""
        live, user = self._open(), require_label("a user", user)
        runs = live.kit.records.runs
        while run := next(iter(runs.unfinished(1, user)), None):
            if not live.inbox.may_take(run):
                raise ConfigError(f"Another process is working for {user}. Stop it, or let it finish.")
            self.cancel(run.id)
            try:
                await asyncio.wait_for(_end_of(self.follow(run)), STOP_SECONDS)
            except TimeoutError:
                raise ConfigError(
                    f"A run of {user} has not stopped, so nothing was erased. Is a worker up?"
                ) from None
        for child in self.children.values():
            await child.erase_user(user)
        for name in live.host.store.children_of(self.name) - self.children.keys():
            live.host.store.records(name).history.erase(user, self._clock.now())
        history_path(self.home, self.name, user).unlink(missing_ok=True)
        erasure = live.kit.records.history.erase(user, self._clock.now())
        await live.toolbox.remote.refresh()  # It ends the user's sessions.
        return erasure

    def _new_run(self, task: str, user: str, conversation: str | None) -> Run:
        if not task.strip():
            raise ConfigError("The task is empty. Say what the agent should do.")
        if len(task) > MAX_TASK_CHARS:
            raise ConfigError(f"The task is {len(task):,} characters long; the limit is {MAX_TASK_CHARS:,}.")
        name = secrets.token_hex(6) if conversation is None else require_label("a conversation", conversation)
        task = self.kit.secrets.redact(well_formed(task))
        user = require_label("a user", user)
        return Run(
            secrets.token_hex(8),
            user,
            name,
            task,
            self._clock.now(),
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
