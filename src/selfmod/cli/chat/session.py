"""One user's chat session: their conversation, and the run in its foreground."""

import asyncio
import secrets
import signal
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing, nullcontext, suppress

from selfmod.cli.approvals import show_approval
from selfmod.cli.chat.background import Background
from selfmod.cli.chat.keyboard import Keyboard, unechoed
from selfmod.cli.run_display import RunDisplay
from selfmod.cli.terminal import note
from selfmod.core.errors import Refusal
from selfmod.core.events import Event, Started
from selfmod.core.runs import Run
from selfmod.runtime.process import AgentProcess


class ChatSession:
    """`keyboard` is None when the input is piped."""

    def __init__(
        self, process: AgentProcess, user: str, conversation: str | None, remember: Callable[[str], None]
    ) -> None:
        self.process = process
        self.user = user
        self.conversation = conversation or secrets.token_hex(6)
        self.keyboard: Keyboard | None = None
        self.background = Background(process, user)
        self._remember = remember

    def remember(self, line: str) -> None:
        if self.keyboard:
            self._remember(line)

    def objectives(self) -> list[Run]:
        ids = self.process.records.unfinished_ids(user=self.user, kind="objective")
        return [self.process.run(each) for each in ids]

    def unfinished(self) -> list[Run]:
        """The user's objectives, and the runs of this conversation."""
        here = self.process.records.unfinished_ids(user=self.user, conversation=self.conversation)
        return list({run.id: run for run in (*self.objectives(), *map(self.process.run, here))}.values())

    def interrupt(self) -> None:
        if self.background.foreground:
            self.process.cancel(self.background.foreground)

    async def send(self, text: str) -> None:
        await self.watch(self.process.stream(text, user=self.user, conversation=self.conversation), new=True)

    async def adopt(self, run: Run) -> None:
        """Have this process finish a stored run, or hear of its end."""
        async with aclosing(self.process.follow(run)) as stream:
            await anext(stream)

    async def carry_on(self, run: Run) -> None:
        """Piped lines expect the ones before them to be done, so only a terminal leaves it in the background."""
        await (self.adopt(run) if self.keyboard else self.watch(self.process.follow(run)))

    async def watch(self, stream: AsyncIterator[Event], new: bool = False) -> None:
        """Show a run to its end, asking the owner whenever it waits."""
        with self.background.held():
            while (run := await self._show(stream, new)).status == "waiting" and await self._decide(run):
                stream, new = self.process.follow(run), False
        if not self.keyboard:
            await self._wait_for_sparks(run)

    async def _show(self, stream: AsyncIterator[Event], new: bool) -> Run:
        async def claimed() -> AsyncIterator[Event]:
            async for event in stream:
                if isinstance(event, Started):
                    self.background.foreground = event.run.id
                    if new:
                        self.remember(event.run.task)  # Unlike the typed line, it is redacted.
                yield event

        loop = asyncio.get_running_loop()
        loop.add_signal_handler(signal.SIGINT, self.interrupt)
        try:
            with unechoed() if self.keyboard else nullcontext():
                return await RunDisplay().show(claimed())
        finally:
            self.background.foreground = None
            if not self.keyboard:
                loop.remove_signal_handler(signal.SIGINT)

    async def _decide(self, run: Run) -> bool:
        """Piped lines were written before the question, so only a terminal is asked."""
        approval = next((each for each in self.process.pending() if each.id == run.approval), None)
        if approval is None or self.keyboard is None:
            return False
        show_approval(approval)
        answer = (await self.keyboard.ask("Approve? [y]es, [n]o, or Enter for later: ")).lower()
        reason = await self.keyboard.ask("Why not? ") if answer in ("n", "no") else None
        if all(each.id != approval.id for each in self.process.pending()):
            note("That was decided elsewhere in the meantime.")
        elif reason is not None:
            await self.process.reject(approval.id, reason)
            return True
        elif answer in ("y", "yes"):
            with suppress(Refusal):  # The run shows it, as its call's result.
                await self.process.approve(approval.id)
            return True
        else:
            note("It waits for /approve or /reject, and so does this conversation; /new starts another.")
        return False

    async def _wait_for_sparks(self, run: Run) -> None:
        while statuses := {each.status for each in self.process.family(run)}:
            await asyncio.sleep(0.05)  # Also after the last has ended, since its event follows its record.
            if "waiting" in (run.status, *statuses) or not statuses & {"queued", "running"}:
                return
