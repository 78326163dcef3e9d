"""One step of a real run, as a program sees it. The host's authority sits behind this."""

from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from selfmod.core import markers
from selfmod.core.cases import digest
from selfmod.core.entries import Aside, Body
from selfmod.core.errors import ModelError
from selfmod.core.events import Emit, Event, Text, ToolCalled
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
from selfmod.core.sizes import tokens_for, tokens_of
from selfmod.core.wording import DIVIDER
from selfmod.programs.desk import Question
from selfmod.runtime import model_calls
from selfmod.runtime.calls import conclude, dispatch, use
from selfmod.runtime.endings import MAX_ATTEMPTS, is_blank
from selfmod.runtime.marking import with_markers
from selfmod.runtime.prompt import owners_parts, system_prompt
from selfmod.runtime.work import Work


class RunStage:
    """Each step reads the current generation. One that was cut short gets its `past` again, in order."""

    def __init__(self, work: Work, past: Sequence[Body] = ()) -> None:
        self._work = work
        self._replies = deque(body for body in past if isinstance(body, Reply))
        self._asides = deque(body.answer for body in past if isinstance(body, Aside))
        self._notes = Counter(body.text for body in past if isinstance(body, Note))
        self._results = {body.call_id: body for body in past if isinstance(body, ToolResult)}
        self._asked = False
        self._uses: Counter[str] = Counter()
        self.tools: Sequence[ToolSpec] = work.look()
        self.system_prompt = system_prompt(work.kit, work.run.user)
        self.models = work.models
        work.fixed_tokens = tokens_of(self.system_prompt) + tokens_for(self.tools)

    def edition(self) -> str:
        return str(hash((self.system_prompt, self._work.run.generation, *map(id, self.tools))))

    def view(self) -> dict[str, Json]:
        work, run = self._work, self._work.run
        used = 0.0 if work.interrupted_reply else (work.fixed_tokens + work.conversation.tokens) / work.window
        facts = {"task": run.task, "user": run.user, "steps": run.steps, "generation": run.generation}
        return facts | {"context_used": used, "state": work.conversation.state}

    def messages(self) -> Sequence[Message]:
        return self._work.conversation.messages

    def unanswered(self) -> list[ToolCall]:
        return [] if self._replies else self._work.conversation.unanswered()

    async def ask(self, question: Question) -> Reply:
        """A reply of nothing but markers is acted on, and is no answer, so the program gets the next one."""
        for _ in range(MAX_ATTEMPTS):
            reply = await self._next_reply(question)
            if reply.calls or not is_blank(reply.text):
                return reply
        raise ModelError(f"{question.model} wrote only markers and no answer, {MAX_ATTEMPTS} times in a row.")

    async def _next_reply(self, question: Question) -> Reply:
        work, system = self._work, question.system
        if len(self._replies) > 1:
            reply = self._replies.popleft()
            return replace(reply, text=markers.split(reply.text, work.conversation.quotes).visible)
        if self._replies:
            work.interrupted_reply = self._replies.pop()
        elif self._asked:  # A program may loop within one step.
            work.obey()
        self._asked = True
        if system != self.system_prompt:
            system = self._with_the_owners(system)
        if isinstance(self.messages()[-1], Reply) and not work.interrupted_reply:
            self.note("Go on.")  # Providers do not answer their own message.
        request = Request(system, _recent(self.messages(), question.recent), question.tools)

        def quietly(event: Event) -> None:
            if not isinstance(event, Text):
                work.emit(event)

        emit: Emit = quietly if question.quiet else work.emit
        reply = await with_markers(work, partial(model_calls.ask, work, request, question.model), emit)
        work.answer = reply.text
        return reply

    async def dispatch(self, calls: Sequence[ToolCall]) -> list[ToolResult]:
        await dispatch(self._work, calls)
        return [self._results.get(call.id) or self._work.conversation.results[call.id] for call in calls]

    def resolve(self, result: ToolResult) -> None:
        call = next(call for call in self.unanswered() if call.id == result.call_id)
        self._work.charge("tool_calls")
        self._work.emit(ToolCalled(call))
        conclude(self._work, replace(result, text=self._work.kit.secrets.redact(result.text)))

    async def use(self, name: str, arguments: str) -> ToolResult:
        """Its id follows from its place in the step, so a step that is run again finds the result."""
        run, key = self._work.run, digest(name, arguments)
        self._uses[key] += 1
        call_id = f"use-{digest(run.id, run.steps, key, self._uses[key])[:16]}"
        redact = self._work.kit.secrets.redact
        return await use(self._work, ToolCall(call_id, redact(name), redact(arguments)))

    async def consult(self, text: str, system: str, model: str) -> str:
        if self._asides:
            return self._asides.popleft()
        question = UserMessage(self._work.kit.secrets.redact(text))
        return await model_calls.consult(
            self._work, Request(self._with_the_owners(system), [question]), model
        )

    def note(self, text: str) -> None:
        text = self._work.kit.secrets.redact(text)
        if self._notes[text]:
            self._notes[text] -= 1
        else:
            self._work.journal(Note(text))

    async def compact(self, must: bool) -> None:
        if not self._replies:
            await model_calls.compact(self._work, must)

    def _with_the_owners(self, system: str) -> str:
        lost = [part for part in owners_parts(self._work.kit) if part not in system]
        return self._work.kit.secrets.redact(DIVIDER.join(filter(None, [*lost, system])))


def _recent(messages: Sequence[Message], count: int | None) -> Sequence[Message]:
    """The task and the latest messages, with no result cut off from its call."""
    start = max(0, len(messages) - count) if count else 0
    while start and isinstance(messages[start], ToolResult):
        start -= 1
    task = next((n for n in reversed(range(len(messages))) if isinstance(messages[n], UserMessage)), start)
    return (*messages[task : min(task + 1, start)], *messages[start:]) if start else tuple(messages)
