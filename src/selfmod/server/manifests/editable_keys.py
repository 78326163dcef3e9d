"""The keys of a manifest that the API may edit, with their types and ranges."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import Annotated, Literal, TypeAlias

from pydantic import TypeAdapter

from selfmod.core import config
from selfmod.core.config.section import Section
from selfmod.core.errors import ConfigError
from selfmod.core.messages import Json
from selfmod.core.text import clip, did_you_mean

Value: TypeAlias = bool | int | float | str | None

# What reaches outside the sandbox is left to the file: grants, tools, secrets, servers and the sandbox's own switch.
_SECTIONS: dict[str, type[Section]] = {
    "open_mode": config.OpenModeConfig,
    "budget": config.BudgetConfig,
    "memory": config.MemoryConfig,
    "reflection": config.ReflectionConfig,
    "sandbox": config.SandboxConfig,
}
_TOP_LEVEL = ["approval", "instructions", "concurrency", "max_queue", "retention_days"]
_WITHHELD = {"sandbox_custom_tools", "allowed_mcp_urls", "tool_costs", "embedding_model"}
_VARIABLE = re.compile(r"\$\$\{|(\$\{\w+)")


@dataclass(frozen=True)
class Setting:
    """`value` is as the manifest has it, with no variable filled in, and null where the default holds."""

    key: str
    type: Literal["boolean", "integer", "number", "string"]
    default: Value = None
    choices: tuple[str, ...] = ()
    minimum: float | None = None
    above: float | None = None
    maximum: float | None = None
    max_length: int | None = None
    value: Value = None
    from_environment: bool = False


def settings_in(data: Mapping[str, Json]) -> list[Setting]:
    """`data` is a manifest's keys."""
    values = [(setting, _value_at(data, setting.key)) for setting in _editable().values()]
    return [replace(each, value=value, from_environment=bool(_variables(value))) for each, value in values]


def require_editable(data: Mapping[str, Json], changes: Mapping[str, Value]) -> None:
    """Ranges are checked with the whole manifest, afterwards."""
    for key, value in changes.items():
        if key not in _editable():
            nearest = did_you_mean(key, _editable())
            raise ConfigError(f"{clip(key, 100)} cannot be set here. Edit the manifest's file.{nearest}")
        # Or the token would be a way to read the server's environment, through the system prompt.
        if added := _variables(value) - _variables(_value_at(data, key)):
            name = min(added)
            raise ConfigError(
                f"{key}: a variable can be added only in the manifest's file. Write ${name}}} for the text itself."
            )


def _variables(value: Value) -> set[str]:
    return set(filter(None, _VARIABLE.findall(value))) if isinstance(value, str) else set()


def _value_at(data: Json, key: str) -> Value:
    for part in key.split("."):
        data = data.get(part) if isinstance(data, Mapping) else None
    if data is None or isinstance(data, bool | int | float | str):
        return data
    return None if isinstance(data, Mapping | list) else str(data)


@cache
def _editable() -> dict[str, Setting]:
    top = config.ProcessConfig.model_fields
    modes = tuple(mode.value for mode in config.ExecutionMode)
    settings = [
        Setting("model", "string"),
        Setting("execution_mode", "string", top["execution_mode"].default.value, modes),
        Setting("event_history", "string", top["event_history"].default),  # A number, or `all`.
        *_described(config.ProcessConfig, "", _TOP_LEVEL),
    ]
    for name, section in _SECTIONS.items():
        settings += _described(
            section, f"{name}.", [key for key in section.model_fields if key not in _WITHHELD]
        )
    return {setting.key: setting for setting in settings}


def _described(section: type[Section], prefix: str, keys: list[str]) -> Iterator[Setting]:
    for key in keys:
        field = section.model_fields[key]
        annotation: Json = Annotated[field.annotation, *field.metadata, None]
        schema = TypeAdapter(annotation).json_schema()
        schema |= schema.get("anyOf", [{}])[0]
        yield Setting(
            prefix + key,
            schema["type"],
            field.default,
            tuple(schema.get("enum", ())),
            schema.get("minimum"),
            schema.get("exclusiveMinimum"),
            schema.get("maximum"),
            schema.get("maxLength"),
        )
