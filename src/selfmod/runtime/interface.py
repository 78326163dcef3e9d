"""`agent`: all that a program can see and do. The host's authority sits behind it."""

from collections.abc import Sequence
from functools import partial

from selfmod.core.messages import Reply, Request, ToolCall, ToolSpec
from selfmod.runtime.calls import dispatch
from selfmod.runtime.marking import with_markers
from selfmod.runtime.prompt import system_prompt
from selfmod.runtime.sizes import tokens_for, tokens_of
from selfmod.runtime.work import Work


class Agent:
    """One step's view of the agent. Each step reads the current generation."""

    def __init__(self, work: Work) -> None:
        self._work = work
        self.system_prompt: str = system_prompt(work.kit, work.run.user)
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
        work = self._work
        reply = await with_markers(
            work, partial(work.ask, Request(system, tuple(work.conversation.messages), tools))
        )
        work.answer = reply.text
        return reply

    async def dispatch(self, calls: Sequence[ToolCall]) -> None:
        """Run the calls that have no result yet, side by side. A change to the agent runs alone, in its place."""
        await dispatch(self._work, calls)

    async def compact(self, must: bool = False) -> None:
        """Replace the older messages with a summary. Unless it `must`, it does nothing if little would be saved."""
        await self._work.compact(must)
