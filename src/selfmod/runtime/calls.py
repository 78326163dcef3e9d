"""Runs the calls of a model's reply, each at most once."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile

from selfmod.core.entries import Use
from selfmod.core.errors import Stop, Waiting
from selfmod.core.events import ToolCalled, ToolReturned
from selfmod.core.messages import Reply, ToolCall, ToolResult
from selfmod.core.sizes import chars_within, tokens_of
from selfmod.core.text import clip
from selfmod.runtime.tracing import failed, span
from selfmod.runtime.work import Work
from selfmod.toolbox import Caller
from selfmod.toolbox.effects import has_effects
from selfmod.toolbox.running import UNKNOWN

MAX_PARALLEL_CALLS = 8
MAX_RESULT_TOKENS = 30_000


async def dispatch(work: Work, calls: Sequence[ToolCall]) -> None:
    """Run those that have no result yet. One with effects runs alone, in its place; the rest run side by side."""
    unanswered = work.conversation.unanswered()
    pending = [call for call in calls if call in unanswered]
    while pending:
        # Asked anew each time round, since a call may change the tools of those after it.
        reading = (
            list(takewhile(lambda call: not has_effects(work.toolbox, call), pending)) if pending[1:] else []
        )
        if len(reading) > 1:
            await _side_by_side(work, reading)
        else:
            await _one(work, pending[0])
        del pending[: max(1, len(reading))]


async def _side_by_side(work: Work, calls: Sequence[ToolCall]) -> None:
    """A call that has to stop or wait does not cut short the others."""
    pending, halts = iter(calls), list[Stop | Waiting]()

    async def lane() -> None:
        for call in pending:
            try:
                await _one(work, call)
            except (Stop, Waiting) as halt:
                halts.append(halt)

    try:
        async with asyncio.TaskGroup() as lanes:
            for _ in calls[:MAX_PARALLEL_CALLS]:
                lanes.create_task(lane())
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
    if halts:
        raise next((halt for halt in halts if isinstance(halt, Stop)), halts[0])


async def _one(work: Work, call: ToolCall) -> None:
    asked = work.conversation.last_reply
    assert asked is not None
    conclude(work, await _make(work, call, asked.generation))


async def use(work: Work, call: ToolCall) -> ToolResult:
    """Make a call of the program's own."""
    if call.id not in work.conversation.uses:
        result = await _make(work, call, work.run.generation)
        work.journal(Use(call.id, call.name, call.arguments, result.text, result.ok))
        work.emit(ToolReturned(result))
    return work.conversation.uses[call.id]


async def _make(work: Work, call: ToolCall, base: int) -> ToolResult:
    if action := work.conversation.begun.get(call.id):
        return ToolResult(call.id, call.name, UNKNOWN.format(action=action), ok=False)
    work.charge("tool_calls")
    work.emit(ToolCalled(call))
    caller = Caller(work.toolbox, work.run.user, base, work.run.id, call.id, work.emit, work)
    try:
        with span(
            "execute_tool", call.name[:64], tool__name=call.name[:64], tool__call__id=call.id
        ) as current:
            result = await work.toolbox.call(caller, call)
            if not result.ok:
                failed(current, "tool_error")
        await work.kit.records.writable()
        return result
    except Waiting:
        work.run = work.kit.budget.refund(work.run, "tool_calls")  # It is charged when it is made.
        raise


def conclude(work: Work, result: ToolResult) -> None:
    """The results of one reply share a third of the context that compaction can free."""
    asked = work.conversation.last_reply
    assert asked is not None and isinstance(asked.body, Reply)
    free = work.window - work.fixed_tokens - tokens_of(work.run.task)
    room = min(MAX_RESULT_TOKENS, max(free // 3, work.window // 16) // len(asked.body.calls))
    result = replace(result, text=clip(result.text, chars_within(room, result.text)))
    work.journal(result)
    work.emit(ToolReturned(result))
