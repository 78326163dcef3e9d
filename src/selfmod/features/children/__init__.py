"""Children: lasting agents that an agent spawns, and messages between agents."""

import json
from collections.abc import Sequence
from typing import Annotated, Literal

from selfmod.core.config import ExecutionMode, ProcessConfig
from selfmod.core.config.triggers import ChildConfig, TriggerConfig
from selfmod.core.digest import digest
from selfmod.core.errors import Refusal
from selfmod.core.messages import Json
from selfmod.core.model_phrases import DIVIDER
from selfmod.core.tree import Tree
from selfmod.features.base import Caller
from selfmod.features.meta_tool import meta_tool, says
from selfmod.features.triggers import TriggersFeature, trigger_settings
from selfmod.features.yaml_files import YamlFeature, validated
from selfmod.gate.files import Change


def child_name(parent: str, name: str) -> str:
    return f"{parent if len(parent) < 60 else parent[:50] + digest(parent)[:8]}.{name}"


class ChildrenFeature(YamlFeature[ChildConfig]):
    folders = {"processes": ".yaml"}
    model, flag, cap = ChildConfig, "allow_process_spawn", "max_spawned_processes"
    needed_now = True

    def owner(self, path: str, text: str) -> str | None:
        return self.read(path, text).user

    def require_permitted(self, settings: ChildConfig) -> None:
        limits = self.config.open_mode
        if settings.model and settings.model not in self.services.models():
            raise Refusal(f"the owner allows only these models: {', '.join(self.services.models())}.")
        if len(settings.instructions) > limits.max_instruction_length:
            raise Refusal(f"max_instruction_length is {limits.max_instruction_length:,}.")
        if settings.triggers and not limits.allow_trigger_management:
            raise Refusal("a child's triggers need allow_trigger_management.")
        for trigger in settings.triggers:
            self.toolbox[TriggersFeature].require_permitted(trigger)
            if trigger.user != settings.user:
                raise Refusal("a child's triggers belong to the user that it was spawned for.")

    def require_usable(self, settings: ChildConfig, tree: Tree) -> None:
        for trigger in settings.triggers:
            self.toolbox[TriggersFeature].require_folder(trigger)

    def enforce(self, change: Change) -> None:
        super().enforce(change)
        had, has = (
            len(self.toolbox[TriggersFeature].stored(tree))
            + sum(len(each.triggers) for each in self.all(tree).values())
            for tree in (change.before, change.after)
        )
        if has > max(had, most := self.config.open_mode.max_dynamic_triggers):
            raise Refusal(f"max_dynamic_triggers is {most}, counting your children's.")

    @meta_tool("changes", "allow_process_spawn")
    async def spawn_process(
        self,
        caller: Caller,
        process_name: str,
        instructions: str,
        model: Annotated[str, says("Default: yours.")] = "",
        triggers: Annotated[Sequence[dict[str, Json]], says("Each with add_trigger's keys.")] = (),
        execution_mode: Literal["strict", "open"] | None = None,
    ) -> str:
        """Start a lasting agent of your own, with your permissions at most, on your budget. Reach it with
        send_message.
        """
        if process_name == "parent":
            raise Refusal("parent is how a child addresses you. Choose another name.")
        given = {
            "instructions": instructions,
            "model": model,
            "execution_mode": execution_mode,
            "user": caller.user,
        }
        settings = {key: value for key, value in given.items() if value}
        child = validated(
            ChildConfig, settings | {"triggers": [trigger_settings(t, caller.user) for t in triggers]}
        )
        await self.put(caller, process_name, child, f"Spawn the process {process_name}")
        return f"{process_name} is spawned."

    @meta_tool("reads", "allow_process_spawn")
    async def list_processes(self, caller: Caller) -> str:
        """List the processes that you have spawned."""
        children = self.in_force().items()
        shown = [
            {"name": name, **child.model_dump(include={"instructions", "model", "execution_mode"})}
            for name, child in children
            if child.user == caller.user
        ]
        return json.dumps(shown, ensure_ascii=False)

    @meta_tool("acts", lambda config: config.open_mode.allow_messages, needs_run=True)
    async def send_message(
        self, caller: Caller, to: Annotated[str, says("", 200)], text: Annotated[str, says("", 100_000)]
    ) -> str:
        """Send a message to another agent, to `parent`, or to a topic. Any answer comes later, as a message."""
        if not (caller.current and caller.call and text.strip()):
            raise Refusal("a message needs text.")
        return f"Sent to {', '.join(caller.current.send(to, text, caller.call))}."

    def configs(self) -> dict[str, tuple[str, ProcessConfig]]:
        """Each child's configuration, by its full name, with the user that it was spawned for."""
        return {
            child_name(self.records.name, name): (child.user, self._config(child))
            for name, child in self.in_force().items()
        }

    def _config(self, child: ChildConfig) -> ProcessConfig:
        """It is its parent's, with nothing added."""
        parent, models = self.config, self.services.models()
        is_open = parent.is_open and child.execution_mode == "open"
        return parent.model_copy(
            update={
                "model": models[child.model or next(iter(models))],
                "instructions": DIVIDER.join(filter(None, [parent.instructions.strip(), child.instructions])),
                "execution_mode": ExecutionMode.OPEN if is_open else ExecutionMode.STRICT,
                "open_mode": parent.open_mode.model_copy(
                    update={"allow_process_spawn": False, "allow_trigger_management": False}
                ),
                "triggers": tuple(self._pinned(trigger) for trigger in child.triggers),
                "mission": None,
            }
        )

    def _pinned(self, trigger: TriggerConfig) -> TriggerConfig:
        """The child takes these for the owner's, so a folder is fixed as the one that was checked."""
        return (
            trigger.model_copy(
                update={"watch_path": str(self.toolbox[TriggersFeature].watched_folder(trigger))}
            )
            if trigger.watch_path
            else trigger
        )
