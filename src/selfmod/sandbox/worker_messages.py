"""Read what a worker sent, or raise `ValueError`: agent code can write anything to the channel."""

import itertools
import json
import math
import re
import typing

from selfmod.core.messages import Json
from selfmod.sandbox.guest.protocol import MAX_ERROR_CHARS, clip
from selfmod.sandbox.jobs import Fault, Outcome

_MAX_DEPTH = 128
_NOT_BRACKETS = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[^][{}"]++', re.DOTALL)
_STEP = {"[": 1, "{": 1, "]": -1, "}": -1}
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")
_FAULTS = (None, *typing.get_args(Fault))


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError("a number that is not finite")
    return number


_decoder = json.JSONDecoder(parse_float=_finite, parse_constant=_finite)


def parse(text: str) -> Json:
    """Parse JSON that the rest of the host can walk, store and encode again without an error."""
    if text.count("[") + text.count("{") > _MAX_DEPTH:
        steps = map(_STEP.__getitem__, _NOT_BRACKETS.sub("", text))
        if max(itertools.accumulate(steps), default=0) > _MAX_DEPTH:
            raise ValueError(f"JSON nested more than {_MAX_DEPTH} levels deep")
    value = _decoder.decode(text)
    if _SURROGATE_ESCAPE.search(text):
        json.dumps(value, ensure_ascii=False).encode()  # fails on half a pair
    return value


def message(body: bytes) -> dict[str, Json]:
    if not isinstance(value := parse(body.decode()), dict):
        raise ValueError("not a JSON object")
    return value


def outcome(answer: dict[str, Json], printed: str, output_bytes: int) -> Outcome:
    value, fault = answer.get("value", "null"), answer.get("fault")
    error, raised = answer.get("error", ""), answer.get("raised", [])
    called = answer.get("called", [])
    if not (
        fault in _FAULTS
        and isinstance(raised, list)
        and isinstance(called, list)
        and all(isinstance(text, str) for text in (value, error, *raised, *called))
    ):
        raise ValueError("an answer of the wrong shape")
    if "value" in answer:
        if len(value.encode()) > output_bytes:
            raise ValueError("a result beyond the limit")
        parse(value)
    kinds = tuple(name[:100] for name in raised[:20])
    return Outcome(value, printed, fault, clip(error, MAX_ERROR_CHARS), kinds, tuple(called))
