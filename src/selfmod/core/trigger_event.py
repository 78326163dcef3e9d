"""Something that happened and wakes an agent."""

import json
from dataclasses import dataclass, field

from selfmod.core.errors import ConfigError
from selfmod.core.messages import Json


@dataclass(frozen=True)
class TriggerEvent:
    """Events of one trigger with the same `event_id` run once."""

    trigger_id: str
    trigger_type: str
    payload: Json = field(default_factory=dict)
    event_id: str | None = None

    def as_task(self) -> str:
        """What the model reads. A payload that is nothing but a task is passed on as that task."""
        match self.payload:
            case str(task):
                return task
            case {"task": str(task), **rest} if not rest:
                return task
        return self.described()

    def described(self) -> str:
        try:
            payload = json.dumps(self.payload, ensure_ascii=False, default=str)
        except (TypeError, ValueError, RecursionError) as error:
            raise ConfigError(f"The event's payload cannot be written as JSON: {error}.") from None
        return f"The {self.trigger_type} trigger {self.trigger_id} fired, with this payload:\n{payload}"
