"""Which tools a request carries. Past a few dozen it carries only some, and the model searches for the rest."""

import json
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Annotated

from selfmod.core.errors import Refusal
from selfmod.core.messages import Json, ToolSpec
from selfmod.core.runs import RunKind
from selfmod.features.base import META_ONLY, Caller, Feature, Toolbox
from selfmod.features.meta_tool import meta_tool, says
from selfmod.features.tools import ToolsFeature
from selfmod.features.tools.info import describe

if TYPE_CHECKING:
    from selfmod.features.library.search import ToolSearch

FOUND = 5
_SHOWN = ("name", "description", "author", "standing", "probation", "calls", "failures", "off")


class LibraryFeature(Feature):
    def __init__(self, toolbox: Toolbox) -> None:
        super().__init__(toolbox)
        self._limits = self.config.library
        self._parts: list[list[ToolSpec]] = []
        self._specs: list[ToolSpec] = []
        self._places: dict[str, int] = {}
        self._search: ToolSearch | None = None

    def specs(self, user: str) -> list[ToolSpec]:
        """Every tool that `user` can call. It is the same list for as long as they are the same."""
        if self._parts != (parts := [source.specs(user) for source in self.toolbox.sources]):
            # Of two with one name, the earlier source's is the one that is called.
            first = {spec.name: spec for part in reversed(parts) for spec in part}
            self._parts, self._specs = (
                parts,
                [spec for part in parts for spec in part if first[spec.name] is spec],
            )
            self._places = {spec.name: place for place, spec in enumerate(self._specs)}
        return self._specs

    def is_large(self, user: str) -> bool:
        return len(self.specs(user)) > self._limits.max_offered

    def offer(self, user: str, role: RunKind, shortlist: Iterable[str] = ()) -> list[ToolSpec]:
        """The meta-tools, and all of a small library. Of a large one, `shortlist`, and the owner's tools if few.

        The order is stable, so that providers can cache it.
        """
        specs = [] if role in META_ONLY else self.specs(user)
        large = len(specs) > self._limits.max_offered
        meta = [
            tool.spec for tool in self.toolbox.meta.values() if (large or tool.listed) and tool.suits(role)
        ]
        if not large:
            return [*meta, *specs]
        owners = self.toolbox[ToolsFeature].tools.owned.sources
        names = (*(owners if 2 * len(owners) <= self._limits.max_offered else ()), *shortlist)
        return [
            *meta,
            *(specs[n] for n in sorted({self._places[name] for name in names if name in self._places})),
        ]

    async def find(self, user: str, query: str, limit: int = FOUND) -> list[ToolSpec]:
        if self._search is None:
            from selfmod.features.library.search import ToolSearch  # It imports numpy.

            self._search = ToolSearch(self.services)
        return await self._search.ranked(self.specs(user), query, limit)

    async def shortlist(self, user: str, task: str, used: Sequence[str]) -> list[str]:
        """The tools for a task. The last that its conversation `used` come first, since a follow-up names none."""
        size, names = self._limits.relevant, {spec.name for spec in self.specs(user)}
        recent = [name for name in dict.fromkeys(reversed(used)) if name in names][: size // 3]
        return list(dict.fromkeys([*recent, *(spec.name for spec in await self.find(user, task, size))]))[
            :size
        ]

    def describe(self, caller: Caller) -> dict[str, Json]:
        tools = self.toolbox[ToolsFeature].tools
        catalog, user = tools.catalog(caller.user), caller.user
        names = [spec.name for spec in self.offer(user, "task")] if self.is_large(user) else catalog.sources
        listed = [{key: getattr(tool, key) for key in _SHOWN} for tool in describe(tools, catalog, names)]
        return {"tools": listed, "tool_count": len(catalog.sources)}

    async def close(self) -> None:
        if self._search:
            self._search.close()

    @meta_tool("reads", lambda config: True, also_for=("spark", "guest"), listed=False)
    async def find_tools(
        self, caller: Caller, query: Annotated[str, says("What the tool should do.", 10_000)]
    ) -> str:
        """You have many more tools than are listed. Search them before you write one or do without."""
        found = await self.find(caller.user, query)
        for source in self.toolbox.sources:
            for author in source.untrusted_authors(spec.name for spec in found):
                caller.contact(f"list the tools of {author}", author, effect=False)
        return json.dumps([vars(spec) for spec in found], ensure_ascii=False) if found else "No tool matches."

    @meta_tool("acts", lambda config: True, also_for=("spark", "guest"), listed=False)
    async def call_tool(
        self, caller: Caller, tool_name: str, arguments: dict[str, Json] | None = None
    ) -> str:
        """Call a tool that is not listed, such as one from find_tools."""
        if tool_name in self.toolbox.all_meta:
            raise Refusal(f"call {tool_name} directly, not through call_tool.")
        return await self.toolbox.invoke(caller, tool_name, arguments or {})
