"""Finds the tool that a call names, checks its arguments and runs it."""

from collections.abc import Iterable

from selfmod.core.arguments import parse_arguments
from selfmod.core.config import ExecutionMode
from selfmod.core.errors import Refusal
from selfmod.core.messages import Json, ToolCall, ToolResult, ToolSpec
from selfmod.core.names import META_TOOLS
from selfmod.core.runs import RunKind
from selfmod.core.text import clip, did_you_mean, well_formed
from selfmod.core.wording import REFUSED
from selfmod.gate import Gate
from selfmod.toolbox import wiring
from selfmod.toolbox.capabilities import check_budget, get_secret, list_capabilities
from selfmod.toolbox.editing import edit_source, read_source
from selfmod.toolbox.library import Library, call_tool, find_tools
from selfmod.toolbox.making import create_tool, remove_tool, update_tool
from selfmod.toolbox.prompting import modify_instructions, self_prompt
from selfmod.toolbox.pursuing import checkpoint
from selfmod.toolbox.recollection import Recollection
from selfmod.toolbox.remembering import forget_memory, search_memory, store_memory
from selfmod.toolbox.remote import Remote
from selfmod.toolbox.running import run_tool
from selfmod.toolbox.sparking import spark
from selfmod.toolbox.tool import Caller, Failure

_META = (
    create_tool,
    update_tool,
    remove_tool,
    list_capabilities,
    get_secret,
    check_budget,
    self_prompt,
    modify_instructions,
    store_memory,
    search_memory,
    forget_memory,
    spark,
    read_source,
    edit_source,
    checkpoint,
    wiring.add_trigger,
    wiring.remove_trigger,
    wiring.connect_mcp_server,
    wiring.spawn_process,
    wiring.list_processes,
    wiring.send_message,
    wiring.check_mission,
)
CHANGING_TOOLS = frozenset(tool.spec.name for tool in _META if tool.changes)
# These always work, and are offered only with a large library.
_SEARCHING = {tool.spec.name: tool for tool in (find_tools, call_tool)}
# These get no tool but the meta-tools that suit them.
_WITHOUT_LIBRARY: tuple[RunKind, ...] = ("reflection", "completion")


class Toolbox:
    def __init__(self, gate: Gate, has_company: bool = False) -> None:
        self.gate = gate
        self.kit = gate.kit
        self.meta = {tool.spec.name: tool for tool in _META if tool.permitted(self.kit.config)}
        if not has_company:
            self.meta.pop("send_message", None)
        self.remote = Remote(self.kit)
        self.library = Library(self.kit, self.remote)
        # A program that is imported in strict mode must still be fit for open mode.
        opened = self.kit.config.model_copy(update={"execution_mode": ExecutionMode.OPEN})
        self.kit.meta_tools = [tool.spec for tool in _META if tool.permitted(opened) and tool.suits("task")]
        self.recollection = Recollection(self.kit)

    def offers(self, name: str, role: RunKind) -> bool:
        return name in self.meta and self.meta[name].suits(role)

    def specs(self, role: RunKind, shortlist: Iterable[str] = ()) -> list[ToolSpec]:
        """What the model is offered now. The order is stable, so that providers can cache it."""
        meta = [tool.spec for tool in self.meta.values() if tool.suits(role)]
        if role in _WITHOUT_LIBRARY:
            return meta
        searching = [tool.spec for tool in _SEARCHING.values()] if self.library.is_large() else []
        return meta + searching + self.library.offer(shortlist)

    async def call(self, caller: Caller, call: ToolCall) -> ToolResult:
        """Whatever the call or the tool gets wrong comes back as a failed result. Raises `Waiting` or `Stop`."""
        secrets = self.kit.secrets
        try:
            text, ok = (
                await self.invoke(caller, call.name, secrets.redact_json(parse_arguments(call.arguments))),
                True,
            )
        except Refusal as refusal:
            text, ok = f"{REFUSED}{refusal}", False
        except Failure as failure:
            text, ok = str(failure), False
        return ToolResult(call.id, call.name, secrets.redact(well_formed(text)), ok)

    async def invoke(self, caller: Caller, name: str, arguments: dict[str, Json]) -> str:
        """A tool that no longer loads is tried too: a call is how it shows that it works again."""
        tool = self.meta.get(name) or _SEARCHING.get(name)
        if not tool.suits(caller.role) if tool else caller.role in _WITHOUT_LIBRARY:
            raise Refusal(f"{clip(name, 100)} is not available to a {caller.role}.")
        if tool:
            return await tool.run(caller, tool.signature.check(arguments))
        catalog = self.kit.catalog()
        if name in catalog.sources:
            bundle = catalog.bundle(name)
            return await run_tool(caller, bundle, bundle.signature.check(arguments))
        if name in self.remote.tools():
            return await self.remote.call(caller, name, arguments)
        if name in META_TOOLS:
            why = (
                "the owner has not permitted it" if self.kit.config.is_open else "the agent is in strict mode"
            )
            raise Refusal(f"{name} is not available: {why}.")
        nearest = did_you_mean(
            name, (spec.name for spec in (*self.specs(caller.role), *self.library.specs()))
        )
        raise Refusal(f"there is no tool named {clip(name, 100)!r}.{nearest}")
