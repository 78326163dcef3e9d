"""All of an agent's tools: whose each is, what it may reach, and where it runs."""

import tempfile
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import ExitStack, asynccontextmanager
from dataclasses import replace
from difflib import get_close_matches
from functools import cached_property, lru_cache, partial
from pathlib import Path

from selfmod.authority.owner_functions import OwnerFunction
from selfmod.core.errors import ConfigError, Refusal
from selfmod.core.identity_cache import IdentityCache
from selfmod.core.names import DEFAULT_USER
from selfmod.core.needs import Needs
from selfmod.core.package_names import package_covers
from selfmod.core.tree import Tree
from selfmod.features.base import Toolbox
from selfmod.features.tools.catalog import Bundle, Catalog, make_bundle
from selfmod.features.tools.owner_tools import OwnerTools
from selfmod.features.tools.paths import tool_at, tool_key, tool_path
from selfmod.features.tools.source import MAX_TOOLS, read_tool
from selfmod.sandbox import Scope, Worker

CHECK_SECONDS = 10


class ToolSet:
    """Making one raises `ConfigError` for a tool of the owner's that cannot be used."""

    def __init__(self, toolbox: Toolbox, stored: Callable[[Tree], Mapping[str, str]]) -> None:
        services = toolbox.services
        self.toolbox, self.services, self.stored = toolbox, services, stored
        self.config, self.records = services.config, services.records
        self.secrets, self.clock = services.secrets, services.clock
        self.owned = OwnerTools(self.config, services.base, self.secrets, toolbox.all_meta)
        self.owned.grant(
            services.grants.owners, lambda needs: services.grants.lacking(needs, services.grants.owners)
        )
        marks = self.config.budget.tool_costs
        for key in marks.keys() - self.owned.sources.keys():  # A slip here would switch a confirmation off.
            if meant := get_close_matches(key, self.owned.sources.keys() - marks.keys(), n=1, cutoff=0.85):
                place = ("budget", "tool_costs", key)
                raise ConfigError(
                    f"no tool is named {key}. Did you mean {meant[0]}? If not, list both.", place
                )
        self._catalogs = IdentityCache(self._sort)

    @cached_property
    def _bundle(self) -> Callable[..., Bundle]:
        """The same bundles from one generation to the next, so that what is cached about them holds."""
        return lru_cache(maxsize=MAX_TOOLS)(partial(make_bundle, self.owned))

    def catalogs(self, tree: Tree | None = None) -> dict[str | None, Catalog]:
        """The shared one, under None, and that of each user who has tools of their own."""
        return self._catalogs(tree or self.records.history.tree())

    def catalog(self, user: str | None, tree: Tree | None = None) -> Catalog:
        """What `user` can call, in `tree` or else now."""
        catalogs = self.catalogs(tree)
        return catalogs.get(user) or catalogs[None]

    def own_catalog(self, user: str | None, tree: Tree) -> Catalog:
        """The same, but its `own` tools are that user's even if there are none."""
        catalogs = self.catalogs(tree)
        return catalogs.get(user) or Catalog(self.owned, self._bundle, {}, user, catalogs[None])

    def home_for(self, user: str) -> str | None:
        """Whose a new tool is that is made while talking to `user`."""
        return None if user == DEFAULT_USER or self.config.open_mode.share_tools else user

    def path_for(self, name: str, user: str) -> str:
        """Where the tool lives that `user` knows by this name, or where it would."""
        catalog = self.catalog(user)
        return tool_path(
            name,
            catalog.user if name in catalog.own else None if name in catalog.made else self.home_for(user),
        )

    def lacking(self, bundle: Bundle) -> Needs:
        return self.toolbox.gate.lacking(bundle.needs, bundle.user)

    def functions_of(self, bundle: Bundle) -> dict[str, OwnerFunction]:
        return {
            name: function for name, function in self.owned.functions.items() if name in bundle.code.sources
        }

    def is_irreversible(self, bundle: Bundle) -> bool:
        """It is if it, or a tool that it imports, is marked so, or runs commands and is not marked otherwise."""
        sources, own = bundle.code.sources, self.catalog(bundle.user).own if bundle.user else ()
        # A mark holds for every tool of its name, and a waiver only for the one that it names.
        marks = {
            name: self.services.is_marked(tool_key(name, bundle.user if name in own else None))
            for name in sources
        }
        if any(marks.values()) or any(map(self.services.is_marked, sources)):
            return True
        running = (name for name, text in sources.items() if self.owned.needs_of(name, text).commands)
        return marks[bundle.name] is None and any(marks[name] is None for name in running)

    def scope(self, bundle: Bundle, user: str) -> Scope:
        """Where a real call runs, but for its packages. Raises `Refusal` unless all that it declares is granted."""
        scope = replace(self.services.scope, user=user, purpose=bundle.digest)
        if not bundle.needs:
            return scope
        if lacking := self.lacking(bundle):
            raise Refusal(f"{bundle.name} is switched off, since the owner does not grant: {lacking}.")
        granted = self.toolbox.gate.granted(bundle.user)
        folders = self.services.grants.folders(self.services.grants.resolve(bundle.needs, granted), granted)
        # Relative paths start in the first folder, so the owner's order is kept.
        read, write = (
            tuple(sorted(paths, key=self.services.grants.rank)) for paths in (folders.read, folders.write)
        )
        if self.services.isolation:
            read, write = write + read, ()
        return replace(scope, read=read, write=write, confined=self.is_confined(bundle))

    def is_confined(self, bundle: Bundle) -> bool:
        return self.services.scope.confined or bundle.name in self.owned.built_in

    @asynccontextmanager
    async def trial_worker(self, bundle: Bundle, user: str) -> AsyncIterator[Worker]:
        """A fresh worker for checks. In place of real folders, it has an empty one."""
        scope = replace(
            self.services.scope,
            user=user,
            packages=await self.install(bundle),
            seconds=min(self.services.scope.seconds, CHECK_SECONDS),
        )
        with ExitStack() as stack:
            if bundle.needs.folders:
                scope = replace(
                    scope, write=(str(Path(stack.enter_context(tempfile.TemporaryDirectory())).resolve()),)
                )
            async with self.services.sandbox.worker(scope, fresh=True) as worker:
                yield worker

    async def install(self, bundle: Bundle) -> tuple[str, ...]:
        """The folders of its packages. The caller has seen that they are granted."""
        folders = []
        if wanted := bundle.needs.packages:
            bounds = [
                g
                for g in self.services.grants.owners.packages
                if any(package_covers(g, each) for each in wanted)
            ]
            folders.append(await self.services.packages.folder(sorted({*wanted, *bounds})))
        if any("requests" in read_tool(name, text).modules for name, text in bundle.code.sources.items()):
            folders.append(await self.services.packages.requests_folder())
        return tuple(folders)

    def _sort(self, tree: Tree) -> dict[str | None, Catalog]:
        by_user: dict[str | None, dict[str, str]] = {None: {}}
        for path, source in self.stored(tree).items():
            if place := tool_at(path):
                by_user.setdefault(place[0], {})[place[1]] = source
        shared = Catalog(self.owned, self._bundle, by_user.pop(None))
        return {None: shared} | {
            user: Catalog(self.owned, self._bundle, own, user, shared) for user, own in by_user.items()
        }
