"""Routes for tools: listing, calling and sharing them."""

from dataclasses import dataclass

from fastapi import APIRouter

from selfmod import ToolInfo
from selfmod.core.errors import ConfigError, NotFound
from selfmod.core.examples import Example
from selfmod.core.messages import Json
from selfmod.core.names import DEFAULT_USER, file_name, require_user
from selfmod.core.text import did_you_mean, well_formed
from selfmod.core.tree import Generation
from selfmod.server.schemas import Body, Cursor, Label, Limit, Page, page
from selfmod.server.state import Process

router = APIRouter(prefix="/agents/{agent}/tools", tags=["tools"])


class Call(Body):
    arguments: dict[str, Json] | None = None
    user: Label = DEFAULT_USER


class Sharing(Body):
    """`user` is needed only if several have a tool of that name. `source` is the text that you read."""

    user: Label | None = None
    source: str | None = None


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
    process: Process, query: str = "", user: Label | None = None, cursor: Cursor = 0, limit: Limit = 50
) -> Page[ToolInfo]:
    """Those that `user` can call, or else every user's. With `query`, those whose name holds it."""
    folders = ("", _folder(user))
    keys = [
        (folder, name)
        for folder, _, name in (key.rpartition("/") for key in process.tool_names())
        if query.lower() in name.lower() and (user is None or folder in folders)
    ]
    found = page(keys, cursor, limit)  # Before they are described, which is slow in a large library.
    tools = process.tools({name for _, name in found.items}, user=user)
    return Page([tool for tool in tools if (_folder(tool.user), tool.name) in found.items], found.next)


@router.get("/{tool}")
async def get_tool(process: Process, tool: str, user: Label | None = None) -> ToolInfo:
    """The one that `user` can call. With no user, the shared one, or else the only one of that name."""
    found = process.tools([tool], user=user)
    if not found:
        raise NotFound(f"{process.name} has no tool named {tool}.{did_you_mean(tool, process.tool_names())}")
    if user is None and found[0].user and found[0].user != found[-1].user:
        raise ConfigError(f"Several users have a tool named {tool}. Name one with `user`.")
    return found[0]


@router.get("/{tool}/tests")
async def get_tests(process: Process, tool: str, user: Label | None = None) -> Tests:
    """Its doctests, and the owner's checks."""
    examples = process.tool_examples(await get_tool(process, tool, user))
    checks = process.config.checks.get(tool, ())
    return Tests(examples, [check.model_dump(exclude_unset=True) for check in checks])


@router.post("/{tool}/call")
async def call_tool(process: Process, tool: str, body: Call) -> Result:
    """Call a tool or a permitted meta-tool as the model would. A call that fails is a result, with `ok` false."""
    result = await process.call(tool, body.arguments, user=body.user)
    return Result(result.ok, well_formed(result.text))


@router.post("/{tool}/share")
async def share_tool(process: Process, tool: str, body: Sharing | None = None) -> Generation:
    """Make one user's tool everyone's."""
    body = body or Sharing()
    return await process.share_tool(tool, body.user, source=body.source)


def _folder(user: str | None) -> str:
    """What comes before the slash in `tool_names`."""
    return file_name(require_user(user)) if user else ""
