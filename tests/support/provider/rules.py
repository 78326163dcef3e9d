"""The rules that several formats share."""

import hashlib
import json
import re
from collections import Counter

import jsonschema_rs

META_SCHEMA = jsonschema_rs.Draft202012Validator({"$ref": "https://json-schema.org/draft/2020-12/schema"})


class Rejected(Exception):
    """The real provider would answer 400."""


def require(condition, reason):
    if not condition:
        raise Rejected(reason)


def sign(model, content):
    return hashlib.sha256(f"{model}\n{content}".encode()).hexdigest()


def check_name(name, what, limit=64):
    require(re.fullmatch(rf"[A-Za-z0-9_-]{{1,{limit}}}", name), f"invalid {what}: {name!r}")


def check_unique(values, what):
    repeated = [value for value, times in Counter(values).items() if times > 1]
    require(not repeated, f"duplicate {what}: {repeated}")


def text_of(content):
    """The text of a string or a list of text blocks, none of which may be blank."""
    blocks = [content] if isinstance(content, str) else [block["text"] for block in content or ()]
    require(blocks and all(block.strip() for block in blocks), "empty content")
    return "".join(blocks)


def result_text(content):
    """OpenAI's formats have no flag for a failed result, so pydantic-ai wraps one in an object."""
    text = text_of(content)
    try:
        return json.loads(text)["error"] if text.startswith('{"error":"') else text
    except ValueError:
        return text


def check_arguments(text):
    """OpenAI takes any string, but compatible servers such as Ollama and vLLM parse it."""
    try:
        arguments = json.loads(text)
    except ValueError:
        arguments = None
    require(isinstance(arguments, dict), "tool input must be an object")


class Calls:
    """Follows a history, and holds each call to exactly one result directly after it."""

    def __init__(self, id_limit):
        self.id_limit = id_limit
        self.ids = set()
        self.open = set()

    def call(self, call_id, name):
        check_name(call_id, "call id", self.id_limit)
        check_name(name, "tool name")
        require(call_id not in self.ids, f"duplicate call id: {call_id}")
        self.ids.add(call_id)
        self.open.add(call_id)

    def result(self, call_id):
        require(call_id in self.open, f"result without a call: {call_id}")
        self.open.remove(call_id)

    def settle(self):
        require(not self.open, f"call without a result: {sorted(self.open)}")


def check_tools(tools, *, openai):
    """`tools` holds (name, schema, strict). Returns the names."""
    names = [name for name, _, _ in tools]
    require(not openai or len(tools) <= 128, "too many tools")
    check_unique(names, "tool names")
    for name, schema, strict in tools:
        check_name(name, "tool name")
        invalid = f"invalid schema for {name}"
        require(META_SCHEMA.is_valid(schema), f"{invalid}: not JSON Schema")
        require(schema.get("type") == "object", f"{invalid}: must be of type object")
        require(not {"anyOf", "oneOf", "allOf", "enum", "not"} & set(schema), f"{invalid}: top-level keyword")
        if openai:
            require("properties" in schema, f"{invalid}: object without properties")
        else:
            keys = schema.get("properties", {})
            require(
                all(re.fullmatch(r"[A-Za-z0-9_.-]{1,64}", key) for key in keys), f"{invalid}: property key"
            )
        for node in _nodes(schema):
            kinds = node.get("type", [])
            require(not openai or "array" not in kinds or "items" in node, f"{invalid}: array without items")
            if strict:
                _check_strict(node, f"{invalid} in strict mode", openai)
    return names


def _check_strict(node, invalid, openai):
    require({"type", "anyOf", "$ref"} & set(node), f"{invalid}: no type")
    if "object" in node.get("type", []):
        require(node.get("additionalProperties") is False, f"{invalid}: additionalProperties must be false")
        optional = set(node.get("properties", {})) - set(node.get("required", []))
        require(not (openai and optional), f"{invalid}: every property must be required")


def _nodes(schema):
    if not isinstance(schema, dict):
        return
    yield schema
    children = [schema.get("items"), schema.get("additionalProperties")]
    children += [each for key in ("properties", "$defs") for each in schema.get(key, {}).values()]
    children += [each for key in ("anyOf", "oneOf", "allOf", "prefixItems") for each in schema.get(key, [])]
    for child in children:
        yield from _nodes(child)
