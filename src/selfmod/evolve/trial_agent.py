"""A throwaway copy of an agent, at any tree, in a home of its own and cut off from the outside world."""

import secrets
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from selfmod.authority.trial_isolation import TrialIsolation
from selfmod.core.config import BudgetConfig, ExecutionMode, ProcessConfig
from selfmod.core.model import Model
from selfmod.runtime.process import AgentProcess
from selfmod.sandbox import Sandbox
from selfmod.services import Services
from selfmod.store import Store

_NEVER = 10**15


def trial_config(config: ProcessConfig, models: list[Model], is_open: bool) -> ProcessConfig:
    """The owner's limits on a run hold. Those on a day give way to the budget of the evaluation."""
    budget = config.budget if config.budget.enabled else BudgetConfig()
    days = {name: _NEVER for name in BudgetConfig.model_fields if name.endswith("_per_day")}
    off = ("allow_mcp_connect", "allow_trigger_management", "allow_process_spawn", "allow_memory_management")
    limits = {**dict.fromkeys(off, False), "max_sparks": 0, "sandbox_custom_tools": True}
    changes = {
        "model": models[0],
        "models": tuple(models[1:]),
        "execution_mode": ExecutionMode.OPEN if is_open else ExecutionMode.STRICT,
        "open_mode": config.open_mode.model_copy(update=limits | {"share_self_prompts": True}),
        "approval": "never",
        "servers": {},
        "triggers": (),
        "mission": config.mission
        and config.mission.model_copy(update={"eval_every": _NEVER, "max_invocations": 0}),
        "budget": budget.model_copy(update=days | {"on_exceeded": "stop"}),
    }
    return config.model_copy(update=changes)


class TrialAgent(AgentProcess):
    def __init__(
        self,
        original: AgentProcess,
        config: ProcessConfig,
        home: Path,
        files: Mapping[str, str],
        live_reads: bool,
    ) -> None:
        super().__init__(f"trial-{secrets.token_hex(6)}", config, home=home)
        self.manifest = original.manifest
        self.isolation = TrialIsolation(live_reads)
        self._original = original._toolbox.services
        self._toolbox.gate.seed(files, original._toolbox.gate.approved())

    def _services(self, store: Store, sandbox: Sandbox) -> Services:
        """It shares the original's caches."""
        own, original = super()._services(store, sandbox), self._original
        records = replace(own.records, tool_vectors=original.records.tool_vectors)
        return replace(own, isolation=self.isolation, packages=original.packages, records=records)
