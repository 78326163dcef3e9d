"""The tools that one user can call at one tree, and how they depend on each other."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import or_

from selfmod.core.arguments import Signature
from selfmod.core.digest import digest
from selfmod.core.examples import Example
from selfmod.core.messages import ToolSpec
from selfmod.core.needs import Needs
from selfmod.features.tools.owner_tools import OwnerTools
from selfmod.features.tools.paths import tool_key, tool_path
from selfmod.features.tools.source import read_tool, with_imports
from selfmod.sandbox import Code


@dataclass(frozen=True)
class Bundle:
    """A tool together with the tools that it imports, and all that they declare. With no `user`, it is shared."""

    code: Code
    spec: ToolSpec
    needs: Needs
    examples: tuple[Example, ...]
    user: str | None

    @property
    def name(self) -> str:
        return self.code.name

    @cached_property
    def key(self) -> str:
        """Its name in the store."""
        return tool_key(self.name, self.user)

    @property
    def path(self) -> str:
        return tool_path(self.name, self.user)

    @cached_property
    def version(self) -> str:
        """Changes with its own text."""
        return digest(self.code.sources[self.name])

    @cached_property
    def digest(self) -> str:
        """Changes with its own text or that of a tool which it imports."""
        return digest(self.key, dict(self.code.sources))

    @cached_property
    def signature(self) -> Signature:
        return Signature(self.spec)


class Catalog:
    """`own` holds the tools of `user`, or with no user the shared ones. `made` adds those of `shared` to them.

    One whose name the owner has since taken is `shadowed`. A shared tool never imports a user's.
    """

    def __init__(
        self,
        owned: OwnerTools,
        make: Callable[..., Bundle],
        stored: Mapping[str, str],
        user: str | None = None,
        shared: "Catalog | None" = None,
    ) -> None:
        self._owned, self._make, self._shared, self.user = owned, make, shared, user
        self.own = {name: source for name, source in stored.items() if name not in owned.sources}
        self.shadowed = {name: source for name, source in stored.items() if name in owned.sources}
        self.made: dict[str, str] = (shared.made if shared else {}) | self.own
        self.sources = dict(sorted(owned.sources.items())) | self.made
        self._bundles: dict[str, Bundle] = {}

    def bundle(self, name: str) -> Bundle:
        if self._shared and name not in self.own:
            return self._shared.bundle(name)
        if name not in self._bundles:
            self._bundles[name] = self._make(self.user, name, tuple(with_imports(name, self.sources).items()))
        return self._bundles[name]

    def with_tool(self, name: str, source: str) -> "Catalog":
        return Catalog(self._owned, self._make, self.own | {name: source}, self.user, self._shared)

    def dependants(self, names: Collection[str]) -> list[str]:
        """Its own other tools that import any of these, directly or not."""
        users = defaultdict(list)
        for name, source in self.made.items():
            for used in read_tool(name, source).uses:
                users[used].append(name)
        found, pending = set(names), list(names)
        while pending:
            fresh = set(users[pending.pop()]) - found
            found |= fresh
            pending += fresh
        return sorted((found - set(names)) & self.own.keys())


def make_bundle(
    owned: OwnerTools, user: str | None, name: str, sources: tuple[tuple[str, str], ...]
) -> Bundle:
    file, function = read_tool(name, sources[0][1]), owned.functions.get(name)
    needs = reduce(or_, (owned.needs_of(*each) for each in sources))
    return Bundle(
        Code(name, file.entry, dict(sources)),
        function.spec if function else file.spec,
        needs,
        file.examples,
        user,
    )
