"""Starts and stops an agent's process, and those that it has spawned."""

import asyncio
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal, Self

from selfmod.core.approvals import OnApproval
from selfmod.core.cases import digest
from selfmod.core.clock import Clock
from selfmod.core.config import ProcessConfig
from selfmod.core.errors import ConfigError, SelfmodError
from selfmod.core.manifest import Manifest
from selfmod.core.messages import Json
from selfmod.core.names import require_agent_name
from selfmod.gate import Gate, Kit
from selfmod.models import require_models, require_spec
from selfmod.runtime.children import children_of
from selfmod.runtime.host import Host
from selfmod.runtime.learned import Memories, Prompts
from selfmod.runtime.live import Live
from selfmod.runtime.manifests import load_manifest
from selfmod.sandbox import Sandbox
from selfmod.store import Records, Store, default_home
from selfmod.store.waits import SUSPENDED

log = logging.getLogger("selfmod")


class Lifecycle:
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
        self.on_approval = on_approval
        self.options: dict[str, Json] = {}
        self.manifest: Manifest | None = None
        self.company: object | None = None
        self.parent: str | None = None
        self.children: dict[str, Self] = {}
        self.prompts = Prompts(self.view, lambda: self._open().toolbox)
        self.memories = Memories(self.view, lambda: self._open().toolbox)
        self._clock = clock or Clock()
        self._live: Live | None = None
        self._stopped = False
        self._spawned_for: str | None = None

    @classmethod
    def from_manifest(
        cls,
        path: str | os.PathLike[str],
        *,
        home: str | os.PathLike[str] | None = None,
        clock: Clock | None = None,
        on_approval: OnApproval | None = None,
    ) -> Self:
        manifest = load_manifest(path)
        process = cls(manifest.name, manifest.config, home=home, clock=clock, on_approval=on_approval)
        process.manifest = manifest
        return process

    async def start(self, *, resume: bool = True) -> None:
        """Get ready for tasks. With `resume`, also carry on unfinished runs, listen to triggers and start children."""
        require_models(self.config)
        if model := self.options.get("model"):
            require_spec(model)
        self._stopped = False
        live = self._open()
        if live.host.hands_off and self.options.keys() - {"model"}:
            raise ConfigError(
                "Workers grant only what their manifests do, so --grant-fs and --grant-host cannot work."
            )
        # The name may have been another user's child before, whose tools must not come along.
        if self._spawned_for:
            marks, user = live.kit.records.marks, digest(self._spawned_for)
            if marks.get("spawned for", lambda: user) != user:
                await live.toolbox.gate.rollback(reason="Spawned anew for another user")
                marks.change("spawned for", lambda _: user)
        live.kit.records.runs.end_waits(("budget", "outage"))  # The limits or the key may be new.
        live.warm()
        if resume:
            live.on_change = self._sync_children
            live.take_up_duties()
            await live.sync()

    async def stop(self, drain: float = 0) -> None:
        """Runs in progress get `drain` seconds to finish. The others are kept, and the next `start` carries them on."""
        live, children, self.children = self._live, self.children, {}
        if live:
            live.on_change = None
        if live and drain:
            live.host.unwatch(live)
            await asyncio.gather(
                live.listeners.close(), live.inbox.drain(drain), *(c.stop(drain) for c in children.values())
            )
        live, self._live, self._stopped = self._live, None, True
        await asyncio.gather(*(child.stop() for child in children.values()))
        if live:
            await live.close()

    async def __aenter__(self) -> Self:
        await self.start()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.stop()

    async def suspend(self) -> None:
        """Hold every run at the end of its step, in all processes and across restarts. Tasks are still taken."""
        self._set_awake(False)

    async def resume(self) -> None:
        self._set_awake(True)

    @property
    def state(self) -> Literal["created", "running", "suspended", "stopped"]:
        if self._live is None:
            return "stopped" if self._stopped else "created"
        return "suspended" if self._live.kit.records.marks.get(SUSPENDED) else "running"

    def _set_awake(self, awake: bool) -> None:
        live = self._open()
        for name in (self.name, *live.host.store.children_of(self.name)):
            live.host.store.records(name).marks.change(SUSPENDED, lambda _: not awake)
        live.inbox.recheck()

    @property
    def gate(self) -> Gate:
        """For selfmod's own packages, as is `kit`."""
        return self._open().toolbox.gate

    @property
    def kit(self) -> Kit:
        return self._open().kit

    def spawned(self) -> dict[str, Self]:
        """A process, not yet started, for each child that the tree now holds."""
        with self.view() as kit:
            configs = children_of(kit)
        children = {}
        for name, (user, config) in configs.items():
            child = children[name] = type(self)(
                name, config, home=self.home, clock=self._clock, on_approval=self.on_approval
            )
            child._spawned_for = user
            child.parent, child.company, child.manifest = self.name, self.company, self.manifest
        return children

    async def _sync_children(self) -> None:
        wanted: dict[str, Any] = self.spawned() if self.config.open_mode.allow_process_spawn else {}
        for name, child in list(self.children.items()):
            if name not in wanted or wanted[name].config != child.config:
                await self.children.pop(name).stop()
        for name in wanted.keys() - self.children.keys():
            if self._live and self._live.on_change:
                self.children[name] = wanted[name]
                await wanted[name].start()

    def _open(self) -> Live:
        if self._stopped:
            raise SelfmodError(f"{self.name} is stopped. Call start() first.")
        if self._live is None:
            host = Host.join(self.home)
            try:
                gate = Gate(self._kit(host.store, host.sandbox), self.on_approval)
                host.store.register(self.name, None if self.parent else self._manifest_path, self.parent)
            except BaseException:
                host.leave_unused()
                raise
            self._live = Live(host, gate, self.company, self.options.get("model"))
        return self._live

    @property
    def _manifest_path(self) -> Path | None:
        return Path(self.manifest.path) if self.manifest else None

    def _kit(self, store: Store, sandbox: Sandbox) -> Kit:
        try:
            return Kit(self.name, self.config, store, sandbox, self._clock, self._manifest_path, self.parent)
        except ConfigError as error:
            if error.place[:1] == ("grants",) and error.place[1] in self.options:
                raise ConfigError(f"Among the grants, those of the command line included: {error}") from None
            if self.manifest and error.place:
                raise self.manifest.error(error.place, str(error)) from None
            raise

    @contextmanager
    def view(self) -> Iterator[Kit]:
        """For reading, which works before `start`, after `stop` and outside an event loop."""
        if self._live:
            yield self._live.kit
        else:
            with Store(self.home) as store:
                yield self._kit(store, Sandbox())

    @contextmanager
    def _records(self) -> Iterator[Records]:
        if self._live:
            yield self._live.kit.records
        else:
            with Store(self.home) as store:
                yield store.records(self.name)
