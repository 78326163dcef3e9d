"""An agent's state, in figures."""

from typing import Literal, TypeAlias, cast

from typing_extensions import TypedDict

from selfmod.features.base import Toolbox
from selfmod.features.children import ChildrenFeature
from selfmod.features.mission import MissionFeature
from selfmod.features.program import ProgramFeature
from selfmod.features.tools import ToolsFeature
from selfmod.features.triggers import TriggersFeature
from selfmod.store.waits import SUSPENDED

State: TypeAlias = Literal["created", "running", "suspended", "stopped"]


class Spent(TypedDict):
    used: float
    limit: float


class AgentStatus(TypedDict):
    """`state` is that of this process. `today` has each counter of the day's budget."""

    name: str
    parent: str | None
    state: State
    suspended: bool
    model: str
    execution_mode: Literal["strict", "open"]
    generation: int
    program: Literal["edited", "shipped"]
    rebuild_count: int
    custom_tool_count: int
    dynamic_trigger_count: int
    spawned_process_count: int
    mission: str | None
    invocation_count: int
    queue_size: int
    unfinished_count: int
    pending_count: int
    today: dict[str, Spent]
    cost_unknown: bool


def status_of(toolbox: Toolbox, state: State, preferred_model: str | None) -> AgentStatus:
    services, records = toolbox.services, toolbox.services.records
    queued, (ever, unfinished) = records.runs.queued(), records.runs.counts()
    return AgentStatus(
        name=records.name,
        parent=services.parent,
        state=state,
        suspended=bool(records.stored_values.get(SUSPENDED)),
        model=next(iter(services.models(preferred_model))),
        execution_mode="open" if services.config.is_open else "strict",
        generation=records.history.head(),
        program="edited" if toolbox[ProgramFeature].edited() else "shipped",
        rebuild_count=records.history.rebuilds(),
        custom_tool_count=len(toolbox[ToolsFeature].stored()),
        dynamic_trigger_count=len(toolbox[TriggersFeature].in_force()),
        spawned_process_count=len(toolbox[ChildrenFeature].in_force()),
        mission=mission.state if (mission := toolbox[MissionFeature].state()) else None,
        invocation_count=ever - queued,
        queue_size=queued,
        unfinished_count=unfinished,
        pending_count=len(records.approvals.pending()),
        today=cast(dict[str, Spent], services.budget.report()["day"]),
        cost_unknown=services.budget.has_unpriced_tokens(),
    )
