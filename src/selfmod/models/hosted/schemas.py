"""Offers any JSON Schema in a form that providers accept, without narrowing what it allows."""

import json
import re
from collections.abc import Callable
from typing import NoReturn

import jsonschema_rs

from selfmod.core.messages import Json, ToolSpec
from selfmod.models.hosted.sanitize import encodable

_Dialect = Callable[[dict[str, Json]], dict[str, Json]]

_NOT_AT_THE_TOP = ("anyOf", "oneOf", "allOf", "enum", "const", "not")
_PARAMETER_NAME = re.compile(r"[A-Za-z0-9_.-]{1,64}")
_NAMED_SCHEMAS = ("properties", "patternProperties", "dependentSchemas", "$defs", "definitions")
_DATA = ("default", "const", "enum", "examples", "dependentRequired")


def acceptable(tool: ToolSpec, dialect: _Dialect | None = None) -> ToolSpec:
    """One unacceptable schema fails the whole request, so what a provider would refuse is told in words."""
    schema = _translate({"properties": {}} | tool.parameters | {"type": "object"}, dialect)
    description = tool.description
    if schema is None:
        schema = {"type": "object", "properties": {}, "additionalProperties": True}
        wanted = json.dumps(tool.parameters, ensure_ascii=False)
        description += f"\n\nThe arguments must match this JSON Schema: {wanted}"
    return ToolSpec(tool.name, encodable(description), schema)


def _translate(schema: dict[str, Json], dialect: _Dialect | None) -> dict[str, Json] | None:
    try:
        json.dumps(schema, allow_nan=False, ensure_ascii=False).encode()
        # This checks the schema, and that each reference resolves without a download.
        jsonschema_rs.Draft202012Validator(schema, retriever=_no_download)
        if dialect:
            schema = dialect(schema)
    except (ValueError, RuntimeError, jsonschema_rs.ReferencingError):
        return None
    if schema.get("type") != "object" or any(keyword in schema for keyword in _NOT_AT_THE_TOP):
        return None
    if not all(_PARAMETER_NAME.fullmatch(name) for name in schema.get("properties", ())):
        return None
    return dict(_with_items(schema))


def _no_download(uri: str) -> NoReturn:
    raise ValueError(f"{uri} is outside the schema")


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
