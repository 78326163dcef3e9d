"""Finds the tool that a call names, checks its arguments and runs it."""

from selfmod.core.arguments import parse_arguments
from selfmod.core.errors import Refusal
from selfmod.core.messages import Json, ToolCall, ToolResult, ToolSpec
from selfmod.core.names import META_TOOLS
from selfmod.core.text import clip, did_you_mean, well_formed
from selfmod.core.wording import REFUSED
from selfmod.gate import Gate
from selfmod.toolbox.capabilities import list_capabilities
from selfmod.toolbox.made import MadeTools
from selfmod.toolbox.making import create_tool, remove_tool, update_tool
from selfmod.toolbox.tool import Caller, Failure

_META = (create_tool, update_tool, remove_tool, list_capabilities)


class Toolbox:
    def __init__(self, gate: Gate) -> None:
        self.gate = gate
        self.meta = {tool.spec.name: tool for tool in _META if tool.permitted(gate.config)}
        self.made = MadeTools(gate)

    def specs(self) -> list[ToolSpec]:
        """What the model may call now. The order is stable, so that providers can cache it."""
        return [tool.spec for tool in (self.meta | self.made.live()).values()]

    def changes_agent(self, call: ToolCall) -> bool:
        return call.name in self.meta and self.meta[call.name].changes

    async def call(self, caller: Caller, call: ToolCall) -> ToolResult:
        """Whatever the call or the tool gets wrong comes back as a failed result."""
        try:
            text, ok = await self.invoke(caller, call.name, parse_arguments(call.arguments)), True
        except Refusal as refusal:
            text, ok = f"{REFUSED}{refusal}", False
        except Failure as failure:
            text, ok = str(failure), False
        return ToolResult(call.id, call.name, well_formed(text), ok)

    async def invoke(self, caller: Caller, name: str, arguments: dict[str, Json]) -> str:
        tool = self.meta.get(name) or self.made.find(name)
        if tool is None and name in META_TOOLS:
            why = (
                "the owner has not permitted it"
                if self.gate.config.is_open
                else "the agent is in strict mode"
            )
            raise Refusal(f"{name} is not available: {why}.")
        if tool is None:
            nearest = did_you_mean(name, (spec.name for spec in self.specs()))
            raise Refusal(f"there is no tool named {clip(name, 100)!r}.{nearest}")
        return await tool.run(caller, tool.signature.check(arguments))
