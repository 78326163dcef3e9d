"""Reads a line, does what it says, and reads the next."""

import asyncio
import signal
import sys
from contextlib import aclosing

from selfmod.cli.chat.commands import COMMANDS, execute, is_command
from selfmod.cli.chat.completion import Completion
from selfmod.cli.chat.history import History
from selfmod.cli.chat.keyboard import Keyboard, piped_lines
from selfmod.cli.chat.seat import Seat
from selfmod.cli.terminal import note, warn
from selfmod.core.errors import SelfmodError
from selfmod.core.names import require_label
from selfmod.runtime.process import AgentProcess


class Chat:
    def __init__(self, process: AgentProcess, user: str, conversation: str | None) -> None:
        self._process = process
        self._history = History(process.home, process.name, require_label("a user", user))
        self._seat = Seat(process, user, conversation, self._history.keep)

    async def talk(self) -> None:
        seat, loop = self._seat, asyncio.get_running_loop()
        await self._process.start(resume=False)
        status = self._process.status()
        note(f"{status['name']}, generation {status['generation']}, on {status['model']}.", "bold")
        note(f"Conversation {seat.conversation}. /help lists commands; Ctrl-C stops a run; Ctrl-D leaves.")
        if sys.stdin.isatty():
            seat.keyboard = Keyboard(self._history, Completion(seat), seat.background.summary)
            loop.add_signal_handler(signal.SIGINT, seat.interrupt)
        listening = asyncio.create_task(seat.background.listen())
        await asyncio.sleep(0)  # It must be subscribed before any run is carried on.
        try:
            await self._do(None)
            async with aclosing(seat.keyboard.lines() if seat.keyboard else piped_lines()) as lines:
                async for line in lines:
                    if line.strip():
                        await self._do(line)
            for run in seat.objectives():
                note(f"The objective is kept for the next chat, or `selfmod resume`: {run.task[:200]}")
        finally:
            listening.cancel()
            await asyncio.gather(listening, return_exceptions=True)
            loop.remove_signal_handler(signal.SIGINT)

    async def _do(self, line: str | None) -> None:
        """None stands for the start of the chat."""
        seat = self._seat
        try:
            if line is None:
                await self._pick_up()
            elif is_command(line):
                # Only a task comes back redacted, so other free text stays out of the history.
                name, *rest = line.split()
                if seat.keyboard and name in COMMANDS and name != "/self":
                    self._history.keep(" ".join([name, *filter(str.isdecimal, rest[:1])]))
                await execute(seat, line)
            else:
                await seat.send(line)
        except SelfmodError as error:
            warn(str(error))
        except BrokenPipeError:
            raise
        except Exception as error:  # Whatever went wrong, the conversation is still worth keeping.
            warn(f"{type(error).__name__}: {error}")

    async def _pick_up(self) -> None:
        seat = self._seat
        for run in self._process.unfinished():
            if run.user != seat.user:
                continue
            if run.kind == "objective" and run.wait and run.wait.reason == "paused":
                note(f"An objective is paused; /resume or /stop it: {run.task[:200]}", "yellow")
                await seat.adopt(run)
            elif run.kind == "objective":
                note(f"Carrying on the objective: {run.task[:200]}")
                await seat.carry_on(run)
            elif run.conversation == seat.conversation:
                note(f"Resuming: {run.task[:200]}")
                await seat.watch(self._process.follow(run))
        if waiting := len(self._process.pending()):
            note(f"Waiting for your decision: {waiting}. See /pending.", "yellow")
