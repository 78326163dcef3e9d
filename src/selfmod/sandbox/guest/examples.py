"""Run one doctest example and judge it, forgiving the form where the value is right."""

import ast
import builtins
import contextlib
import doctest
import io
import math
import re
import sys
import traceback
from typing import Any

from .convert import TooLarge
from .tracebacks import describe
from .wire import MAX_ERROR_CHARS, clip

_FLAGS = doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS | doctest.DONT_ACCEPT_TRUE_FOR_1
_matches = doctest.OutputChecker().check_output


class _Capture(io.StringIO):
    def __init__(self, limit: int) -> None:
        super().__init__()
        self._limit = limit

    def write(self, text: str) -> int:
        if self.tell() + len(text) > self._limit:
            raise TooLarge(f"The example's output is larger than {self._limit:,} characters.")
        return super().write(text)


def failure(
    names: dict[str, Any], limit: int, source: str, want: str, exc_msg: str | None, flags: int
) -> str | None:
    """Return what the example gave if it fails, and `None` if it passes."""
    flags |= _FLAGS
    if flags & doctest.SKIP:
        return None
    capture = _Capture(limit)
    sys.displayhook = sys.__displayhook__
    try:
        with contextlib.redirect_stdout(capture):
            exec(compile(source.rstrip("\n") + "\n", "<example>", "single", dont_inherit=True), names)
    except BaseException as error:
        return None if exc_msg is not None and _is_expected(error, exc_msg, flags) else describe(error)
    finally:
        # The display hook keeps the last value in builtins, where tools would see it.
        if "_" in vars(builtins):
            names["_"] = vars(builtins).pop("_")
    got = capture.getvalue()
    if got and not got.endswith("\n"):
        got += "\n"
    if exc_msg is None and (_matches(want, got, flags) or _same_literal(want, got)):
        return None
    return clip(got, MAX_ERROR_CHARS)


def _is_expected(error: BaseException, wanted: str, flags: int) -> bool:
    lines = traceback.format_exception_only(error)
    if isinstance(error, SyntaxError):
        lines = [line for line in lines if not line.startswith(" ")]
    got = "".join(lines)
    if flags & doctest.IGNORE_EXCEPTION_DETAIL:
        wanted, got = wanted.partition(":")[0], got.partition(":")[0]
    # An author cannot know under which module name its own exception classes will appear.
    return _matches(_unqualified(wanted), _unqualified(got), flags)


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
