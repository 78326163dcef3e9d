"""Reads the arguments of a tool call and checks them against the tool's schema."""

import json
from itertools import islice
from typing import NoReturn

from jsonschema_rs import Draft202012Validator, RegexOptions

from selfmod.core.errors import Refusal
from selfmod.core.messages import Json, ToolSpec
from selfmod.core.text import clip

MAX_CHARS = 2_000_000
MAX_DEPTH = 100


def parse_arguments(text: str) -> dict[str, Json]:
    if len(text) > MAX_CHARS:
        raise Refusal(f"the arguments are longer than {MAX_CHARS:,} characters. Send less.")
    try:
        arguments = _loads(text) if text.strip() else {}
    except (ValueError, RecursionError) as error:
        raise Refusal(f"the arguments are not valid JSON ({error}). Send the call again, whole.") from None
    if text.count("[") + text.count("{") > MAX_DEPTH and _depth(arguments) > MAX_DEPTH:
        raise Refusal(f"the arguments nest deeper than {MAX_DEPTH} levels. Flatten them.")
    if not isinstance(arguments, dict):
        raise Refusal('the arguments must be a JSON object, such as {"name": "value"}.')
    return arguments


def _depth(value: Json) -> int:
    depth, level = 0, [value]
    while level := [item for item in level if isinstance(item, list | dict)]:
        depth += 1
        level = [inner for item in level for inner in (item.values() if isinstance(item, dict) else item)]
    return depth


def _loads(text: str) -> Json:
    value = json.loads(text, parse_constant=_not_json, strict=False)
    if "\\u" in text:
        json.dumps(value, ensure_ascii=False).encode()  # Raises on half of a surrogate pair.
    return value


def _not_json(name: str) -> NoReturn:
    raise ValueError(f"JSON has no {name}")


class Signature:
    """The check of one tool's arguments."""

    def __init__(self, spec: ToolSpec) -> None:
        self._spec = spec
        try:
            # The schema may be the agent's: it fetches nothing, and its patterns match in linear time.
            self._validator = Draft202012Validator(
                spec.parameters, offline=True, pattern_options=RegexOptions()
            )
        except ValueError as error:
            cause = clip(getattr(error, "message", str(error)), 300)
            raise Refusal(f"the parameters are not a valid JSON Schema: {cause}.") from None

    def check(self, arguments: dict[str, Json]) -> dict[str, Json]:
        """The arguments, ready for the tool. Raises `Refusal` if they do not fit."""
        try:
            if self._validator.is_valid(arguments):
                return arguments
            arguments = self._mended(arguments)
            errors = list(islice(self._validator.iter_errors(arguments), 3))
        except ValueError as error:
            raise Refusal(f"the arguments are not plain JSON values: {error}.") from None
        if not errors:
            return arguments
        faults = "; ".join(
            ": ".join(filter(None, [".".join(map(str, error.instance_path)), clip(error.message, 200)]))
            for error in errors
        )
        takes = ", ".join(self._spec.parameters.get("properties", {})) or "no arguments"
        raise Refusal(f"wrong arguments for {self._spec.name}: {faults}. It takes: {takes}.")

    def _mended(self, arguments: dict[str, Json]) -> dict[str, Json]:
        """Undo two habits of models whose meaning is plain: null for an omitted argument, and JSON in quotes."""
        wrong = {
            str(error.instance_path[0])
            for error in self._validator.iter_errors(arguments)
            if error.instance_path
        }
        mended = dict(arguments)
        for name in wrong & arguments.keys():
            value = arguments[name]
            if value is None and name not in self._spec.parameters.get("required", ()):
                del mended[name]
            elif isinstance(value, str):
                try:
                    mended[name] = _loads(value)
                except (ValueError, RecursionError):
                    continue
        return mended
