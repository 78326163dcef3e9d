"""Runs the calls of a model's reply, each at most once."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import takewhile

from selfmod.core.arguments import parse_arguments
from selfmod.core.errors import Refusal, Stop, Waiting
from selfmod.core.events import ToolCalled, ToolReturned
from selfmod.core.journal import Use
from selfmod.core.messages import Reply, ToolCall, ToolResult
from selfmod.core.text import clip
from selfmod.core.tokens import chars_within, tokens_of
from selfmod.features.base import Caller
from selfmod.features.tools.calls import UNKNOWN
from selfmod.runtime.run.context import RunContext
from selfmod.runtime.run.tracing import failed, span

MAX_PARALLEL_CALLS = 8
MAX_RESULT_TOKENS = 30_000


async def dispatch(context: RunContext, calls: Sequence[ToolCall]) -> None:
    """Run those that have no result yet. One with effects runs alone, in its place; the rest run side by side."""
    unanswered = context.conversation.unanswered()
    pending = [call for call in calls if call in unanswered]
    while pending:
        # Asked anew each time round, since a call may change the tools of those after it.
        reading = (
            list(takewhile(lambda call: not _has_effects(context, call), pending)) if pending[1:] else []
        )
        if len(reading) > 1:
            await _side_by_side(context, reading)
        else:
            await _one(context, pending[0])
        del pending[: max(1, len(reading))]


def _has_effects(context: RunContext, call: ToolCall) -> bool:
    name = call.name
    if name == "call_tool":
        with suppress(Refusal):
            name = str(parse_arguments(call.arguments).get("tool_name"))
    return context.toolbox.has_effects(name, context.run.user)


async def _side_by_side(context: RunContext, calls: Sequence[ToolCall]) -> None:
    """A call that has to stop or wait does not cut short the others."""
    pending, halts = iter(calls), list[Stop | Waiting]()

    async def lane() -> None:
        for call in pending:
            try:
                await _one(context, call)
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


async def _one(context: RunContext, call: ToolCall) -> None:
    asked = context.conversation.last_reply
    assert asked is not None
    conclude(context, await _make(context, call, asked.generation))


async def use(context: RunContext, call: ToolCall) -> ToolResult:
    """Make a call of the program's own."""
    if call.id not in context.conversation.uses:
        result = await _make(context, call, context.run.generation)
        context.journal(Use(call.id, call.name, call.arguments, result.text, result.ok))
        context.emit(ToolReturned(result))
    return context.conversation.uses[call.id]


async def _make(context: RunContext, call: ToolCall, base: int) -> ToolResult:
    if action := context.conversation.begun.get(call.id):
        return ToolResult(call.id, call.name, UNKNOWN.format(action=action), ok=False)
    context.charge("tool_calls")
    context.emit(ToolCalled(call))
    caller = Caller(context.toolbox, context.run.user, base, context.run.id, call.id, context.emit, context)
    try:
        with span(
            "execute_tool", call.name[:64], tool__name=call.name[:64], tool__call__id=call.id
        ) as current:
            result = await context.toolbox.call(caller, call)
            if not result.ok:
                failed(current, "tool_error")
        await context.services.records.writable()
        return result
    except Waiting:
        context.refund("tool_calls")  # It is charged when it is made.
        raise


def conclude(context: RunContext, result: ToolResult) -> None:
    """The results of one reply share a third of the context that compaction can free."""
    asked = context.conversation.last_reply
    assert asked is not None and isinstance(asked.body, Reply)
    free = context.window - context.fixed_tokens - tokens_of(context.run.task)
    room = min(MAX_RESULT_TOKENS, max(free // 3, context.window // 16) // len(asked.body.calls))
    result = replace(result, text=clip(result.text, chars_within(room, result.text)))
    context.journal(result)
    context.emit(ToolReturned(result))
