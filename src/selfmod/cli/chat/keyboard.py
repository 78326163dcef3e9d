"""Where the chat's lines come from: a terminal, or a pipe."""

import asyncio
import os
import sys
import termios
import threading
import time
from collections.abc import AsyncGenerator, Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any

from prompt_toolkit import PromptSession
from prompt_toolkit.completion import Completer
from prompt_toolkit.filters import is_searching
from prompt_toolkit.history import History
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.patch_stdout import patch_stdout

_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"


class Keyboard:
    """`working` names what is going on in the background, if anything is."""

    def __init__(self, history: History, completer: Completer, working: Callable[[], str]) -> None:
        self._working = working
        self._session: PromptSession[str] = PromptSession(
            [("bold ansicyan", "> ")],
            history=history,
            completer=completer,
            key_bindings=_bindings(),
            multiline=True,
            prompt_continuation="  ",
            reserve_space_for_menu=4,
            rprompt=self._sign_of_life,
            refresh_interval=0.2,
        )

    async def lines(self) -> AsyncGenerator[str, None]:
        with _ctrl_d_as_a_key():
            while True:
                print(flush=True)
                try:
                    # Raw, because what is printed has been made safe already, and its colours are ours.
                    with patch_stdout(raw=True):
                        line = await self._session.prompt_async(handle_sigint=False)
                except KeyboardInterrupt:
                    continue
                except EOFError:
                    return
                yield line

    async def ask(self, question: str) -> str:
        """Ctrl-C and Ctrl-D give no answer."""
        with suppress(KeyboardInterrupt, EOFError), patch_stdout(raw=True):
            return (await PromptSession[str]().prompt_async(question, handle_sigint=False)).strip()
        return ""

    def _sign_of_life(self) -> str:
        if self._session.app.is_done or not (working := self._working()):
            return ""
        return f"{_SPINNER[int(time.monotonic() * 5) % len(_SPINNER)]} {working}"


def _bindings() -> KeyBindings:
    keys = KeyBindings()

    @keys.add("enter", filter=~is_searching)
    def send(event: KeyPressEvent) -> None:
        buffer = event.current_buffer
        if buffer.text.endswith("\\") and buffer.document.is_cursor_at_the_end:
            buffer.delete_before_cursor()
            buffer.insert_text("\n")
        else:
            buffer.validate_and_handle()

    @keys.add("escape", "enter")
    def new_line(event: KeyPressEvent) -> None:
        event.current_buffer.insert_text("\n")

    return keys


def _ctrl_d_as_a_key() -> AbstractContextManager[None]:
    """While a line is printed above the prompt, the terminal edits lines itself, and would swallow the key."""
    mode = termios.tcgetattr(sys.stdin)
    mode[6][termios.VEOF] = os.fpathconf(sys.stdin.fileno(), "PC_VDISABLE")
    return _terminal_in(mode)


def unechoed() -> AbstractContextManager[None]:
    """Keys that are typed during a run wait for the next prompt, and do not break into the answer."""
    mode = termios.tcgetattr(sys.stdin)
    mode[3] &= ~(termios.ECHO | termios.ICANON)
    return _terminal_in(mode)


@contextmanager
def _terminal_in(mode: list[Any]) -> Iterator[None]:
    before = termios.tcgetattr(sys.stdin)
    termios.tcsetattr(sys.stdin, termios.TCSANOW, mode)
    try:
        yield
    finally:
        termios.tcsetattr(sys.stdin, termios.TCSANOW, before)


async def piped_lines() -> AsyncGenerator[str, None]:
    """Read in a thread, so that runs go on while the pipe is silent."""
    loop, wanted = asyncio.get_running_loop(), threading.Semaphore(0)
    lines: asyncio.Queue[str] = asyncio.Queue()

    def read() -> None:
        # Not sys.stdin, whose lock the interpreter needs in order to exit.
        with suppress(RuntimeError):  # The loop has closed.
            try:
                with open(0, encoding="utf-8-sig", errors="replace", closefd=False) as pipe:
                    while wanted.acquire() and (line := pipe.readline()):
                        loop.call_soon_threadsafe(lines.put_nowait, line)
            finally:
                loop.call_soon_threadsafe(lines.put_nowait, "")

    threading.Thread(target=read, daemon=True).start()
    while True:
        wanted.release()
        if not (line := await lines.get()):
            return
        yield line.rstrip("\r\n")
