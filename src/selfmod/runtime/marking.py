"""Acts on the markers in a model's reply, and hides them from the user."""

import json
from collections.abc import Awaitable, Callable
from dataclasses import replace

from selfmod.core import markers
from selfmod.core.events import Emit, Event, Retrying, Text, ToolCalled, ToolReturned
from selfmod.core.messages import Note, Reply, ToolCall
from selfmod.runtime.endings import is_blank
from selfmod.runtime.work import Work
from selfmod.toolbox import Caller


async def with_markers(work: Work, ask: Callable[[Emit], Awaitable[Reply]], emit: Emit) -> Reply:
    """The reply as the user sees it. The journal keeps it as it was written."""
    if not work.toolbox.offers("self_prompt", work.run.kind):
        return await ask(emit)
    stream = markers.MarkerFilter(work.conversation.quotes)

    def relay(event: Event) -> None:
        nonlocal stream
        if isinstance(event, Retrying):
            stream = markers.MarkerFilter(work.conversation.quotes)
        if not isinstance(event, Text):
            emit(event)
        elif visible := stream.feed(event.text):
            emit(Text(visible))

    reply = await ask(relay)
    if rest := stream.flush():
        emit(Text(rest))
    read = markers.split(reply.text, work.conversation.quotes)
    if not read.markers:
        return reply
    news = [await _act(work, marker, number) for number, marker in enumerate(read.markers)]
    if not reply.calls and is_blank(read.visible):
        news.insert(0, "Your reply held only markers, which the user does not see. Now answer in words.")
    if any(news):
        work.journal(Note("\n".join(filter(None, news))))
    return replace(reply, text=read.visible.strip())


async def _act(work: Work, marker: markers.Marker, number: int) -> str:
    """What the model needs to be told, if anything. A marker does not hold up the answer that it is part of."""
    asked = work.conversation.last_reply
    assert asked is not None
    arguments = {key: value for key, value in vars(marker).items() if value}
    call = ToolCall(f"marker-{asked.id}-{number}", "self_prompt", json.dumps(arguments, ensure_ascii=False))
    work.emit(ToolCalled(call))
    caller = Caller(work.toolbox, work.run.user, asked.generation, work.run.id, call.id, work.emit, work)
    result = await work.toolbox.call(caller, call)
    work.emit(ToolReturned(result))
    if result.ok and marker.action != "list":
        return ""
    return f"Your marker to {marker.action} {marker.label or 'your entries'}: {result.text}"
