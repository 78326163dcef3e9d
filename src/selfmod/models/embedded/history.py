"""A request's messages, as the steering needs them."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from selfmod.core.messages import Json, Message, Note, Reply, Request, ToolCall, ToolResult, UserMessage
from selfmod.core.model_phrases import CALL_FAILED, REFUSED, RETURNED
from selfmod.models.embedded import prompts, values
from selfmod.models.embedded.engine import Turn

CREATE, UPDATE = "create_tool", "update_tool"


@dataclass(frozen=True)
class Attempt:
    """A call made for the current task, and what came of it."""

    call: ToolCall
    result: ToolResult

    @property
    def wrote_code(self) -> bool:
        return self.call.name in (CREATE, UPDATE)

    @property
    def refused(self) -> bool:
        return not self.result.ok and self.result.text.startswith(REFUSED)

    @property
    def tool(self) -> str:
        """The tool that was written or called."""
        try:
            arguments: Json = json.loads(self.call.arguments)
            return str(arguments["tool_name"]) if self.wrote_code else self.call.name
        except (ValueError, KeyError, TypeError):
            return self.call.name

    @property
    def value(self) -> str | None:
        """What the tool returned, if it ran."""
        if not self.result.ok:
            return None
        if not self.wrote_code:
            return self.result.text
        _, marker, value = self.result.text.partition(RETURNED)
        return value if marker else None

    @property
    def problem(self) -> str:
        if self.result.ok:
            return prompts.NO_RESULT
        if self.refused:
            return self.result.text.removeprefix(REFUSED)[:300]
        # A traceback ends with what matters.
        lines = self.result.text.split(CALL_FAILED, 1)[-1].strip().splitlines()
        return lines[-1].strip()[:300] if lines else prompts.NO_RESULT


@dataclass(frozen=True)
class History:
    """`previous` is the exchange before the task, as question and answer."""

    task: str
    previous: tuple[str, str] | None
    attempts: tuple[Attempt, ...]


def read_history(messages: Sequence[Message]) -> History:
    task, answer, previous = "", "", None
    calls: list[ToolCall] = []
    attempts: list[Attempt] = []
    for message in messages:
        match message:
            case UserMessage(text):
                previous = (task, answer) if task and answer else None
                task, answer, attempts = values.with_new_values(task, text) or text, "", []
            case Note(text) if not task:
                task = text
            case Reply():
                answer, calls = message.text or answer, list(message.calls)
            case ToolResult() if calls:
                attempts.append(Attempt(calls.pop(0), message))
    return History(task.strip(), previous, tuple(attempts))


def system_turns(request: Request) -> list[Turn]:
    return [("system", request.system)] if request.system.strip() else []


def chat_turns(request: Request) -> list[Turn]:
    """The conversation in the roles that every chat template knows, alternating as many demand."""
    turns = system_turns(request)

    def add(turn: Turn) -> None:
        if turns and turns[-1][0] == turn[0]:
            turn = (turn[0], f"{turns.pop()[1]}\n\n{turn[1]}")
        turns.append(turn)

    for message in request.messages:
        match message:
            case UserMessage(text):
                add(("user", text))
            case Note(text):
                add(("user", prompts.NOTE.format(text=text)))
            case Reply(text) if text:
                add(("assistant", text))
            case ToolResult(name=name, text=text, ok=ok) if name not in (CREATE, UPDATE):
                form = prompts.TOOL_RESULT if ok else prompts.TOOL_FAILURE
                add(("user", form.format(name=name, text=text)))
    if request.messages and isinstance(request.messages[-1], ToolResult):
        add(("user", prompts.USE_RESULT.format(task=read_history(request.messages).task)))
    return turns
