"""Reads a line, does what it says, and reads the next."""

import asyncio
import signal
import sys
from contextlib import aclosing

from selfmod.cli.chat.commands import COMMANDS, execute, is_command
from selfmod.cli.chat.completion import Completion
from selfmod.cli.chat.input_history import InputHistory
from selfmod.cli.chat.keyboard import Keyboard, piped_lines
from selfmod.cli.chat.session import ChatSession
from selfmod.cli.terminal import note, warn
from selfmod.core.errors import SelfmodError
from selfmod.core.names import require_label
from selfmod.runtime.process import AgentProcess


class Chat:
    def __init__(self, process: AgentProcess, user: str, conversation: str | None) -> None:
        self._process = process
        self._history = InputHistory(process.home, process.name, require_label("a user", user))
        self._session = ChatSession(process, user, conversation, self._history.keep)

    async def talk(self) -> None:
        session, loop = self._session, asyncio.get_running_loop()
        await self._process.start(resume=False)
        status = self._process.status()
        note(f"{status['name']}, generation {status['generation']}, on {status['model']}.", "bold")
        note(f"Conversation {session.conversation}. /help lists commands; Ctrl-C stops a run; Ctrl-D leaves.")
        if sys.stdin.isatty():
            session.keyboard = Keyboard(self._history, Completion(session), session.background.summary)
            loop.add_signal_handler(signal.SIGINT, session.interrupt)
        listening = asyncio.create_task(session.background.listen())
        await asyncio.sleep(0)  # It must be subscribed before any run is carried on.
        try:
            await self._do(None)
            async with aclosing(session.keyboard.lines() if session.keyboard else piped_lines()) as lines:
                async for line in lines:
                    if line.strip():
                        await self._do(line)
            for run in session.objectives():
                note(f"The objective is kept for the next chat, or `selfmod resume`: {run.task[:200]}")
        finally:
            listening.cancel()
            await asyncio.gather(listening, return_exceptions=True)
            loop.remove_signal_handler(signal.SIGINT)

    async def _do(self, line: str | None) -> None:
        """None stands for the start of the chat."""
        session = self._session
        try:
            if line is None:
                await self._pick_up()
            elif is_command(line):
                # Only a task comes back redacted, so other free text stays out of the history.
                name, *rest = line.split()
                if session.keyboard and name in COMMANDS and name != "/self":
                    self._history.keep(" ".join([name, *filter(str.isdecimal, rest[:1])]))
                await execute(session, line)
            else:
                await session.send(line)
        except SelfmodError as error:
            warn(str(error))
        except BrokenPipeError:
            raise
        except Exception as error:  # Whatever went wrong, the conversation is still worth keeping.
            warn(f"{type(error).__name__}: {error}")

    async def _pick_up(self) -> None:
        session = self._session
        left = [run for run in session.unfinished() if not self._process.records.is_held(run.id)]
        for run in () if self._process.uses_workers else left:
            if run.kind == "objective" and run.wait and run.wait.reason == "paused":
                note(f"An objective is paused; /resume or /stop it: {run.task[:200]}", "yellow")
                await session.adopt(run)
            elif run.kind == "objective":
                note(f"Carrying on the objective: {run.task[:200]}")
                await session.carry_on(run)
            else:
                note(f"Resuming: {run.task[:200]}")
                await session.watch(self._process.follow(run))
        if waiting := len(self._process.pending()):
            note(f"Waiting for your decision: {waiting}. See /pending.", "yellow")
