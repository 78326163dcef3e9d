"""The interactive chat."""

import asyncio
import secrets
import signal
import sys
from collections.abc import AsyncIterator

from selfmod.cli.terminal import note, warn
from selfmod.cli.watch import Watch
from selfmod.core.errors import ConfigError
from selfmod.core.events import Event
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
        watch, loop = Watch(), asyncio.get_running_loop()
        loop.add_signal_handler(
            signal.SIGINT, lambda: self._process.cancel(watch.run.id) if watch.run else None
        )
        try:
            await watch.show(stream)
        finally:
            loop.remove_signal_handler(signal.SIGINT)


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
