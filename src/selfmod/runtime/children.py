"""The configuration of a spawned process. It is its parent's, with nothing added."""

from selfmod.core.cases import digest
from selfmod.core.config import ExecutionMode, ProcessConfig
from selfmod.core.surroundings import ChildConfig, TriggerConfig
from selfmod.core.wording import DIVIDER
from selfmod.gate import Kit
from selfmod.gate.wires import in_force, watched_folder


def child_name(parent: str, name: str) -> str:
    return f"{parent if len(parent) < 60 else parent[:50] + digest(parent)[:8]}.{name}"


def children_of(kit: Kit) -> dict[str, tuple[str, ProcessConfig]]:
    """By their full names, each with the user that it was spawned for."""
    return {
        child_name(kit.records.name, name): (child.user, _config(kit, child))
        for name, child in in_force(kit, ChildConfig).items()
    }


def _config(kit: Kit, child: ChildConfig) -> ProcessConfig:
    parent, models = kit.config, kit.models()
    is_open = parent.is_open and child.execution_mode == "open"
    return parent.model_copy(
        update={
            "model": models[child.model or next(iter(models))],
            "instructions": DIVIDER.join(filter(None, [parent.instructions.strip(), child.instructions])),
            "execution_mode": ExecutionMode.OPEN if is_open else ExecutionMode.STRICT,
            "open_mode": parent.open_mode.model_copy(
                update={"allow_process_spawn": False, "allow_trigger_management": False}
            ),
            "triggers": tuple(_pinned(kit, trigger) for trigger in child.triggers),
            "mission": None,
        }
    )


def _pinned(kit: Kit, trigger: TriggerConfig) -> TriggerConfig:
    """The child takes these for the owner's, so a folder is fixed as the one that was checked."""
    return (
        trigger.model_copy(update={"watch_path": str(watched_folder(kit, trigger))})
        if trigger.watch_path
        else trigger
    )
