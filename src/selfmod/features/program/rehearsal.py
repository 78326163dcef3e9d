"""Takes a candidate program through scripted scenarios. Nothing in them is real."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace

from selfmod.core.messages import Json, Message, Note, Reply, ToolCall, ToolResult, ToolSpec, UserMessage
from selfmod.core.names import DEFAULT_USER
from selfmod.features.program.api import ProgramFault, Question
from selfmod.features.program.step import Pace, sandboxed_step
from selfmod.sandbox import Worker

MAX_STEPS = 12
MAX_ASKS = 24
ANSWER = "It is Paris."

_LOOK_UP = ToolSpec("look_up", "Look up a fact.", {"type": "object"})
_SAMPLES: dict[str, Json] = {"integer": 1, "number": 1, "boolean": True, "array": [], "object": {}}


@dataclass(frozen=True)
class Scenario:
    """The model makes each round of calls, and then gives `ANSWER` whatever it is asked."""

    name: str
    task: str
    rounds: tuple[tuple[tuple[str, str], ...], ...] = ()
    tools_work: bool = True


SCENARIOS = (
    Scenario("answer a question", "What is the capital of France?"),
    Scenario(
        "call a tool",
        "Look up the capital of France.",
        ((("look_up", "{}"), ("look_up", '{"again": true}')),),
    ),
    Scenario(
        "survive a tool's error",
        "Look up the capital of France.",
        ((("look_up", '{"cut": '),), (("no_such_tool", "{}"),)),
        tools_work=False,
    ),
    Scenario(
        "edit itself",
        "Read your program, edit it, and name the capital of France.",
        ((("read_source", '{"path": "program.py"}'),), (("edit_source", '{"path": "program.py"}'),)),
    ),
)


async def rehearse(
    worker: Worker, source: str, scenario: Scenario, models: list[str], tools: Sequence[ToolSpec]
) -> str:
    """What went wrong, if anything."""
    backend, pace = _Rehearsal(scenario, models, tools), Pace()
    try:
        while backend.steps < MAX_STEPS:
            step = await sandboxed_step(worker, source, backend, "rehearsal")
            pace.observe(step)
            backend.steps, backend.state = backend.steps + 1, step.state
            if step.finished:
                return backend.verdict(step.answer)
    except ProgramFault as fault:
        return str(fault)
    return f"It had not finished after {MAX_STEPS} steps."


class _Rehearsal:
    def __init__(self, scenario: Scenario, models: list[str], tools: Sequence[ToolSpec]) -> None:
        self.system_prompt = "You are a careful assistant."
        self.tools: Sequence[ToolSpec] = [*tools, _LOOK_UP]
        self.models = models
        self.steps = self._asks = 0
        self.state: dict[str, Json] = {}
        self._scenario = scenario
        self._rounds = list(scenario.rounds)
        self._messages: list[Message] = [UserMessage(scenario.task)]
        self._open: list[ToolCall] = []
        self._offered: set[str] = set()
        self._called_own: set[str] = set()
        self._ran: set[str] = set()
        self._last = ""

    def verdict(self, answer: str | None) -> str:
        wanted = (
            {name for calls in self._scenario.rounds for name, _ in calls}
            if self._scenario.tools_work
            else set()
        )
        if hidden := (wanted - {"look_up"}) - self._offered:
            return f"It never offered the model {min(hidden)}, so it could not be changed again."
        if skipped := wanted - self._ran:
            return f"The model's call to {min(skipped)} was never dispatched."
        given = self._last if answer is None else answer
        return (
            ""
            if ANSWER in given
            else f"The model answered {ANSWER!r}, and the run's answer was {given[:200]!r}."
        )

    def view(self) -> dict[str, Json]:
        fixed = {"task": self._scenario.task, "user": DEFAULT_USER, "generation": 1}
        return fixed | {"steps": self.steps, "state": self.state, "context_used": 0.3 * self.steps}

    def messages(self) -> Sequence[Message]:
        return self._messages

    def unanswered(self) -> list[ToolCall]:
        return self._open

    async def ask(self, question: Question) -> Reply:
        self._count()
        self._offered |= {tool.name for tool in question.tools}
        calls: Sequence[tuple[str, str]] = ()
        if any(tool in self.tools for tool in question.tools):
            calls = self._rounds.pop(0) if self._rounds else ()
        elif question.tools and question.tools[0].name not in self._called_own:
            # Only the program's own tools are on offer, as in a planning phase, so a model would call one.
            own = question.tools[0]
            self._called_own.add(own.name)
            sample = {
                key: _SAMPLES.get(str(s.get("type")), ANSWER)
                for key, s in own.parameters["properties"].items()
            }
            calls = [(own.name, json.dumps(sample))]
        self._open = [ToolCall(f"call_{self._asks}_{n}", *call) for n, call in enumerate(calls)]
        self._last = "" if calls else ANSWER
        self._messages.append(reply := Reply(self._last, tuple(self._open)))
        return reply

    async def dispatch(self, calls: Sequence[ToolCall]) -> list[ToolResult]:
        results = [replace(await self.use(call.name, call.arguments), call_id=call.id) for call in calls]
        for result in results:
            self.resolve(result)
        return results

    def resolve(self, result: ToolResult) -> None:
        self._open = [call for call in self._open if call.id != result.call_id]
        self._messages.append(result)

    async def use(self, name: str, arguments: str) -> ToolResult:
        self._ran.add(name)
        works = self._scenario.tools_work
        return ToolResult("", name, "Paris" if works else "RuntimeError: it broke", works)

    async def consult(self, text: str, system: str, model: str) -> str:
        self._count()
        return ANSWER

    def note(self, text: str) -> None:
        self._messages.append(Note(text))

    async def compact(self, must: bool) -> None:
        """There is never enough here to summarize."""

    def _count(self) -> None:
        self._asks += 1
        if self._asks > MAX_ASKS:
            raise ProgramFault(
                f"It asked the model more than {MAX_ASKS} times, for a task that needs three at most."
            )
