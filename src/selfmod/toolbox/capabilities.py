"""The meta-tools with which an agent looks at itself and at what it is allowed."""

import json

from selfmod.core.errors import Refusal
from selfmod.core.surroundings import TriggerConfig
from selfmod.core.text import clip
from selfmod.gate.wires import in_force
from selfmod.toolbox.standing import describe
from selfmod.toolbox.tool import Caller, meta_tool, text


@meta_tool(
    "List your tools, your grants, and the limits on changing yourself.",
    permitted=lambda config: config.is_open,
    also_for=("spark", "guest"),
)
async def list_capabilities(caller: Caller) -> str:
    kit, library = caller.kit, caller.toolbox.library
    limits, history = kit.config.open_mode, kit.records.history
    shown = ("name", "description", "author", "standing", "probation", "calls", "failures", "off")
    triggers = {each.key: each for each in kit.config.triggers}
    triggers |= {key: each for key, each in in_force(kit, TriggerConfig).items() if each.user == caller.user}
    listed = {spec.name for spec in library.offer(())} if library.is_large() else None
    snapshot = {
        "name": kit.records.name,
        "generation": history.head(),
        "instructions": kit.instructions(),
        "entries": [entry.label for entry in kit.entries.owners + kit.entries.in_force(caller.user)],
        "tools": [{key: getattr(tool, key) for key in shown} for tool in describe(kit, listed)],
        "tool_count": len(kit.catalog().sources),
        "meta_tools": [name for name in caller.toolbox.meta if caller.toolbox.offers(name, caller.role)],
        "grants": vars(kit.granted()),
        "secrets": list(kit.config.secrets),
        "triggers": {
            key: each.model_dump(mode="json", exclude_unset=True, exclude={"hmac_secret", "user"})
            for key, each in triggers.items()
        },
        "servers": caller.toolbox.remote.errors(),
        "max_custom_tools": limits.max_custom_tools,
        "rebuilds": history.rebuilds(),
        "max_rebuilds": limits.max_rebuilds,
    }
    return json.dumps(snapshot, ensure_ascii=False)


@meta_tool(
    "Get the handle of a secret. Put the handle where the value would go in an HTTP request, and it is filled in.",
    {"name": text()},
    permitted=lambda config: config.is_open and bool(config.secrets),
    also_for=("spark", "guest"),
)
async def get_secret(caller: Caller, name: str) -> str:
    secrets = caller.kit.secrets
    if name not in caller.kit.config.secrets:
        raise Refusal(
            f"there is no secret named {clip(name, 100)!r}. There are: {', '.join(caller.kit.config.secrets)}."
        )
    return secrets.handle(name)


@meta_tool(
    "See what this run and this day have used of their budgets.",
    permitted=lambda config: config.is_open and "budget" in config.model_fields_set,
    also_for=("spark", "guest"),
)
async def check_budget(caller: Caller) -> str:
    return json.dumps(caller.kit.budget.report(caller.ledger.run if caller.ledger else None))
