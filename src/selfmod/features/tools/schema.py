"""A tool's parameters as JSON Schema: derived from its signature, or tidied from what its author gave."""

import ast
import json
import re
from collections.abc import Iterator
from typing import TypeAlias

from selfmod.core.errors import Refusal
from selfmod.core.messages import Json
from selfmod.core.text import clip

Function: TypeAlias = ast.FunctionDef | ast.AsyncFunctionDef
Schema: TypeAlias = dict[str, Json]

MAX_SCHEMA_CHARS = 20_000
MAX_DEPTH = 20

_SCALARS: dict[str, Schema] = {
    "int": {"type": "integer"},
    "float": {"type": "number"},
    "bool": {"type": "boolean"},
    "str": {"type": "string"},
    "bytes": {"type": "string"},
    "Path": {"type": "string"},
    "Decimal": {"type": ["string", "number"]},
    "Fraction": {"type": ["string", "number"]},
    "date": {"type": "string", "format": "date"},
    "datetime": {"type": "string", "format": "date-time"},
    "time": {"type": "string", "format": "time"},
}
_ARRAYS = {"list", "set", "frozenset", "sequence", "iterable", "collection"}
_OBJECTS = {"dict", "mapping"}


def schema_of(function: Function) -> Schema:
    """The schema of a function's parameters. An annotation that JSON cannot express accepts anything."""
    arguments = function.args
    if arguments.vararg:
        raise Refusal(f"a tool is called with named arguments. Replace *{arguments.vararg.arg} with a list.")
    positional = arguments.posonlyargs + arguments.args
    defaults = (
        [None] * (len(positional) - len(arguments.defaults)) + arguments.defaults + arguments.kw_defaults
    )
    properties, required = {}, []
    for argument, default in zip(positional + arguments.kwonlyargs, defaults, strict=True):
        properties[argument.arg] = _schema_for(argument.annotation)
        if default is None:
            required.append(argument.arg)
        elif isinstance(default, ast.Constant) and type(default.value) in (int, bool, str):
            properties[argument.arg]["default"] = default.value
    extra = {} if arguments.kwarg else {"additionalProperties": False}
    return _acceptable({"type": "object", "properties": properties, "required": required, **extra})


def _schema_for(node: ast.expr | None) -> Schema:
    match node:
        case ast.Constant(value=None):
            return {"type": "null"}
        case ast.Constant(value=str(text)):
            try:
                return _schema_for(ast.parse(text, mode="eval").body)
            except (SyntaxError, ValueError):
                return {}
        case ast.BinOp(left=left, op=ast.BitOr(), right=right):
            return _any_of([_schema_for(left), _schema_for(right)])
        case ast.Name(id=name) | ast.Attribute(attr=name):
            return dict(_SCALARS.get(name) or _generic(name, []))
        case ast.Subscript(value=ast.Name(id=name) | ast.Attribute(attr=name), slice=inner):
            return _generic(name, inner.elts if isinstance(inner, ast.Tuple) else [inner])
    return {}


def _generic(name: str, inner: list[ast.expr]) -> Schema:
    constants = [node.value for node in inner if isinstance(node, ast.Constant)]
    if name == "Literal":
        expressible = inner and len(constants) == len(inner) and {*map(type, constants)} <= {str, int, bool}
        return {"enum": constants} if expressible else {}
    if name == "Annotated" and inner:
        notes = [
            node.value for node in inner[1:] if isinstance(node, ast.Constant) and isinstance(node.value, str)
        ]
        return _schema_for(inner[0]) | ({"description": notes[0]} if notes else {})
    schemas = [_schema_for(node) for node in inner if getattr(node, "value", None) is not ...]
    if name == "Optional":
        return _any_of([*(schemas or [{}]), {"type": "null"}])
    if name == "Union":
        return _any_of(schemas)
    if name.lower() == "tuple":
        size = {"minItems": len(inner), "maxItems": len(inner)} if inner and ... not in constants else {}
        return {"type": "array", "items": _any_of(schemas), **size}
    if name.lower() in _ARRAYS:
        return {"type": "array", "items": _any_of(schemas)}
    if name.lower() in _OBJECTS:
        return {
            "type": "object",
            **({"additionalProperties": schemas[-1]} if schemas and schemas[-1] else {}),
        }
    return {}


def _any_of(options: list[Schema]) -> Schema:
    distinct: list[Schema] = []
    for option in options:
        distinct += [each for each in option.get("anyOf", [option]) if each not in distinct]
    if not distinct or {} in distinct:
        return {}
    return distinct[0] if len(distinct) == 1 else {"anyOf": distinct}


def tidy(given: Schema) -> Schema:
    """A whole schema from what an author gave: either a schema, or just its properties."""
    schema = json.loads(json.dumps(given))
    if schema.get("type") != "object" and not isinstance(schema.get("properties"), dict):
        schema = {"properties": schema}
    properties = schema.setdefault("properties", {})
    if not isinstance(properties, dict):
        raise Refusal("`properties` in parameters must map each name to its schema.")
    for name, value in properties.items():
        value = properties[name] = {"type": value} if isinstance(value, str) else value
        if not isinstance(value, dict):
            raise Refusal(
                f'describe the parameter {clip(name, 64)} with a schema, such as {{"type": "string"}}.'
            )
        if isinstance(kind := value.get("type"), str):
            value.update(_schema_for(ast.Name(kind)) | {k: v for k, v in value.items() if k != "type"})
        if isinstance(value.get("required"), bool) and value.pop("required"):
            listed = schema.get("required")
            schema["required"] = [*(listed if isinstance(listed, list) else []), name]
    return _acceptable(schema | {"type": "object"})


def _acceptable(schema: Schema) -> Schema:
    """A provider rejects a whole request for one schema that it dislikes, so no such schema is let in."""
    if len(json.dumps(schema)) > MAX_SCHEMA_CHARS:
        raise Refusal(f"the parameters' schema is longer than {MAX_SCHEMA_CHARS:,} characters. Shorten it.")
    for name in schema["properties"]:
        if not re.fullmatch(r"[A-Za-z0-9_.-]{1,64}", name):
            raise Refusal(
                f"rename the parameter {clip(name, 64)!r}: use up to 64 ASCII letters, digits and _."
            )
    if top := schema.keys() & {"anyOf", "oneOf", "allOf", "enum", "not"}:
        raise Refusal(f"providers do not accept {min(top)} at the top of a schema. List plain properties.")
    for part in _parts(schema, 0):
        if any(isinstance(part.get(key), str) for key in ("$ref", "$dynamicRef", "$recursiveRef")):
            raise Refusal("the parameters' schema uses $ref. Write that part out in place.")
        kind = part.get("type")
        if kind == "array" or (isinstance(kind, list) and "array" in kind):
            part.setdefault("items", {})
    return schema


def _parts(value: Json, depth: int) -> Iterator[Schema]:
    if depth > MAX_DEPTH:
        raise Refusal(f"the parameters' schema nests deeper than {MAX_DEPTH} levels. Flatten it.")
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from _parts(item, depth + 1)
