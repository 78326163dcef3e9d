"""Tools: Python functions that the agent writes, and those of its owner."""

from collections.abc import Collection, Iterable, Sequence
from typing import Annotated

from selfmod.core.erasure import Traces
from selfmod.core.errors import Refusal
from selfmod.core.identity_cache import IdentityCache
from selfmod.core.messages import Json, ToolSpec
from selfmod.core.model_phrases import CALL_FAILED, RETURNED
from selfmod.core.needs import Needs
from selfmod.core.text import clip, did_you_mean
from selfmod.core.tree import Edits
from selfmod.features.base import Caller, Failure, Toolbox, ToolSource
from selfmod.features.meta_tool import Reason, Supersedes, meta_tool, says
from selfmod.features.tools import checks, effects, rules
from selfmod.features.tools.calls import run_tool
from selfmod.features.tools.catalog import Catalog
from selfmod.features.tools.editing import as_update_of, unfenced, with_declaration
from selfmod.features.tools.info import review, switched_on
from selfmod.features.tools.paths import tool_at, tool_key, tool_path
from selfmod.features.tools.regression import doctest_id
from selfmod.features.tools.source import ToolFile, implied_name, read_tool
from selfmod.features.tools.toolset import ToolSet
from selfmod.gate.checks import Trial
from selfmod.gate.files import Change

CallWith = Annotated[
    dict[str, Json] | None, says("Arguments to call the tool with at once, which saves a step.")
]


