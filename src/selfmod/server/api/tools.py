"""An agent's tools."""

from dataclasses import dataclass

from fastapi import APIRouter

from selfmod.core.examples import Example
from selfmod.core.messages import Json
from selfmod.core.names import DEFAULT_USER
from selfmod.core.text import did_you_mean, well_formed
from selfmod.features.tools.info import ToolInfo
from selfmod.features.tools.source import read_tool
from selfmod.server.errors import not_found
from selfmod.server.hub import Process
from selfmod.server.shapes import Body, Cursor, Label, Limit, Page, page

router = APIRouter(prefix="/agents/{agent}/tools", tags=["tools"])


class Call(Body):
    arguments: dict[str, Json] | None = None
    user: Label = DEFAULT_USER


@dataclass(frozen=True)
class Result:
    ok: bool
    text: str


@dataclass(frozen=True)
class Tests:
    examples: tuple[Example, ...]
    owners_checks: list[dict[str, Json]]


@router.get("")
async def list_tools(
    process: Process, query: str = "", cursor: Cursor = 0, limit: Limit = 50
) -> Page[ToolInfo]:
    """With `query`, those whose name holds it."""
    found = page([name for name in process.tool_names() if query.lower() in name.lower()], cursor, limit)
    return Page(process.tools(found.items), found.next)


@router.get("/{tool}")
async def get_tool(process: Process, tool: str) -> ToolInfo:
    if found := process.tools([tool]):
        return found[0]
    raise not_found(f"{process.name} has no tool named {tool}.{did_you_mean(tool, process.tool_names())}")


@router.get("/{tool}/tests")
async def get_tests(process: Process, tool: str) -> Tests:
    """Its doctests, and the owner's checks."""
    source, checks = (await get_tool(process, tool)).source, process.config.checks.get(tool, ())
    return Tests(
        read_tool(tool, source).examples if source else (),
        [check.model_dump(exclude_unset=True) for check in checks],
    )


@router.post("/{tool}/call")
async def call_tool(process: Process, tool: str, body: Call) -> Result:
    """Call a tool or a permitted meta-tool as the model would. A call that fails is a result, with `ok` false."""
    result = await process.call(tool, body.arguments, user=body.user)
    return Result(result.ok, well_formed(result.text))
