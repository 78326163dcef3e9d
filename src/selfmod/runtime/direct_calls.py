"""Calls a tool outside any run, for the owner or for an MCP client."""

import json
from collections.abc import Mapping

from selfmod.core.errors import Waiting
from selfmod.core.messages import Json, ToolCall, ToolResult
from selfmod.core.names import require_label
from selfmod.toolbox import Caller, Toolbox


async def call_directly(
    toolbox: Toolbox, tool: str, arguments: Mapping[str, Json], user: str, confirmed: bool
) -> ToolResult:
    await toolbox.remote.refresh()
    caller = Caller(
        toolbox, require_label("a user", user), toolbox.kit.records.history.head(), confirmed=confirmed
    )
    try:
        return await toolbox.call(caller, ToolCall("call", tool, json.dumps(dict(arguments))))
    except Waiting as waiting:
        return ToolResult("call", tool, str(waiting), ok=False)
