"""The events that `AgentProcess.stream`, `follow` and `events` yield."""

from selfmod.core.events import (
    Changed,
    Checked,
    Draft,
    Event,
    Finished,
    Progress,
    Reloaded,
    Retrying,
    Started,
    Text,
    ToolCalled,
    ToolReturned,
)

__all__ = [
    "Changed",
    "Checked",
    "Draft",
    "Event",
    "Finished",
    "Progress",
    "Reloaded",
    "Retrying",
    "Started",
    "Text",
    "ToolCalled",
    "ToolReturned",
]
