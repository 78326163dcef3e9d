"""The texts that an agent can read about its own loop."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path

from selfmod.core.tree import Edits, diff

PROGRAM = "program.py"
INTERFACE = "agent.py"


@cache
def shipped() -> str:
    return Path(__file__).with_name(PROGRAM).read_text(encoding="utf-8")


@cache
def interface() -> str:
    return (Path(__file__).parents[2] / "sandbox" / "guest" / INTERFACE).read_text(encoding="utf-8")


def readable_diff(before: Mapping[str, str | None], after: Edits) -> str:
    """A tree without a program.py runs the shipped one, so that is what a reader should see it compared with."""
    return diff(before, after, {PROGRAM: shipped()})
