"""Describe an exception to the model that wrote the code."""

import collections
import re
import traceback

from .protocol import MAX_ERROR_CHARS, clip

_OWN_FILE = re.compile(r"tools/[^/]+\.py")


def describe(error: BaseException, causes: int = 2) -> str:
    """A bounded traceback of the agent's own files, which ends with the exception line."""
    before = ""
    cause = error.__cause__ or (None if error.__suppress_context__ else error.__context__)
    if isinstance(error, BaseExceptionGroup):
        cause = error.exceptions[0]
    if cause is not None and causes:
        before = f"{describe(cause, causes - 1)}\n\nThat led to:\n\n"
    frames = collections.deque(
        (
            (frame.f_code.co_filename, line, frame.f_code.co_name, None)
            for frame, line in traceback.walk_tb(error.__traceback__)
            if _OWN_FILE.fullmatch(frame.f_code.co_filename)
        ),
        maxlen=2000,
    )
    if frames:
        before += "Traceback (most recent call last):\n" + "".join(traceback.format_list(list(frames)))
    # The host's refusals say what to do next, so they get more room than the frames.
    room = MAX_ERROR_CHARS * 3 // 4 if isinstance(error, PermissionError) else MAX_ERROR_CHARS // 3
    last = clip("".join(traceback.format_exception_only(error)).rstrip(), room)
    return clip(before, MAX_ERROR_CHARS - len(last)) + last
