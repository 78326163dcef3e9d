"""Offers any JSON Schema in a form that providers accept, without narrowing what it allows."""

import json
import re

import jsonschema_rs
from pydantic_ai.tools import ToolDefinition

from selfmod.core.messages import Json, ToolSpec

_NOT_AT_THE_TOP = ("anyOf", "oneOf", "allOf", "enum", "const", "not")
_PARAMETER_NAME = re.compile(r"[A-Za-z0-9_.-]{1,64}")
_NAMED_SCHEMAS = ("properties", "patternProperties", "dependentSchemas", "$defs", "definitions")
_DATA = ("default", "const", "enum", "examples", "dependentRequired")
_META_SCHEMA = jsonschema_rs.Draft202012Validator({"$ref": "https://json-schema.org/draft/2020-12/schema"})


def definition(tool: ToolSpec) -> ToolDefinition:
    """One unacceptable schema fails the whole request, so what a provider would refuse is told in words."""
    schema: dict[str, Json] = {"properties": {}} | _with_items(tool.parameters) | {"type": "object"}
    description = tool.description
    if not _acceptable(schema):
        schema = {"type": "object", "properties": {}, "additionalProperties": True}
        description += f"\n\nThe arguments must match this JSON Schema: {json.dumps(tool.parameters)}"
    return ToolDefinition(
        name=tool.name, description=description, parameters_json_schema=schema, strict=False
    )


def _acceptable(schema: dict[str, Json]) -> bool:
    return (
        _META_SCHEMA.is_valid(schema)
        and not any(keyword in schema for keyword in _NOT_AT_THE_TOP)
        and all(_PARAMETER_NAME.fullmatch(name) for name in schema["properties"])
    )


def _with_items(schema: Json) -> Json:
    """A copy in which each array has `items`, as OpenAI demands. `{}` allows anything."""
    if isinstance(schema, list):
        return [_with_items(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    copy = {}
    for keyword, value in schema.items():
        if keyword in _NAMED_SCHEMAS and isinstance(value, dict):
            copy[keyword] = {name: _with_items(each) for name, each in value.items()}
        else:
            copy[keyword] = value if keyword in _DATA else _with_items(value)
    kind = schema.get("type")
    if kind == "array" or (isinstance(kind, list) and "array" in kind):
        copy.setdefault("items", {})
    return copy
