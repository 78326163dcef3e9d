"""The journal: every message of every conversation, written before it is acted on."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import bindparam, insert, select

from selfmod.core.journal import Aside, Body, Contact, JournalEntry, Reload, State, Summary, Use, Withdrawal
from selfmod.core.messages import Json, Note, Reply, ToolCall, ToolResult, Usage, UserMessage
from selfmod.core.runs import RunRecord
from selfmod.store.database import AgentRows
from selfmod.store.prepared_statements import Prepared
from selfmod.store.runs import save_run
from selfmod.store.tables import STATE_ENTRY, journal

_TYPES: dict[str, type[Body]] = {
    "user": UserMessage,
    "note": Note,
    "reply": Reply,
    "result": ToolResult,
    "summary": Summary,
    "contact": Contact,
    "state": State,
    "use": Use,
    "aside": Aside,
    "reload": Reload,
    "withdrawal": Withdrawal,
}
KINDS = {cls: kind for kind, cls in _TYPES.items()}

_INSERT = Prepared(insert(journal).returning(journal.c.id))
_SELECT = select(
    journal.c.id, journal.c.run, journal.c.generation, journal.c.kind, journal.c.body, journal.c.time
).where(
    journal.c.agent == bindparam("agent"),
    journal.c.user == bindparam("user"),
    journal.c.conversation == bindparam("name"),
)
_SINCE = Prepared(_SELECT.where(journal.c.id > bindparam("after")).order_by(journal.c.id))
_OF_RUN = Prepared(
    select(*_SELECT.selected_columns)
    .where(journal.c.run == bindparam("run"), journal.c.id + 0 > bindparam("after"))
    .order_by(journal.c.id + 0)
)
_STATE = Prepared(_SELECT.where(STATE_ENTRY).order_by(journal.c.id.desc()).limit(1))
_SUMMARY = Prepared(_SELECT.where(journal.c.kind == "summary").order_by(journal.c.id.desc()).limit(1))


class Journal(AgentRows):
    def append(self, run: RunRecord, body: Body, time: datetime, flush: bool = True) -> JournalEntry:
        """Add an entry, and save the run's counters with it."""
        row = {
            "agent": self._agent,
            "user": run.user,
            "conversation": run.conversation,
            "run": run.id,
            "generation": run.generation,
            "time": time,
            "kind": KINDS[type(body)],
            "body": _encode(body),
        }
        with self._database.write(flush=flush) as connection:
            entry_id = _INSERT.scalar(connection, row)
            save_run(connection, run)
        return JournalEntry(entry_id, run.id, run.generation, body, time)

    def read(self, user: str, conversation: str, after: int = 0) -> list[JournalEntry]:
        key = {"agent": self._agent, "user": user, "name": conversation, "after": after}
        with self._database.read() as connection:
            return [_entry(row) for row in _SINCE.rows(connection, key)]

    def of_run(self, run: str, kind: str | None = None, after: int = 0) -> list[JournalEntry]:
        with self._database.read() as connection:
            rows = _OF_RUN.rows(connection, {"run": run, "after": after})
        return [_entry(row) for row in rows if kind in (None, row[3])]

    def last_state(self, user: str, conversation: str) -> dict[str, Json]:
        with self._database.read() as connection:
            row = _STATE.first(connection, {"agent": self._agent, "user": user, "name": conversation})
        body = row and _entry(row).body
        return body.value if isinstance(body, State) else {}

    def last_summary(self, user: str, conversation: str) -> Summary | None:
        with self._database.read() as connection:
            row = _SUMMARY.first(connection, {"agent": self._agent, "user": user, "name": conversation})
        body = row and _entry(row).body
        return body if isinstance(body, Summary) else None


def _encode(body: Body) -> dict[str, Json]:
    if isinstance(body, Reply):
        return vars(body) | {"calls": [vars(call) for call in body.calls], "usage": vars(body.usage)}
    return vars(body)


def _entry(row: Sequence[Any]) -> JournalEntry:
    entry_id, run, generation, kind, body, time = row
    if kind == "reply":
        body |= {"calls": tuple(ToolCall(**call) for call in body["calls"]), "usage": Usage(**body["usage"])}
    elif kind == "summary":
        body["sources"] = tuple(body["sources"])
    return JournalEntry(entry_id, run, generation, _TYPES[kind](**body), time)
