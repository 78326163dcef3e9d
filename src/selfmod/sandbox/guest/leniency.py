"""Compares what a doctest example gave with what it shows, forgiving the form where the value is right."""

import ast
import doctest
import math
import re
from typing import Any

_FLAGS = doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS | doctest.DONT_ACCEPT_TRUE_FOR_1
_matches = doctest.OutputChecker().check_output


def agrees(want: str, got: str, flags: int) -> bool:
    return _matches(want, got, flags | _FLAGS) or _same_literal(want, got)


def same_error(want: str, got: str, flags: int) -> bool:
    """An author cannot know under which module name its own exception classes will appear."""
    return _matches(_unqualified(want), _unqualified(got), flags | _FLAGS)


def _unqualified(line: str) -> str:
    return re.sub(r"^(\w+\.)+(?=\w)", "", line)


def _same_literal(want: str, got: str) -> bool:
    try:
        # The prompt shows nothing for None, though authors often write it out.
        return _same(ast.literal_eval(want.strip()), ast.literal_eval(got.strip() or "None"))
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError, OverflowError):
        return False


def _same(want: Any, got: Any) -> bool:
    kinds = {type(want), type(got)}
    if float in kinds and kinds <= {int, float}:
        return math.isclose(want, got, rel_tol=1e-9)
    if len(kinds) > 1:
        return False
    if isinstance(want, list | tuple):
        return len(want) == len(got) and all(map(_same, want, got))
    if isinstance(want, dict):
        return _same(set(want), set(got)) and all(key in got and _same(want[key], got[key]) for key in want)
    if isinstance(want, set):
        twins = {item: item for item in got}
        if want == got:  # which still takes True for 1
            return all(_same(item, twins[item]) for item in want)
        return _same(sorted(want), sorted(got))
    return bool(want == got)
