"""The calls that a tool is checked against: those recorded in real use, and the owner's."""

import math
from dataclasses import dataclass, field
from typing import TypeAlias

from selfmod.core.messages import Json

Tape: TypeAlias = list[tuple[str, Json]]
"""What a call asked of the outside world, in order, each with its reply."""


@dataclass(frozen=True, eq=False)
class CallCase:
    """With no `user` it is the owner's. It expects the JSON text `returns`, or else an exception that it `raises`.

    With neither, it is a call that crashed a version on probation, and any result will do.
    """

    id: str
    arguments: dict[str, Json]
    returns: str | None
    user: str | None = None
    tape: Tape = field(default_factory=list)
    raises: str | None = None


def same_value(a: Json, b: Json) -> bool:
    """Equal as JSON, but for rounding in the last digits of a float. True is not 1."""
    if isinstance(a, list) and isinstance(b, list):
        return len(a) == len(b) and all(map(same_value, a, b))
    if isinstance(a, dict) and isinstance(b, dict):
        return a.keys() == b.keys() and all(same_value(value, b[key]) for key, value in a.items())
    if isinstance(a, bool) != isinstance(b, bool):
        return False
    if float in (type(a), type(b)) and all(isinstance(x, int | float) and abs(x) < 1e308 for x in (a, b)):
        return math.isclose(a, b, rel_tol=1e-9)
    return bool(a == b)
