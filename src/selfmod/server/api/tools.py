"""An agent's tools."""

from dataclasses import dataclass

from fastapi import APIRouter

from selfmod.core.messages import Json
from selfmod.core.names import DEFAULT_USER
from selfmod.core.text import did_you_mean, well_formed
from selfmod.server.errors import not_found
from selfmod.server.hub import Process
from selfmod.server.shapes import Body, Cursor, Label, Limit, Page, page
from selfmod.toolbox.standing import ToolInfo

router = APIRouter(prefix="/agents/{agent}/tools", tags=["tools"])


class Call(Body):
    arguments: dict[str, Json] | None = None
    user: Label = DEFAULT_USER


@dataclass(frozen=True)
class Result:
    ok: bool
    text: str


@router.get("")
async def list_tools(process: Process, cursor: Cursor = 0, limit: Limit = 50) -> Page[ToolInfo]:
    return page(process.tools(), cursor, limit)


@router.get("/{tool}")
async def get_tool(process: Process, tool: str) -> ToolInfo:
    tools = process.tools()
    if found := next((each for each in tools if each.name == tool), None):
        return found
    raise not_found(f"{process.name} has no tool named {tool}.{did_you_mean(tool, (t.name for t in tools))}")


@router.post("/{tool}/call")
async def call_tool(process: Process, tool: str, body: Call) -> Result:
    """Call a tool or a permitted meta-tool as the model would. A call that fails is a result, with `ok` false."""
    result = await process.call(tool, body.arguments, user=body.user)
    return Result(result.ok, well_formed(result.text))
