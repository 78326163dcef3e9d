"""One run in progress: what it asks and calls, journaled and within its limits."""

from collections.abc import Iterator
from dataclasses import replace

from selfmod.core.entries import Body
from selfmod.core.errors import ContextOverflow, SelfmodError
from selfmod.core.events import Emit, Progress, Text, ToolCalled, ToolReturned
from selfmod.core.messages import Reply, Request, ToolCall, ToolResult, ToolSpec, UserMessage
from selfmod.core.model import Model
from selfmod.core.runs import Run, Status
from selfmod.core.text import clip, well_formed
from selfmod.runtime.compaction import summarize
from selfmod.runtime.conversation import Conversation
from selfmod.runtime.sizes import chars_within, tokens_of
from selfmod.toolbox import Caller, Toolbox

MAX_CALLS_PER_REPLY = 128
MAX_RESULT_TOKENS = 30_000


class Stop(SelfmodError):
    """The run has reached a limit."""


class Work:
    def __init__(self, run: Run, conversation: Conversation, toolbox: Toolbox, emit: Emit) -> None:
        self.run = run
        self.conversation = conversation
        self.toolbox = toolbox
        self.emit = emit
        self.interrupted_reply: Reply | None = None
        self.fixed_tokens = 0
        self._config = toolbox.gate.config
        self._records = toolbox.gate.records
        conversation.catch_up()

    async def begin(self, model: Model) -> None:
        """Journal the task, or pick up where a crash left it."""
        self._model = model
        self.window = self._config.context_window or await model.context_window(self.emit)
        last = self.conversation.last_reply
        if self.run.status == "queued":
            if (size := tokens_of(self.run.task)) > 2 * self.window:
                raise ContextOverflow(
                    f"The task is about {size:,} tokens, and {model.name} reads {self.window:,}. "
                    "Shorten it, or name a model with a larger context."
                )
            self.run = replace(self.run, status="running", generation=self._records.history.head())
            self._journal(UserMessage(self.run.task))
        elif last and last.run == self.run.id and isinstance(last.body, Reply):
            unsettled = self.conversation.unanswered() or not last.body.calls
            self.interrupted_reply = last.body if unsettled else None

    def look(self) -> list[ToolSpec]:
        """The tools of the current generation. Changes that this step proposes are based on it."""
        self.run = replace(self.run, generation=self._records.history.head())
        return self.toolbox.specs()

    async def ask(self, request: Request) -> Reply:
        if reply := self.interrupted_reply:
            self.interrupted_reply = None
            self.emit(Text(reply.text))
            return reply
        reply = self.conversation.admit(await self._request(request, self.emit))
        if len(reply.calls) > MAX_CALLS_PER_REPLY:
            raise Stop(
                f"The model made {len(reply.calls):,} calls in one reply; {MAX_CALLS_PER_REPLY} are allowed."
            )
        self._journal(reply)
        return reply

    async def call_each(self, calls: Iterator[ToolCall]) -> None:
        asked = self.conversation.last_reply
        assert asked is not None and isinstance(asked.body, Reply)
        # The results of one reply share a third of the context that compaction can free.
        free = self.window - self.fixed_tokens - tokens_of(self.run.task)
        room = min(MAX_RESULT_TOKENS, max(free // 3, self.window // 16) // len(asked.body.calls))
        for call in calls:
            self.emit(ToolCalled(call))
            caller = Caller(self.toolbox, self.run.user, asked.generation, self.run.id, call.id, self.emit)
            result = await self.toolbox.call(caller, call)
            result = replace(result, text=clip(result.text, chars_within(room, result.text)))
            self.run = replace(self.run, tool_calls=self.run.tool_calls + 1)
            self._journal(result)
            self.emit(ToolReturned(result))

    async def compact(self, must: bool) -> None:
        async def ask(request: Request) -> Reply:
            self.emit(Progress("Summarizing the earlier messages"))
            return await self._request(request, lambda event: None)

        if summary := await summarize(self.conversation, self.run.task, self.window, ask, must):
            self._records.journal.append(self.run, summary, self.toolbox.gate.clock.now())
            self.conversation.catch_up()

    def finish(self, status: Status, error: str = "") -> Run:
        """End the run. Calls that it leaves open get a result, since providers insist on one for each."""
        for call in self.conversation.unanswered():
            self._journal(
                ToolResult(call.id, call.name, "The run ended before this call finished.", ok=False)
            )
        last = self.conversation.last_reply
        answer = last.body.text if status == "done" and last else ""
        self.run = replace(
            self.run,
            status=status,
            answer=answer,
            error=well_formed(error),
            generation=self._records.history.head(),
        )
        self._records.runs.save(self.run)
        return self.run

    async def _request(self, request: Request, emit: Emit) -> Reply:
        limit = self._config.budget.max_llm_turns_per_run
        if self.run.model_calls >= limit:
            raise Stop(
                f"The run reached its limit of {limit} model calls. Raise budget.max_llm_turns_per_run for more."
            )
        reply = await self._model.reply(request, emit)
        run, usage = self.run, reply.usage
        self.run = replace(
            run,
            model_calls=run.model_calls + 1,
            input_tokens=run.input_tokens + usage.input_tokens,
            output_tokens=run.output_tokens + usage.output_tokens,
            dollars=run.dollars + usage.dollars,
        )
        return reply

    def _journal(self, body: Body) -> None:
        self.conversation.take(self._records.journal.append(self.run, body, self.toolbox.gate.clock.now()))
