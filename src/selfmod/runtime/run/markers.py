"""Acts on the markers in a model's reply, and hides them from the user."""

import json
from collections.abc import Awaitable, Callable
from dataclasses import replace

from selfmod.core.events import Emit, Event, Retrying, Text, ToolCalled, ToolReturned
from selfmod.core.messages import Note, Reply, ToolCall
from selfmod.features.base import Caller
from selfmod.features.prompts import markers
from selfmod.runtime.run.context import RunContext
from selfmod.runtime.run.incomplete_replies import is_blank


async def with_markers(context: RunContext, ask: Callable[[Emit], Awaitable[Reply]], emit: Emit) -> Reply:
    """The reply as the user sees it. The journal keeps it as it was written."""
    if not context.toolbox.offers("self_prompt", context.run.kind):
        return await ask(emit)
    stream = markers.MarkerFilter(context.conversation.quotes)

    def relay(event: Event) -> None:
        nonlocal stream
        if isinstance(event, Retrying):
            stream = markers.MarkerFilter(context.conversation.quotes)
        if not isinstance(event, Text):
            emit(event)
        elif visible := stream.feed(event.text):
            emit(Text(visible))

    reply = await ask(relay)
    if rest := stream.flush():
        emit(Text(rest))
    read = markers.split(reply.text, context.conversation.quotes)
    if not read.markers:
        return reply
    news = [await _act(context, marker, number) for number, marker in enumerate(read.markers)]
    if not reply.calls and is_blank(read.visible):
        news.insert(0, "Your reply held only markers, which the user does not see. Now answer in words.")
    if any(news):
        context.journal(Note("\n".join(filter(None, news))))
    return replace(reply, text=read.visible.strip())


async def _act(context: RunContext, marker: markers.Marker, number: int) -> str:
    """What the model needs to be told, if anything. A marker does not hold up the answer that it is part of."""
    asked = context.conversation.last_reply
    assert asked is not None
    arguments = {key: value for key, value in vars(marker).items() if value}
    call = ToolCall(f"marker-{asked.id}-{number}", "self_prompt", json.dumps(arguments, ensure_ascii=False))
    context.emit(ToolCalled(call))
    caller = Caller(
        context.toolbox, context.run.user, asked.generation, context.run.id, call.id, context.emit, context
    )
    result = await context.toolbox.call(caller, call)
    context.emit(ToolReturned(result))
    if result.ok and marker.action != "list":
        return ""
    return f"Your marker to {marker.action} {marker.label or 'your entries'}: {result.text}"
