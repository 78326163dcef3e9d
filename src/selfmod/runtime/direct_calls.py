"""Calls a tool outside any run, for the owner or for an MCP client."""

import json
from collections.abc import Mapping

from selfmod.core.errors import Stop, Waiting
from selfmod.core.messages import Json, ToolCall, ToolResult
from selfmod.core.names import require_label
from selfmod.core.runs import Run
from selfmod.toolbox import Caller, Toolbox


async def call_directly(
    toolbox: Toolbox, tool: str, arguments: Mapping[str, Json], user: str, confirmed: bool
) -> ToolResult:
    """A call that the owner has not `confirmed` is a client's, and counts toward the day's budget."""
    kit, user = toolbox.kit, require_label("a user", user)
    await toolbox.remote.refresh()
    caller = Caller(toolbox, user, kit.records.history.head(), confirmed=confirmed)
    try:
        if not confirmed:
            kit.budget.charge(Run("", user, "", tool, kit.clock.now()), "tool_calls")
        return await toolbox.call(caller, ToolCall("call", tool, json.dumps(dict(arguments))))
    except (Stop, Waiting) as halt:
        return ToolResult("call", tool, str(halt), ok=False)
