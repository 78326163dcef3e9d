"""What the embedded model does next. All state is read from the request's messages."""

import json
import re
import uuid
from collections.abc import Mapping
from dataclasses import replace
from typing import TypeAlias

from selfmod.core.messages import Json, MetaToolSpec, Note, Reply, Request, ToolCall, ToolSpec, UserMessage
from selfmod.core.model_phrases import COPY_OF, IMPROVE, REFLECT
from selfmod.models.embedded import (
    answering,
    calling,
    learning,
    matching,
    memory_cues,
    prompts,
    reflecting,
    studying,
    task_templates,
    values,
)
from selfmod.models.embedded.asker import Asker
from selfmod.models.embedded.engine import Prompt
from selfmod.models.embedded.history import CREATE, UPDATE, Attempt, read_history
from selfmod.models.embedded.source import Sketch
from selfmod.models.embedded.writer import Unwritable, Writer

Move: TypeAlias = str | ToolCall

MAX_ATTEMPTS = 4
_REFERS_BACK = re.compile(
    r"^(and|now|also|then|what about|how about)\b|\b(of|to|by|for|in|is|\w+e|\w+t) (it|that|those|them)\W*$"
    r"|\b(same|again|instead|previous|the result|that (one|number|result|in|to|by))\b",
    re.IGNORECASE,
)


def _call(name: str, arguments: Mapping[str, Json]) -> ToolCall:
    return ToolCall(f"call_{uuid.uuid4().hex[:16]}", name, json.dumps(arguments))


