"""A conversation as the model sees it, rebuilt from the journal."""

import re
import secrets
from collections.abc import Collection, Sequence
from dataclasses import replace

from selfmod.core.journal import Contact, JournalEntry, State, Summary, Use, Withdrawal
from selfmod.core.messages import Message, Note, Reply, ToolCall, ToolResult, UserMessage
from selfmod.core.text import well_formed
from selfmod.core.tokens import tokens_in
from selfmod.store.journal import Journal

MAX_SOURCES = 50

_CALL_ID = re.compile(r"[A-Za-z0-9_-]{1,40}")


class Conversation:
    """Results are journaled as they finish, and join `messages` together, in the order of their calls.

    `sources` are the untrusted texts that it has read. `begun` has the first effect of each open call that has
    had one. `run` is the last run to have started, and `repeats` how often its most frequent step has come up.
    With `only`, it holds the messages of those runs alone.
    """

    def __init__(self, journal: Journal, user: str, name: str, only: Sequence[str] = ()) -> None:
        self._journal, self._user, self._name, self.only = journal, user, name, only
        self.run: str | None = None
        self.repeats = 0
        self._steps: dict[int, set[int]] = {}
        self._reset(None if only else journal.last_summary(user, name))

    def _reset(self, summary: Summary | None) -> None:
        self.summary = summary
        self.unsummarized = 0  # The tokens that it had when a summary last failed.
        self.messages: list[Message] = []
        # The journal entry of each message; 0 for those that a summary supplies.
        self.positions: list[int] = []
        self.runs: list[str | None] = []  # The run of each message.
        self.tokens = 0
        self.last_reply: JournalEntry | None = None
        self.seen = summary.keep_from - 1 if summary else 0
        self._open: dict[str, JournalEntry | None] = {}
        self._deferred: list[tuple[int, Note]] = []
        self._call_ids: set[str] = set()
        self.begun: dict[str, str] = {}
        self.results: dict[str, ToolResult] = {}
        self.uses: dict[str, ToolResult] = {}
        self.state = summary.state if summary else {}
        self.sources = dict.fromkeys(summary.sources if summary else ())
        if summary:
            self._add(0, Note(f"Summary of the conversation so far:\n{summary.text}"))
            if summary.task is not None:
                self._add(0, UserMessage(summary.task))

    def catch_up(self) -> None:
        """Read what has been journaled since, by this process or another."""
        entries = self._unread()
        summaries = [entry.body for entry in entries if isinstance(entry.body, Summary)]
        if summaries and summaries[-1] != self.summary:
            self._reset(summaries[-1])
            entries = self._unread()
        for entry in entries:
            self.take(entry)
        if self.only:
            self.state = self._journal.last_state(self._user, self._name)

    def _unread(self) -> list[JournalEntry]:
        if self.only:
            entries = (each for run in self.only for each in self._journal.of_run(run, after=self.seen))
            return sorted(entries, key=lambda entry: entry.id)
        return self._journal.read(self._user, self._name, after=self.seen)

    def take(self, entry: JournalEntry) -> None:
        self.seen = entry.id
        if entry.run != self.run and isinstance(entry.body, UserMessage | Reply | ToolResult):
            self.run = entry.run
            self.forget_steps()
        if isinstance(entry.body, UserMessage):
            self.uses, self.begun = {}, {}
        match entry.body:
            case Contact(call_id, action, effect, source):
                if source and len(self.sources) < MAX_SOURCES:
                    self.sources[source] = None
                if effect and call_id:
                    self.begun.setdefault(call_id, action)
            case Summary(task=task) if task is not None and entry.body == self.summary:
                self.runs = [
                    entry.run if n == 1 and not self.positions[n] else run for n, run in enumerate(self.runs)
                ]
            case Withdrawal():
                self._withdraw(entry.run)
            case State(value):
                self.state = value
            case Use(call_id, name, _, text, ok):
                self.uses[call_id] = ToolResult(call_id, name, text, ok)
            case Reply() as reply:
                self.results = {}
                self._add(entry.id, reply, entry.run)
                self.last_reply = entry
                self._open = {call.id: None for call in reply.calls}
                self._call_ids.update(self._open)
            case ToolResult() as result:
                self._open[result.call_id], self.results[result.call_id] = entry, result
                if all(self._open.values()):
                    for each in self._open.values():
                        assert each is not None and isinstance(each.body, ToolResult)
                        self._add(each.id, each.body, each.run)
                    self._count_step(entry.id)
                    for position, note in self._deferred:
                        self._add(position, note, entry.run)
                    self.begun = {key: action for key, action in self.begun.items() if key not in self._open}
                    self._open, self._deferred = {}, []
            case Note() as note if self._open:  # Nothing may come between a reply and its results.
                self._deferred.append((entry.id, note))
            case UserMessage() | Note() as message:
                self._add(entry.id, message, entry.run)

    def forget_steps(self) -> None:
        self.repeats, self._steps = 0, {}

    def unanswered(self) -> list[ToolCall]:
        """The calls of the last reply that have no result yet."""
        if not self._open or self.last_reply is None:
            return []
        assert isinstance(self.last_reply.body, Reply)
        return [call for call in self.last_reply.body.calls if self._open[call.id] is None]

    def called_earlier(self, meta_tools: Collection[str]) -> list[str]:
        """The tools that the task before this one called, in order."""
        starts = [n for n, message in enumerate(self.messages) if isinstance(message, UserMessage)]
        earlier = self.messages[starts[-2] : starts[-1]] if len(starts) > 1 else []
        return [
            _callee(call, meta_tools)
            for message in earlier
            if isinstance(message, Reply)
            for call in message.calls
        ]

    def quotes(self, text: str) -> bool:
        """Whether `text` came in from a user, a tool or the host."""
        return any(text in message.text for message in self.messages if not isinstance(message, Reply))

    def admit(self, reply: Reply) -> Reply:
        """The reply as it can be stored and sent back. Some servers repeat call ids, or give none."""
        taken: set[str] = set()
        calls = []
        for call in reply.calls:
            usable = _CALL_ID.fullmatch(call.id) and call.id not in self._call_ids and call.id not in taken
            call_id = call.id if usable else f"call_{secrets.token_hex(8)}"
            taken.add(call_id)
            calls.append(ToolCall(call_id, well_formed(call.name), well_formed(call.arguments)))
        return replace(reply, text=well_formed(reply.text), calls=tuple(calls))

    def _count_step(self, position: int) -> None:
        reply, *results = self.messages[-len(self._open) - 1 :]
        assert isinstance(reply, Reply)
        step = hash(
            (*((call.name, call.arguments) for call in reply.calls), *(result.text for result in results))
        )
        # Positions, not a count, since a compaction reads the kept entries again.
        self._steps.setdefault(step, set()).add(position)
        self.repeats = max(self.repeats, len(self._steps[step]))

    def _withdraw(self, run: str) -> None:
        kept = [each for each in zip(self.positions, self.messages, self.runs, strict=True) if each[2] != run]
        self.positions, self.messages, self.runs, self.tokens = [], [], [], 0
        for each in kept:
            self._add(*each)
        if self.run == run:  # If it is retried, it starts anew.
            self.run = None

    def _add(self, position: int, message: Message, run: str | None = None) -> None:
        self.runs.append(run)
        self.messages.append(message)
        self.positions.append(position)
        self.tokens += tokens_in(message)


def _callee(call: ToolCall, meta_tools: Collection[str]) -> str:
    """`call_tool` and `create_tool` name it in their arguments."""
    named = call.name in meta_tools and re.search(r'"tool_name"\s*:\s*"([\w-]+)"', call.arguments)
    return named[1] if named else call.name
