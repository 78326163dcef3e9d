"""A runtime for AI agents that change themselves, with each change tested, sandboxed, versioned and reversible."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from selfmod import events as events
    from selfmod.core.approvals import Approval as Approval
    from selfmod.core.config import BudgetConfig as BudgetConfig
    from selfmod.core.config import ExecutionMode as ExecutionMode
    from selfmod.core.config import GrantsConfig as GrantsConfig
    from selfmod.core.config import LibraryConfig as LibraryConfig
    from selfmod.core.config import MemoryConfig as MemoryConfig
    from selfmod.core.config import OpenModeConfig as OpenModeConfig
    from selfmod.core.config import ProcessConfig as ProcessConfig
    from selfmod.core.config import ReflectionConfig as ReflectionConfig
    from selfmod.core.config import SandboxConfig as SandboxConfig
    from selfmod.core.erasure import Erasure as Erasure
    from selfmod.core.erasure import Remains as Remains
    from selfmod.core.errors import Busy as Busy
    from selfmod.core.errors import ConfigError as ConfigError
    from selfmod.core.errors import Refusal as Refusal
    from selfmod.core.errors import SelfmodError as SelfmodError
    from selfmod.core.errors import StoreError as StoreError
    from selfmod.core.pure import pure as pure
    from selfmod.core.runs import Run as Run
    from selfmod.core.runs import Wait as Wait
    from selfmod.core.tree import Generation as Generation
    from selfmod.core.trigger_event import TriggerEvent as TriggerEvent
    from selfmod.runtime.process import AgentProcess as AgentProcess
    from selfmod.runtime.runtime import AgentRuntime as AgentRuntime
else:
    # Names load on first use, so that `selfmod --help` and the sandbox's parent start without the libraries.
    _HOMES = {
        "core.config": [
            "BudgetConfig",
            "ExecutionMode",
            "GrantsConfig",
            "LibraryConfig",
            "MemoryConfig",
            "ReflectionConfig",
            "OpenModeConfig",
            "ProcessConfig",
            "SandboxConfig",
        ],
        "core.errors": ["Busy", "ConfigError", "Refusal", "SelfmodError", "StoreError"],
        "core.approvals": ["Approval"],
        "core.erasure": ["Erasure", "Remains"],
        "core.pure": ["pure"],
        "core.runs": ["Run", "Wait"],
        "core.tree": ["Generation"],
        "core.trigger_event": ["TriggerEvent"],
        "runtime.process": ["AgentProcess"],
        "runtime.runtime": ["AgentRuntime"],
    }
    __all__ = ["events"]
    __all__ += [name for names in _HOMES.values() for name in names]

    def __getattr__(name: str) -> object:
        if name == "events":
            return import_module("selfmod.events")
        for home, names in _HOMES.items():
            if name in names:
                return getattr(import_module(f"selfmod.{home}"), name)
        raise AttributeError(f"module 'selfmod' has no attribute {name!r}")
