"""Every tool of an agent at one tree, and how they depend on each other."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import or_

from selfmod.core.arguments import Signature
from selfmod.core.cases import digest
from selfmod.core.examples import Example
from selfmod.core.messages import ToolSpec
from selfmod.core.needs import Needs
from selfmod.core.toolfile import read_tool, tool_sources, with_imports
from selfmod.core.tree import Tree
from selfmod.gate.owned import OwnerTools
from selfmod.sandbox import Code


@dataclass(frozen=True)
class Bundle:
    """A tool together with the tools that it imports, and all that they declare."""

    code: Code
    spec: ToolSpec
    needs: Needs
    examples: tuple[Example, ...]

    @property
    def name(self) -> str:
        return self.code.name

    @cached_property
    def version(self) -> str:
        """Changes with its own text."""
        return digest(self.code.sources[self.name])

    @cached_property
    def digest(self) -> str:
        """Changes with its own text or that of a tool which it imports."""
        return digest(self.name, dict(self.code.sources))

    @cached_property
    def signature(self) -> Signature:
        return Signature(self.spec)


class Catalog:
    """`made` holds the agent's tools. One whose name the owner has since taken is `shadowed`."""

    def __init__(self, tree: Tree, owned: OwnerTools, earlier: "Catalog | None" = None) -> None:
        self.tree = tree
        self._owned = owned
        in_tree = tool_sources(tree.files)
        self.made = {name: source for name, source in in_tree.items() if name not in owned.sources}
        self.shadowed = {name: source for name, source in in_tree.items() if name in owned.sources}
        self.sources = dict(sorted(owned.sources.items())) | self.made
        known = earlier._bundles.items() if earlier else ()
        self._bundles: dict[str, Bundle] = {
            name: bundle
            for name, bundle in known
            if all(self.sources.get(each) == text for each, text in bundle.code.sources.items())
            and read_tool(name, self.sources[name]).uses <= bundle.code.sources.keys()
        }

    def bundle(self, name: str) -> Bundle:
        if name not in self._bundles:
            file, sources = read_tool(name, self.sources[name]), with_imports(name, self.sources)
            needs = (self._owned.needs_of(each, text) for each, text in sources.items())
            function = self._owned.functions.get(name)
            spec = function.spec if function else file.spec
            self._bundles[name] = Bundle(
                Code(name, file.entry, sources), spec, reduce(or_, needs), file.examples
            )
        return self._bundles[name]

    def dependants(self, names: Collection[str]) -> list[str]:
        """The agent's other tools that import any of these, directly or not."""
        users = defaultdict(list)
        for name, source in self.made.items():
            for used in read_tool(name, source).uses:
                users[used].append(name)
        found, pending = set(names), list(names)
        while pending:
            fresh = set(users[pending.pop()]) - found
            found |= fresh
            pending += fresh
        return sorted(found - set(names))

    def declared(self) -> list[Needs]:
        return [needs for name, source in self.made.items() if (needs := read_tool(name, source).needs)]
