"""An agent's state, in figures."""

from selfmod.core.config import ProcessConfig
from selfmod.core.messages import Json
from selfmod.core.toolfile import tool_sources
from selfmod.models import DEFAULT_MODEL
from selfmod.store import Records
from selfmod.store.runs import UNFINISHED


def status_of(records: Records, config: ProcessConfig) -> dict[str, Json]:
    tree, runs = records.history.tree(), records.runs.count_by_status()
    model = config.model or DEFAULT_MODEL
    return {
        "model": model if isinstance(model, str) else model.name,
        "execution_mode": config.execution_mode.value,
        "generation": tree.generation,
        "rebuild_count": records.history.rebuilds(),
        "custom_tool_count": len(tool_sources(tree.files)),
        "invocation_count": sum(runs.values()) - runs.get("queued", 0),
        "queue_size": runs.get("queued", 0),
        "unfinished_count": sum(runs.get(status, 0) for status in UNFINISHED),
    }
