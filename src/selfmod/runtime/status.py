"""An agent's state, in figures."""

from selfmod.core.messages import Json
from selfmod.core.surroundings import ChildConfig, TriggerConfig
from selfmod.core.toolfile import tool_sources
from selfmod.gate import Kit
from selfmod.gate.programs import live_program
from selfmod.gate.wires import in_force
from selfmod.store.waits import SUSPENDED
from selfmod.toolbox.mission import mission_state


def status_of(kit: Kit, preferred: str | None) -> dict[str, Json]:
    records, config = kit.records, kit.config
    tree, queued, (ever, unfinished) = records.history.tree(), records.runs.queued(), records.runs.counts()
    return {
        "model": next(iter(kit.models(preferred))),
        "execution_mode": config.execution_mode.value,
        "generation": tree.generation,
        "program": "edited" if live_program(kit) else "shipped",
        "rebuild_count": records.history.rebuilds(),
        "custom_tool_count": len(tool_sources(tree.files)),
        "dynamic_trigger_count": len(in_force(kit, TriggerConfig)),
        "spawned_process_count": len(in_force(kit, ChildConfig)),
        "mission": mission.state if (mission := mission_state(kit)) else None,
        "suspended": bool(records.marks.get(SUSPENDED)),
        "invocation_count": ever - queued,
        "queue_size": queued,
        "unfinished_count": unfinished,
        "pending_count": len(records.approvals.pending()),
        "today": kit.budget.report()["day"],
        "cost_unknown": kit.budget.has_unpriced_tokens(),
    }
