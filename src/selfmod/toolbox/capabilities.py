"""The meta-tool with which an agent looks at itself."""

import json

from selfmod.toolbox.tool import Caller, meta_tool


@meta_tool("List your tools, and the limits on changing yourself.", permitted=lambda config: config.is_open)
async def list_capabilities(caller: Caller) -> str:
    toolbox = caller.toolbox
    config, records = toolbox.gate.config, toolbox.gate.records
    limits = config.open_mode
    made = [
        {"name": tool.name, "description": tool.description}
        | ({"switched_off": tool.off} if tool.off else {})
        for tool in toolbox.made.describe()
    ]
    snapshot = {
        "name": records.name,
        "generation": records.history.head(),
        "instructions": config.instructions,
        "tools": made,
        "meta_tools": list(toolbox.meta),
        "max_custom_tools": limits.max_custom_tools,
        "rebuilds": records.history.rebuilds(),
        "max_rebuilds": limits.max_rebuilds,
    }
    return json.dumps(snapshot, ensure_ascii=False)
