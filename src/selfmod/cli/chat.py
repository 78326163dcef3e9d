"""The interactive chat."""

import asyncio
import secrets
import signal
import sys
from collections.abc import AsyncIterator
from contextlib import suppress

from selfmod.cli.approvals import show_approval
from selfmod.cli.terminal import note, warn
from selfmod.cli.watch import Watch
from selfmod.core.approvals import Approval
from selfmod.core.errors import ConfigError, Refusal
from selfmod.core.events import Event
from selfmod.core.runs import Run
from selfmod.runtime.process import AgentProcess


class Chat:
    def __init__(self, process: AgentProcess, user: str, conversation: str | None) -> None:
        self._process = process
        self._user = user
        self._conversation = conversation or secrets.token_hex(6)

    async def talk(self) -> None:
        await self._process.start(resume=False)
        status = self._process.status()
        note(f"{status['name']}, generation {status['generation']}, on {status['model']}.")
        note(f"Conversation {self._conversation}. Ctrl-C stops a run; Ctrl-D leaves.")
        for run in self._process.unfinished():
            if (run.user, run.conversation) == (self._user, self._conversation):
                note(f"Resuming: {run.task[:200]}")
                await self._watch(self._process.follow(run))
        async for line in _lines():
            if line.strip():
                try:
                    await self._watch(
                        self._process.stream(line, user=self._user, conversation=self._conversation)
                    )
                except ConfigError as error:
                    warn(str(error))

    async def _watch(self, stream: AsyncIterator[Event]) -> None:
        """Show a run to its end, asking the owner whenever it waits."""
        while (run := await self._show(stream)).status == "waiting":
            approval = next((each for each in self._process.pending() if each.id == run.approval), None)
            if approval is None or not await self._decide(approval):
                return
            stream = self._process.follow(run)

    async def _show(self, stream: AsyncIterator[Event]) -> Run:
        watch, loop = Watch(), asyncio.get_running_loop()
        loop.add_signal_handler(
            signal.SIGINT, lambda: self._process.cancel(watch.run.id) if watch.run else None
        )
        try:
            return await watch.show(stream)
        finally:
            loop.remove_signal_handler(signal.SIGINT)

    async def _decide(self, approval: Approval) -> bool:
        """Piped lines were written before the question, so only a terminal is asked."""
        if not sys.stdin.isatty():
            return False
        from prompt_toolkit import PromptSession

        show_approval(approval)
        session: PromptSession[str] = PromptSession()
        with suppress(KeyboardInterrupt, EOFError):
            answer = (
                (await session.prompt_async("Approve? [y]es, [n]o, or Enter for later: ")).strip().lower()
            )
            if answer in ("y", "yes"):
                with suppress(Refusal):  # The run shows it, as its call's result.
                    await self._process.approve(approval.id)
                return True
            if answer in ("n", "no"):
                await self._process.reject(approval.id, await session.prompt_async("Why not? "))
                return True
        return False


async def _lines() -> AsyncIterator[str]:
    if not sys.stdin.isatty():
        for line in sys.stdin:
            yield line.rstrip("\r\n")
        return
    from prompt_toolkit import PromptSession

    session: PromptSession[str] = PromptSession("> ")
    while True:
        try:
            yield await session.prompt_async()
        except KeyboardInterrupt:
            continue
        except EOFError:
            return
