"""What the gate and the toolbox of one agent work with: its configuration, made ready for use."""

import tempfile
import time
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager
from dataclasses import replace
from difflib import get_close_matches
from functools import reduce
from operator import or_
from pathlib import Path

from selfmod.authority.budget import Budget
from selfmod.authority.functions import OwnerFunction
from selfmod.authority.grants import Grants
from selfmod.authority.packages import Packages
from selfmod.authority.seclusion import Seclusion
from selfmod.core.cases import digest
from selfmod.core.clock import Clock
from selfmod.core.config import ProcessConfig
from selfmod.core.errors import ConfigError, Refusal
from selfmod.core.hosts import covers
from selfmod.core.messages import ToolSpec
from selfmod.core.model import Model
from selfmod.core.needs import Needs
from selfmod.core.paths import user_path
from selfmod.core.prompts import INSTRUCTIONS
from selfmod.core.requirements import package_covers
from selfmod.core.secrets import Secrets
from selfmod.core.toolfile import read_tool
from selfmod.core.tree import Tree
from selfmod.gate.catalog import Bundle, Catalog
from selfmod.gate.entries import Entries
from selfmod.gate.owned import OwnerTools
from selfmod.models import DEFAULT_MODEL
from selfmod.sandbox import Sandbox, Scope, Worker
from selfmod.store import Store
from selfmod.store.watched_files import WatchedFiles

CHECK_SECONDS = 10


