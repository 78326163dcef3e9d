"""The conversions between JSON and Python values."""

import dataclasses
import enum
import json
from collections.abc import Sequence
from datetime import date, datetime, time
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from typing import Annotated, Literal, NamedTuple, TypedDict

import pytest

from selfmod.sandbox.guest.convert import BadArguments, TooLarge, bind, to_json

DAY = date(2024, 1, 2)


class Colour(enum.Enum):
    RED = "red"


@dataclasses.dataclass
class Event:
    day: date


class Pair(NamedTuple):
    day: date
    n: int


class Row(TypedDict):
    day: date


class Array:
    def tolist(self):
        return [1]


class Table:
    def to_dict(self):
        return {0: DAY}


def converted(hint, value):
    def f(x): ...

    f.__annotations__ = {"x": hint}
    return bind(f, {"x": value})[1]["x"]


@pytest.mark.parametrize(
    ("hint", "given", "expected"),
    [
        (int, 2.0, 2),
        (tuple, [1], (1,)),
        (tuple[int, date], [1, "2024-01-02"], (1, DAY)),
        (set[tuple[int, ...]], [[1, 2]], {(1, 2)}),
        (frozenset[int], [1], frozenset({1})),
        (bytes, "é", "é".encode()),
        (datetime, "2024-01-02T03:04", datetime(2024, 1, 2, 3, 4)),
        (time, "03:04", time(3, 4)),
        (Decimal, 0.1, Decimal("0.1")),
        (Fraction, "1/3", Fraction(1, 3)),
        (Path, "a/b", Path("a/b")),
        (Colour, "red", Colour.RED),
        (dict[int, list[date | None]], {"1": ["2024-01-02", None]}, {1: [DAY, None]}),
        (Sequence[date], ["2024-01-02"], [DAY]),
        (Annotated[date, "note"], "2024-01-02", DAY),
        (date | str, "2024-01-02", "2024-01-02"),
        (list[date] | int | date, "2024-01-02", DAY),
        (int | float, 2.5, 2.5),
        (int | None, 2.0, 2),
        (Literal["today"] | date, "today", "today"),
        (Event, {"day": "2024-01-02"}, Event(DAY)),
        (Pair, ["2024-01-02", 1], Pair(DAY, 1)),
        (Row, {"day": "2024-01-02"}, {"day": DAY}),
        ("list[date]", ["2024-01-02"], [DAY]),
        ("Unknown", [1], [1]),
    ],
)
def test_an_argument_becomes_what_its_annotation_asks_for(hint, given, expected):
    assert repr(converted(hint, given)) == repr(expected)


@pytest.mark.parametrize(
    ("hint", "given"),
    [
        (int, 2.5),
        (date | None, "soon"),
        (Decimal, "x"),
        (Colour, "blue"),
        (tuple[int, int], [1]),
        (set, [[]]),
    ],
)
def test_a_failed_conversion_names_the_argument(hint, given):
    with pytest.raises(BadArguments, match="`x` cannot be read as"):
        converted(hint, given)


def test_every_kind_of_parameter_is_bound():
    def f(a, b=2, /, c=3, *rest: bytes, d, **more: date): ...

    assert bind(f, {"a": 1, "c": 0, "d": 4, "e": "2024-01-02"}) == ([1, 2], {"c": 0, "d": 4, "e": DAY})
    assert bind(f, {"a": 1, "rest": ["x"], "d": 4}) == ([1, 2, 3, b"x"], {"d": 4})


def test_a_mismatch_lists_the_parameters():
    with pytest.raises(BadArguments, match=r"`b` is missing. The parameters are: a, b\."):
        bind(lambda a, b: None, {"a": 1})
    with pytest.raises(BadArguments, match="no parameter `c`"):
        bind(lambda a: None, {"a": 1, "c": 1})


@pytest.mark.parametrize(
    ("result", "expected"),
    [
        ((1, {10, 9}), [1, [9, 10]]),
        ({1, "a", None}, ["a", 1, None]),
        (Event(DAY), {"day": "2024-01-02"}),
        ([b"text", b"\xff"], ["text", "base64:/w=="]),
        ([Array(), Table()], [[1], {"0": "2024-01-02"}]),
        ({(1, 2): 1, None: 2, DAY: 3}, {"[1, 2]": 1, "null": 2, "2024-01-02": 3}),
        ([float("nan"), float("-inf")], ["NaN", "-Infinity"]),
        ([10**4299, 10**5000], [10**4299, "1" + "0" * 5000]),
        ([Colour.RED, Fraction(1, 3), range(2), {1: 2}.keys()], ["red", "1/3", [0, 1], [1]]),
        ("\ud800", "?"),
    ],
)
def test_a_result_becomes_json(result, expected):
    assert json.loads(to_json(result)) == expected


def test_the_limit_counts_bytes():
    assert to_json("éé", 6) == '"éé"'
    with pytest.raises(TooLarge):
        to_json("éé", 5)
