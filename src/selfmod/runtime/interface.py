"""`agent`: all that a program can see and do. The host's authority sits behind it."""

import asyncio
from collections.abc import Iterator, Sequence
from itertools import groupby

from selfmod.core.messages import Reply, Request, ToolCall, ToolSpec
from selfmod.runtime.sizes import tokens_for, tokens_of
from selfmod.runtime.work import Work

MAX_PARALLEL_CALLS = 8


class Agent:
    """One step's view of the agent. Each step reads the current generation."""

    def __init__(self, work: Work) -> None:
        self._work = work
        self.system_prompt: str = work.toolbox.gate.config.instructions
        self.tools: list[ToolSpec] = work.look()
        work.fixed_tokens = tokens_of(self.system_prompt) + tokens_for(self.tools)

    @property
    def context_used(self) -> float:
        """Roughly what share of the model's context the next request will take."""
        work = self._work
        if work.interrupted_reply:
            return 0.0
        return (work.fixed_tokens + work.conversation.tokens) / work.window

    async def ask(self, system: str, tools: Sequence[ToolSpec]) -> Reply:
        """The model's next reply. A step that a crash cut short gets the reply that it already had."""
        return await self._work.ask(Request(system, tuple(self._work.conversation.messages), tools))

    async def dispatch(self, calls: Sequence[ToolCall]) -> None:
        """Run the calls that have no result yet, side by side. A change to the agent runs alone, in its place."""
        work = self._work
        unanswered = work.conversation.unanswered()
        for changes, group in groupby((c for c in calls if c in unanswered), work.toolbox.changes_agent):
            batch = list(group)
            pending = iter(batch)
            lanes = 1 if changes else min(len(batch), MAX_PARALLEL_CALLS)
            await (work.call_each(pending) if lanes == 1 else _together(work, pending, lanes))

    async def compact(self, must: bool = False) -> None:
        """Replace the older messages with a summary. Unless it `must`, it does nothing if little would be saved."""
        await self._work.compact(must)


async def _together(work: Work, calls: Iterator[ToolCall], lanes: int) -> None:
    try:
        async with asyncio.TaskGroup() as group:
            for _ in range(lanes):
                group.create_task(work.call_each(calls))
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
