"""One step of a real run, as a program sees it. The host's authority sits behind this."""

from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from selfmod.core.digest import digest
from selfmod.core.errors import ModelError
from selfmod.core.events import Emit, Event, Text, ToolCalled
from selfmod.core.journal import Aside, Body
from selfmod.core.messages import (
    Json,
    Message,
    Note,
    Reply,
    Request,
    ToolCall,
    ToolResult,
    ToolSpec,
    UserMessage,
)
from selfmod.core.model_phrases import DIVIDER
from selfmod.core.tokens import tokens_for, tokens_of
from selfmod.features.program.api import Question
from selfmod.features.prompts import markers
from selfmod.runtime.run import model_calls
from selfmod.runtime.run.context import RunContext
from selfmod.runtime.run.incomplete_replies import MAX_ATTEMPTS, is_blank
from selfmod.runtime.run.markers import with_markers
from selfmod.runtime.run.tool_calls import conclude, dispatch, use


class RunBackend:
    """Each step reads the current generation. One that was cut short gets its `past` again, in order."""

    def __init__(self, context: RunContext, past: Sequence[Body] = ()) -> None:
        self._context = context
        self._replies = deque(body for body in past if isinstance(body, Reply))
        self._asides = deque(body.answer for body in past if isinstance(body, Aside))
        self._notes = Counter(body.text for body in past if isinstance(body, Note))
        self._results = {body.call_id: body for body in past if isinstance(body, ToolResult)}
        self._asked = False
        self._uses: Counter[str] = Counter()
        self.tools: Sequence[ToolSpec] = context.look()
        self.system_prompt = context.toolbox.system_prompt(context.run.user)
        self.models = context.models
        context.fixed_tokens = tokens_of(self.system_prompt) + tokens_for(self.tools)

    def edition(self) -> str:
        return str(hash((self.system_prompt, self._context.run.generation, *map(id, self.tools))))

    def view(self) -> dict[str, Json]:
        context, run = self._context, self._context.run
        used = (
            0.0
            if context.interrupted_reply
            else (context.fixed_tokens + context.conversation.tokens) / context.window
        )
        facts = {"task": run.task, "user": run.user, "steps": run.steps, "generation": run.generation}
        return facts | {"context_used": used, "state": context.conversation.state}

    def messages(self) -> Sequence[Message]:
        return self._context.conversation.messages

    def unanswered(self) -> list[ToolCall]:
        return [] if self._replies else self._context.conversation.unanswered()

    async def ask(self, question: Question) -> Reply:
        """A reply of nothing but markers is acted on, and is no answer, so the program gets the next one."""
        for _ in range(MAX_ATTEMPTS):
            reply = await self._next_reply(question)
            if reply.calls or not is_blank(reply.text):
                return reply
        raise ModelError(f"{question.model} wrote only markers and no answer, {MAX_ATTEMPTS} times in a row.")

    async def _next_reply(self, question: Question) -> Reply:
        context, system = self._context, question.system
        if len(self._replies) > 1:
            reply = self._replies.popleft()
            return replace(reply, text=markers.split(reply.text, context.conversation.quotes).visible)
        if self._replies:
            context.interrupted_reply = self._replies.pop()
        elif self._asked:  # A program may loop within one step.
            context.obey()
        self._asked = True
        if system != self.system_prompt:
            system = self._with_the_owners(system)
        if isinstance(self.messages()[-1], Reply) and not context.interrupted_reply:
            self.note("Go on.")  # Providers do not answer their own message.
        request = Request(system, _recent(self.messages(), question.recent), question.tools)

        def quietly(event: Event) -> None:
            if not isinstance(event, Text):
                context.emit(event)

        emit: Emit = quietly if question.quiet else context.emit
        reply = await with_markers(context, partial(model_calls.ask, context, request, question.model), emit)
        context.answer = reply.text
        return reply

    async def dispatch(self, calls: Sequence[ToolCall]) -> list[ToolResult]:
        await dispatch(self._context, calls)
        return [self._results.get(call.id) or self._context.conversation.results[call.id] for call in calls]

    def resolve(self, result: ToolResult) -> None:
        call = next(call for call in self.unanswered() if call.id == result.call_id)
        self._context.charge("tool_calls")
        self._context.emit(ToolCalled(call))
        conclude(self._context, replace(result, text=self._context.services.secrets.redact(result.text)))

    async def use(self, name: str, arguments: str) -> ToolResult:
        """Its id follows from its place in the step, so a step that is run again finds the result."""
        run, key = self._context.run, digest(name, arguments)
        self._uses[key] += 1
        call_id = f"use-{digest(run.id, run.steps, key, self._uses[key])[:16]}"
        redact = self._context.services.secrets.redact
        return await use(self._context, ToolCall(call_id, redact(name), redact(arguments)))

    async def consult(self, text: str, system: str, model: str) -> str:
        if self._asides:
            return self._asides.popleft()
        question = UserMessage(self._context.services.secrets.redact(text))
        return await model_calls.consult(
            self._context, Request(self._with_the_owners(system), [question]), model
        )

    def note(self, text: str) -> None:
        text = self._context.services.secrets.redact(text)
        if self._notes[text]:
            self._notes[text] -= 1
        else:
            self._context.journal(Note(text))

    async def compact(self, must: bool) -> None:
        if not self._replies:
            await model_calls.compact(self._context, must)

    def _with_the_owners(self, system: str) -> str:
        lost = [part for part in self._context.toolbox.owners_prompt() if part not in system]
        return self._context.services.secrets.redact(DIVIDER.join(filter(None, [*lost, system])))


def _recent(messages: Sequence[Message], count: int | None) -> Sequence[Message]:
    """The task and the latest messages, with no result cut off from its call."""
    start = max(0, len(messages) - count) if count else 0
    while start and isinstance(messages[start], ToolResult):
        start -= 1
    task = next((n for n in reversed(range(len(messages))) if isinstance(messages[n], UserMessage)), start)
    return (*messages[task : min(task + 1, start)], *messages[start:]) if start else tuple(messages)
