"""Run one doctest example and judge it."""

import builtins
import contextlib
import doctest
import io
import sys
import traceback
from typing import Any

from .convert import TooLarge
from .leniency import agrees, same_error
from .protocol import MAX_ERROR_CHARS, clip
from .tracebacks import describe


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
    if exc_msg is None and agrees(want, got, flags):
        return None
    return clip(got, MAX_ERROR_CHARS)


def _is_expected(error: BaseException, wanted: str, flags: int) -> bool:
    lines = traceback.format_exception_only(error)
    if isinstance(error, SyntaxError):
        lines = [line for line in lines if not line.startswith(" ")]
    got = "".join(lines)
    if flags & doctest.IGNORE_EXCEPTION_DETAIL:
        wanted, got = wanted.partition(":")[0], got.partition(":")[0]
    return same_error(wanted, got, flags)