class ToolsFeature(ToolSource):
    folders = {"tools": ".py"}
    steers = False  # A tool only runs when it is called.
    needed_now = True

    def __init__(self, toolbox: Toolbox) -> None:
        super().__init__(toolbox)
        self.tools = ToolSet(toolbox, self.stored)
        self._specs: IdentityCache[Catalog, dict[frozenset[str], list[ToolSpec]]] = IdentityCache(
            lambda _: {}
        )

    def holds(self, path: str) -> bool:
        return tool_at(path) is not None

    def owner(self, path: str, text: str) -> str | None:
        return _place(path)[0]

    def enforce(self, change: Change) -> None:
        rules.enforce(self.tools, change)

    def enforce_revert(self, change: Change) -> None:
        rules.enforce_revert(self.tools, change)

    def needs(self, change: Change) -> Needs:
        """A tool that is moved, as by sharing it, keeps what it was granted."""
        grants, lacking = self.services.grants, Needs()
        for impact in rules.impacts(self.tools, change):
            for bundle in map(impact.after.bundle, sorted(impact.written & impact.after.own.keys())):
                if bundle.needs:
                    user = bundle.user or rules.moved_from(change, impact.after.own[bundle.name])
                    granted = self.toolbox.gate.granted(user)
                    if more := grants.lacking(bundle.needs, granted):
                        grants.require_grantable(more, granted)
                        lacking |= more
        return lacking

    def declared(self, user: str | None) -> Iterable[Needs]:
        made = self.tools.catalog(None).made.items() | self.tools.catalog(user).own.items()
        return [needs for name, source in made if (needs := read_tool(name, source).needs)]

    def trials(self, change: Change) -> Sequence[Trial]:
        return checks.plan(self.tools, change)

    def traces(self, path: str, texts: Collection[str]) -> Traces:
        user, name = _place(path)
        examples = (example for text in texts for example in read_tool(name, text).examples)
        return Traces(
            tool_key(name, user), cases=frozenset(doctest_id(name, example) for example in examples)
        )

    def readable(self, user: str) -> dict[str, str]:
        """A user sees their own tools and the shared ones in one folder, as their code does."""
        catalog, functions = self.tools.catalog(user), self.tools.owned.functions
        return {tool_path(name): text for name, text in catalog.sources.items() if name not in functions}

    def written(self, path: str, text: str | None, user: str) -> Edits:
        folder, name = _place(path)
        if folder:
            raise Refusal("all your tools lie directly in tools/.")
        return {self.tools.path_for(name, user): text}

    def specs(self, user: str) -> list[ToolSpec]:
        catalog = self.tools.catalog(user)
        off = self.records.versions.switched_off() if catalog.sources else {}
        known = self._specs(catalog)
        if frozenset(off) not in known:
            known.clear()
            known[frozenset(off)] = [bundle.spec for bundle in switched_on(self.tools, catalog, off)]
        return known[frozenset(off)]

    def has(self, name: str, user: str) -> bool:
        return name in self.tools.catalog(user).sources

    def has_effects(self, name: str, user: str) -> bool:
        return effects.has_effects(self.tools, self.tools.catalog(user).bundle(name))

    async def call(self, caller: Caller, name: str, arguments: dict[str, Json]) -> str:
        bundle = self.tools.catalog(caller.user).bundle(name)
        return await run_tool(self.tools, caller, bundle, bundle.signature.check(arguments))

    @meta_tool("changes", "allow_tool_creation")
    async def create_tool(
        self,
        caller: Caller,
        python_code: Annotated[str, says("A whole module: imports, then the function.")],
        call_with: CallWith = None,
        tool_name: Annotated[str, says("Default: the function's name.")] = "",
        tool_description: Annotated[str, says("Default: the docstring.")] = "",
        parameters: Annotated[
            dict[str, Json] | None, says("A JSON Schema. Needed only for `def run(**kwargs)`.")
        ] = None,
        supersedes: Supersedes = (),
    ) -> str:
        """Write yourself a Python tool and keep it. Use this whenever code is more reliable than thinking, and no
        tool of yours fits. Write one general function, with type hints and a docstring, that takes the task's
        values as arguments and returns its result. Doctests in the docstring must pass. It runs in a sandbox, with
        the standard library, and with your other tools as `from tools.NAME import NAME`. To use hosts, folders,
        commands or packages, it starts with a header that lists them, which the owner may have to approve:
        # /// script
        # dependencies = ["pandas"]
        # [tool.selfmod]
        # hosts = ["example.com"]
        # read = ["/a/folder"]
        # write = ["/b/folder"]
        # commands = ["git"]
        # ///
        """
        source = unfenced(python_code)
        name = self._usable(tool_name or implied_name(source))
        source = with_declaration(name, source, {"description": tool_description, "parameters": parameters})
        if not caller.committed() and self.tools.catalog(caller.user).made.get(name, source) != source:
            raise Refusal(f"the name {name} is taken. Use update_tool to change it, or choose another name.")
        summary = read_tool(name, source).spec.description.partition("\n")[0]
        reason = f"Create {name}: {clip(summary, 200)}" if summary else f"Create {name}"
        return await self._store(caller, name, source, reason, call_with, supersedes)

    @meta_tool("changes", "allow_tool_creation")
    async def update_tool(
        self,
        caller: Caller,
        tool_name: str,
        python_code: Annotated[str, says("The whole new module.")],
        reason: Reason,
        call_with: CallWith = None,
        supersedes: Supersedes = (),
    ) -> str:
        """Replace the code of a tool that you made. It must still pass its old doctests and its recorded calls."""
        source = as_update_of(self._made(caller, tool_name), unfenced(python_code))
        return await self._store(caller, tool_name, source, reason, call_with, supersedes)

    @meta_tool("changes", "allow_tool_creation")
    async def remove_tool(self, caller: Caller, tool_name: str) -> str:
        """Remove a tool that you made."""
        if (generation := caller.committed()) is None:
            path = self.tools.path_for(self._made(caller, tool_name).name, caller.user)
            generation = await caller.submit({path: None}, f"Remove {tool_name}")
        return f"{tool_name} is removed (generation {generation.generation})."

    async def _store(
        self,
        caller: Caller,
        name: str,
        source: str,
        reason: str,
        call_with: CallWith,
        supersedes: Sequence[str],
    ) -> str:
        catalog, generation = self.tools.catalog(caller.user), caller.committed()
        if not generation and catalog.made.get(name) == source:
            await review(self.tools, catalog.bundle(name))
        elif not generation:
            generation = await caller.submit(
                {self.tools.path_for(name, caller.user): source}, reason, supersedes
            )
        ready = f"{name} is ready ({f'generation {generation.generation}' if generation else 'unchanged'})"
        if call_with is None:
            return f"{ready}."
        try:
            return ready + RETURNED + await caller.toolbox.invoke(caller, name, call_with)
        except (Failure, Refusal) as error:
            raise Failure(f"{ready}{CALL_FAILED}{error}") from None

    def _usable(self, name: str) -> str:
        self.tools.owned.require_free(name)
        self.tools.owned.require_not_the_owners(name)
        return name

    def _made(self, caller: Caller, name: str) -> ToolFile:
        made = self.tools.catalog(caller.user).made
        if self._usable(name) not in made:
            raise Refusal(f"you have no tool named {name}.{did_you_mean(name, made)}")
        return read_tool(name, made[name])


def _place(path: str) -> tuple[str | None, str]:
    place = tool_at(path)
    assert place is not None
    return place
