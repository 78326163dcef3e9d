"""An agent's tools as a whole. Past a few dozen, a request carries only some, and the model looks for the rest."""

import json
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from selfmod.core.errors import Refusal
from selfmod.core.messages import Json, ToolSpec
from selfmod.core.names import META_TOOLS
from selfmod.gate.kit import Kit
from selfmod.toolbox.remote import Remote
from selfmod.toolbox.standing import switched_on
from selfmod.toolbox.tool import Caller, meta_tool, text

if TYPE_CHECKING:
    from selfmod.toolbox.finder import Finder

FOUND = 5


class Library:
    def __init__(self, kit: Kit, remote: Remote) -> None:
        self._kit, self._remote = kit, remote
        self._limits = kit.config.library
        self._made_from: object = None
        self._specs: list[ToolSpec] = []
        self.places: dict[str, int] = {}
        self._finder: Finder | None = None

    def specs(self) -> list[ToolSpec]:
        """Every tool that is switched on. It is the same list for as long as they are the same."""
        catalog, remote = self._kit.catalog(), self._remote.specs()
        off = self._kit.records.versions.switched_off() if catalog.sources else {}
        if self._made_from != (made_from := (catalog, off, remote)):
            self._made_from = made_from
            self._specs = [bundle.spec for bundle in switched_on(self._kit, catalog, off)] + remote
            self.places = {spec.name: place for place, spec in enumerate(self._specs)}
        return self._specs

    def is_large(self) -> bool:
        return len(self.specs()) > self._limits.max_offered

    def offer(self, shortlist: Iterable[str]) -> list[ToolSpec]:
        """All of a small library. Of a large one, `shortlist`, and the owner's tools if those are few."""
        if len(specs := self.specs()) <= self._limits.max_offered:
            return specs
        owners = (
            self._kit.owned.sources if 2 * len(self._kit.owned.sources) <= self._limits.max_offered else ()
        )
        return [specs[n] for n in sorted({self.places[k] for k in (*owners, *shortlist) if k in self.places})]

    async def find(self, query: str, limit: int = FOUND) -> list[ToolSpec]:
        if self._finder is None:
            from selfmod.toolbox.finder import Finder  # It imports numpy.

            self._finder = Finder(self._kit)
        return await self._finder.ranked(self.specs(), query, limit)

    async def shortlist(self, task: str, used: Sequence[str]) -> list[str]:
        """The tools for a task. The last that its conversation `used` come first, since a follow-up names none."""
        size = self._limits.relevant
        recent = [name for name in dict.fromkeys(reversed(used)) if name in self.places][: size // 3]
        return list(dict.fromkeys([*recent, *(spec.name for spec in await self.find(task, size))]))[:size]

    def close(self) -> None:
        if self._finder:
            self._finder.close()


@meta_tool(
    "You have many more tools than are listed. Search them before you write one or do without.",
    {"query": text("What the tool should do.", 10_000)},
    permitted=lambda config: True,
    also_for=("spark", "guest"),
)
async def find_tools(caller: Caller, query: str) -> str:
    found = await caller.toolbox.library.find(query)
    for server in caller.toolbox.remote.untrusted_servers(spec.name for spec in found):
        caller.contact(f"list the tools of {server}", f"server {server}", effect=False)
    return json.dumps([vars(spec) for spec in found], ensure_ascii=False) if found else "No tool matches."


@meta_tool(
    "Call a tool that is not listed, such as one from find_tools.",
    {"tool_name": text()},
    {"arguments": {"type": "object"}},
    permitted=lambda config: True,
    also_for=("spark", "guest"),
)
async def call_tool(caller: Caller, tool_name: str, arguments: dict[str, Json] | None = None) -> str:
    if tool_name in META_TOOLS:  # Those that change the agent must run alone, which their name sees to.
        raise Refusal(f"call {tool_name} directly, not through call_tool.")
    return await caller.toolbox.invoke(caller, tool_name, arguments or {})
