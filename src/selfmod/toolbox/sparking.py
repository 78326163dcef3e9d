"""The meta-tool that starts a background sub-agent."""

from selfmod.core.errors import Refusal
from selfmod.toolbox.tool import Caller, meta_tool, text


@meta_tool(
    "Hand a task to a background helper that has your tools and spends your budget. It sees nothing of this "
    "conversation. Do not wait for it: its report arrives as a later message.",
    {"task": text("All that it needs to know.", 100_000)},
    permitted=lambda config: config.is_open and config.open_mode.max_sparks > 0,
)
async def spark(caller: Caller, task: str) -> str:
    if not (caller.ledger and caller.call and task.strip()):
        raise Refusal("a spark needs a task, and a run to report to.")
    return f"Spark {caller.ledger.spark(task, caller.call)} has started."
