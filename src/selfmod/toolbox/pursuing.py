"""The meta-tool with which an agent keeps an objective going."""

from selfmod.core.errors import Refusal
from selfmod.toolbox.tool import Caller, meta_tool, text


@meta_tool(
    "Note what comes next in your objective. Call it before you end a turn with work left, and you get another turn.",
    {"next": text("The next piece of work, or empty if none is left.", 2000)},
    permitted=lambda config: True,
    only_for="objective",
)
async def checkpoint(caller: Caller, next: str) -> str:
    if caller.ledger is None:
        raise Refusal("there is no objective.")
    caller.ledger.set_checkpoint(next.strip())
    return (
        "Noted. You get another turn after this one."
        if next.strip()
        else "Noted. The objective ends with this turn."
    )