class Steering:
    def __init__(self, asker: Asker, request: Request) -> None:
        self._asker = asker
        self._request = request
        self._history = read_history(request.messages)
        self._task = self._history.task
        self._offered = {tool.name: tool for tool in request.tools}
        # A tool with a template is right for tasks of that wording, and nothing is known of it for any other.
        self._templated = [tool for tool in request.tools if task_templates.template_in(tool)]
        self._callable = [
            tool
            for tool in request.tools
            if tool.name not in (CREATE, UPDATE)
            and tool not in self._templated
            and learning.is_within_reach(self._task, tool)
        ]

    async def next_move(self) -> Move:
        """An answer, already emitted, or one call."""
        attempts = self._history.attempts
        match self._request.messages:
            case [*earlier, Reply(text=cut, ending="length"), Note()]:
                return await answering.go_on(self._asker, replace(self._request, messages=earlier), cut)
        if not self._task or not (self._offered or attempts):
            return await answering.chat(self._asker, self._request)
        if self._task.startswith(REFLECT) and learning.SELF_PROMPT in self._offered:
            edit = await reflecting.next_edit(self._asker, self._task, self._request.system, attempts)
            if edit:
                return _call(learning.SELF_PROMPT, edit)
            return answering.say(self._asker, reflecting.summary(attempts))
        if self._task.startswith(IMPROVE):
            # Its earlier tries can no longer be counted.
            summarized = isinstance(self._request.messages[0], Note)
            if not summarized and (
                change := await studying.next_try(self._asker, self._task, self._offered, attempts)
            ):
                return _call(*change)
            passed = attempts and attempts[-1].result.ok
            return answering.say(self._asker, attempts[-1].result.text if passed else prompts.NOTHING_PASSED)
        if attempts and (words := learning.acknowledgement(attempts[-1])):
            return answering.say(self._asker, words)
        if templated := task_templates.templated(self._task, self._templated):
            if not attempts:
                return _call(templated[0].name, templated[1])
            if attempts[0].value:
                return answering.say(self._asker, attempts[0].value)
            # The task only looked like one of that kind.
            attempts = attempts[1:]
            self._history = replace(self._history, attempts=attempts)
        await self._resolve_follow_up()
        try:
            return await (self._react(attempts[-1]) if attempts else self._begin())
        except Unwritable as error:
            return self._give_up(str(error))

    async def _resolve_follow_up(self) -> None:
        if self._history.previous is None or not _REFERS_BACK.search(values.unquoted(self._task)):
            return
        question, answer = self._history.previous
        request = prompts.REWRITE_REQUEST.format(
            question=question[:400], answer=answer[:400], task=self._task
        )
        turns = [*prompts.REWRITE, ("user", request)]
        full = await self._asker.ask(Prompt(turns, prompts.REWRITE_OPENING, stop=["\n"], max_tokens=150))
        if full.whole and full.text.strip():
            self._task = full.text.strip()

    async def _begin(self) -> Move:
        if tool := matching.asked_alike(self._task, self._callable):
            return await self._use(tool)
        kind = await calling.classify(self._asker, self._task)
        if kept := await self._keep(kind):
            return kept
        if memories := learning.recalled_for(self._request, self._task):
            return await answering.recall(self._asker, self._request, self._task, memories)
        candidates = [tool for tool in self._callable if matching.is_eligible(self._task, tool)]
        if kind == prompts.COMPUTE:
            candidates = [tool for tool in candidates if matching.is_named(self._task, tool)]
        elif kind == prompts.TALK:  # To choose among none costs no time.
            candidates = [
                t
                for t in candidates
                if not isinstance(t, MetaToolSpec) or matching.shares_a_word(self._task, t)
            ]
        # Shared words are better evidence than this model's choice, which only settles the rest.
        favourite = matching.clear_favourite(self._task, candidates) if kind != prompts.TALK else None
        if tool := favourite or await calling.pick(self._asker, self._task, candidates):
            return await self._use(tool)
        if kind == prompts.COMPUTE:
            writer = Writer(self._asker, self._task)
            sketch = await writer.sketch()
            for tool in self._callable:
                if sketch and matching.does_the_same(sketch, self._task, tool):
                    return await self._use(tool)
            if CREATE in self._offered:
                return await self._write(writer, sketch)
        return await answering.chat(self._asker, self._request)

    async def _keep(self, kind: str) -> ToolCall | None:
        """A call that saves the message, if it is the user's own and is meant to last."""
        said = self._history.task
        if not any(isinstance(m, UserMessage) and m.text.strip() == said for m in self._request.messages):
            return None
        if kind == prompts.COMPUTE and not memory_cues.is_personal(said):
            return None
        kept = await learning.keep(self._asker, self._request, said)
        return _call(*kept) if kept else None

    async def _react(self, last: Attempt) -> Move:
        tool = self._offered.get(last.tool)
        own = last.wrote_code or (tool is not None and matching.is_own(tool))
        if last.value is not None:
            if own and last.value.strip() not in ("", "null"):
                return await answering.report(self._asker, self._request, self._task, last.value)
            if not own:
                return await self._relay(last.value)
        elif last.result.ok:  # Stored or held for approval, but not called.
            if tool and len(self._history.attempts) < MAX_ATTEMPTS:
                return await self._use(tool)
            return answering.say(self._asker, last.result.text)
        original = (
            self._offered.get(last.result.text.partition(COPY_OF)[2].partition(".")[0])
            if last.refused
            else None
        )
        if original and len(self._history.attempts) < MAX_ATTEMPTS:
            return await self._use(original)
        failures = len(self._history.attempts)
        if failures >= MAX_ATTEMPTS:
            return self._give_up(last.problem)
        if tool and not last.wrote_code and failures == 1:
            retry = await self._use(tool, last)
            if retry.arguments != last.call.arguments:
                return retry
        if not own or CREATE not in self._offered:
            return self._give_up(last.problem)
        writer = Writer(self._asker, self._task, last.problem, temperature=0.2 + 0.2 * failures)
        return await self._write(writer, await writer.sketch())

    async def _relay(self, result: str) -> str:
        """Answer from the result of a tool that somebody else wrote."""
        if re.fullmatch(r"[\w.+/=:-]*\d[\w.+/=:-]*", result):
            return await answering.report(self._asker, self._request, self._task, result)
        return await answering.chat(self._asker, self._request)

    async def _use(self, tool: ToolSpec, failed: Attempt | None = None) -> ToolCall:
        return _call(tool.name, await calling.fill(self._asker, self._task, tool, failed))

    async def _write(self, writer: Writer, sketch: Sketch | None) -> ToolCall:
        written = await writer.write(sketch)
        attempts = self._history.attempts
        # Only a tool written for this task is overwritten. An older one works for the tasks that it has done.
        stored = [a.tool for a in attempts if a.wrote_code and not a.refused and a.tool in self._offered]
        if stored and UPDATE in self._offered and not attempts[-1].refused:
            written = written.renamed(stored[-1])
            name, extra = UPDATE, {"reason": attempts[-1].problem}
        else:
            taken = {*self._offered, *(attempt.tool for attempt in attempts)}
            names = [written.name, *(f"{written.name}_{n}" for n in range(2, len(taken) + 3))]
            written = written.renamed(next(name for name in names if name not in taken))
            name, extra = CREATE, {}
        arguments = {"tool_name": written.name, "python_code": written.code, "call_with": written.arguments}
        return _call(name, arguments | extra)

    def _give_up(self, problem: str) -> str:
        return answering.say(self._asker, prompts.GAVE_UP.format(problem=problem))