class Kit:
    """Making one raises `ConfigError` for a grant or an owner's tool that cannot be used."""

    def __init__(
        self,
        name: str,
        config: ProcessConfig,
        store: Store,
        sandbox: Sandbox,
        clock: Clock,
        manifest: Path | None,
        parent: str | None = None,
    ) -> None:
        self.config = config
        self.records = store.records(name)
        self.watched_files = WatchedFiles(store.database, name)
        self.started = time.time()  # By the clock that files go by.
        self.sandbox = sandbox
        self.clock = clock
        self.parent, self.home = parent, store.home
        # These are only ever redacted: they have no hosts, and the model is not told of them.
        hidden = [each.hmac_secret.get_secret_value() for each in config.triggers if each.hmac_secret]
        hidden += [value for server in config.servers.values() for value in server.credentials()]
        named = {key: (each.value.get_secret_value(), each.hosts) for key, each in config.secrets.items()}
        self.secrets = Secrets(
            named | {f"_{number}": (value, ()) for number, value in enumerate(hidden) if len(value) >= 8}
        )
        self.budget = Budget(
            config.budget, store.records(parent) if parent else self.records, self.records.runs, clock
        )
        self.entries = Entries(config, self.records.history, clock)
        self.base = base = manifest.parent if manifest else Path.cwd()
        self.owned = OwnerTools(config, base, self.secrets)

        def private() -> dict[Path, str]:
            others = {
                Path(path): f"the manifest of {agent}" for agent, path in store.agents().items() if path
            }
            own = {manifest: "the agent's manifest"} if manifest else {}
            return (
                {path: what for path, what in others.items() if path.exists()}
                | own
                | {store.home: "selfmod's state"}
            )

        self.grants = grants = Grants(config.grants, base, private, self.owned.paths)
        self.owned.grant(
            grants.owners, lambda needs: grants.missing(grants.resolve(needs, grants.owners), grants.owners)
        )
        marks = config.budget.tool_costs
        for key in marks.keys() - self.owned.sources.keys():  # A slip here would switch a confirmation off.
            if meant := get_close_matches(key, self.owned.sources.keys() - marks.keys(), n=1, cutoff=0.85):
                place = ("budget", "tool_costs", key)
                raise ConfigError(
                    f"no tool is named {key}. Did you mean {meant[0]}? If not, list both.", place
                )
        # A trial copy of an agent has a seclusion, and shares the original's caches.
        self.packages, self.tool_vectors = Packages(store.home / "packages"), self.records.tool_vectors
        self.seclusion: Seclusion | None = None
        self._scope = Scope(
            name, "", confined=config.open_mode.sandbox_custom_tools, **config.sandbox.model_dump()
        )
        self._catalog = Catalog(Tree(), self.owned)
        self.meta_tools: list[ToolSpec] = []  # The toolbox fills this in, for rehearsals.
        self._granted = (0, grants.owners)

    def models(self, preferred: str | None = None) -> dict[str, str | Model]:
        """Those that a program may choose, by name. The first is the default."""
        first = (
            preferred or self.records.model.get(self.configured_model) or self.config.model or DEFAULT_MODEL
        )
        return {each if isinstance(each, str) else each.name: each for each in (first, *self.config.models)}

    @property
    def configured_model(self) -> str:
        model = self.config.model or DEFAULT_MODEL
        return model if isinstance(model, str) else model.name

    def program_scope(self, user: str, source: str) -> Scope:
        return replace(self._scope, user=user, purpose=digest(source), patient=True)

    def instructions(self) -> str:
        """The agent's own, while the owner permits them, and else the owner's."""
        own = self.config.open_mode.allow_identity_change and self.records.history.tree().files.get(
            INSTRUCTIONS
        )
        return (own or self.config.instructions).strip()

    def catalog(self) -> Catalog:
        """The tools as they are now."""
        tree = self.records.history.tree()
        if tree.generation != self._catalog.tree.generation:
            self._catalog = self.catalog_of(tree)
        return self._catalog

    def catalog_of(self, tree: Tree) -> Catalog:
        return Catalog(tree, self.owned, self._catalog)

    def granted(self) -> Needs:
        """The owner's grants, and those from approvals. An approved grant lapses when no tool declares it."""
        catalog = self.catalog()
        if self._granted[0] != catalog.tree.generation:
            owners = self.grants.owners
            approved = reduce(or_, map(Needs.of, self.records.history.granted()), Needs())
            declared = (self.grants.resolve(needs, owners | approved) for needs in catalog.declared())
            in_force = approved & reduce(or_, declared, Needs()) if approved else approved
            self._granted = (catalog.tree.generation, owners | in_force)
        return self._granted[1]

    def lacking(self, needs: Needs) -> Needs:
        """What is declared and not granted."""
        if not needs:
            return needs
        granted = self.granted()
        return self.grants.missing(self.grants.resolve(needs, granted), granted)

    def functions_of(self, bundle: Bundle) -> dict[str, OwnerFunction]:
        return {
            name: function for name, function in self.owned.functions.items() if name in bundle.code.sources
        }

    def is_marked(self, name: str) -> bool | None:
        cost = self.config.budget.tool_costs.get(name)
        return cost.irreversible if cost else None

    def is_irreversible(self, bundle: Bundle) -> bool:
        """It is if it, or a tool that it imports, is marked so, or runs commands and is not marked otherwise."""
        sources = bundle.code.sources
        if any(map(self.is_marked, sources)):
            return True
        running = (name for name, text in sources.items() if self.owned.needs_of(name, text).commands)
        return self.is_marked(bundle.name) is None and any(self.is_marked(name) is None for name in running)

    def trusts(self, source: str) -> bool:
        """`source` is a host, a folder, or such as `command NAME`, `trigger ID`, `server NAME` or `agent NAME`."""
        if source.startswith("/"):
            return any(
                Path(source).is_relative_to((self.base / user_path(each)).resolve())
                for each in self.config.trusted
            )
        return any(
            each == source or (" " not in each + source and covers(each, source))
            for each in self.config.trusted
        )

    def scope(self, bundle: Bundle, user: str) -> Scope:
        """Where a real call runs, but for its packages. Raises `Refusal` unless all that it declares is granted."""
        scope = replace(self._scope, user=user, purpose=bundle.digest)
        if not bundle.needs:
            return scope
        if lacking := self.lacking(bundle.needs):
            raise Refusal(f"{bundle.name} is switched off, since the owner does not grant: {lacking}.")
        granted = self.granted()
        folders = self.grants.folders(self.grants.resolve(bundle.needs, granted), granted)
        # Relative paths start in the first folder, so the owner's order is kept.
        read, write = (tuple(sorted(paths, key=self.grants.rank)) for paths in (folders.read, folders.write))
        if self.seclusion:
            read, write = write + read, ()
        return replace(scope, read=read, write=write, confined=self.is_confined(bundle))

    def is_confined(self, bundle: Bundle) -> bool:
        return self._scope.confined or bundle.name in self.owned.built_in

    @asynccontextmanager
    async def trial_worker(self, bundle: Bundle, user: str) -> AsyncIterator[Worker]:
        """A fresh worker for checks. In place of real folders, it has an empty one."""
        scope = replace(
            self._scope,
            user=user,
            packages=await self.install(bundle),
            seconds=min(self._scope.seconds, CHECK_SECONDS),
        )
        with ExitStack() as stack:
            if bundle.needs.folders:
                scope = replace(
                    scope, write=(str(Path(stack.enter_context(tempfile.TemporaryDirectory())).resolve()),)
                )
            async with self.sandbox.worker(scope, fresh=True) as worker:
                yield worker

    async def install(self, bundle: Bundle) -> tuple[str, ...]:
        """The folders of its packages. The caller has seen that they are granted."""
        folders = []
        if wanted := bundle.needs.packages:
            bounds = [
                g for g in self.grants.owners.packages if any(package_covers(g, each) for each in wanted)
            ]
            folders.append(await self.packages.folder(sorted({*wanted, *bounds})))
        if any("requests" in read_tool(name, text).modules for name, text in bundle.code.sources.items()):
            folders.append(await self.packages.requests_folder())
        return tuple(folders)
