"""Removes old runs, with their journals."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import ColumnElement, Connection, Table, and_, delete, exists, func, select

from selfmod.core.runs import CANCELLED, EVENTS, MESSAGES
from selfmod.store.database import Database
from selfmod.store.stored_values import turn_key
from selfmod.store.tables import STATE_ENTRY, approvals, conversations, journal, marks, runs

BATCH = 200

_ENDED = ("done", "stopped", "failed")


@dataclass(frozen=True)
class Pruning:
    """Each step removes one batch in a short transaction, and yields its size.

    A run stays if it, or a later task of its chat, did anything after `before`, and if a run that shares its budget
    is unfinished. Unless `set_aside`, so does an event that still has to be done.
    """

    database: Database
    agent: str
    before: datetime
    set_aside: bool

    def __iter__(self) -> Iterator[int]:
        relative, after = runs.alias(), 0
        last = (
            select(relative.c.status.not_in(_ENDED) | (relative.c.created_at >= self.before))
            .where(*(relative.c[key] == runs.c[key] for key in ("agent", "user", "conversation")))
            .order_by(relative.c.position.desc())
        )
        in_use = last.limit(1).scalar_subquery()
        removable = and_(
            runs.c.status.in_(_ENDED),
            runs.c.created_at < self.before,
            ~exists().where(journal.c.run == runs.c.id, journal.c.time >= self.before),
            ~exists().where(relative.c.root == runs.c.root, relative.c.status.not_in(_ENDED)),
            runs.c.conversation.startswith(EVENTS) | runs.c.conversation.startswith(MESSAGES) | ~in_use,
        )
        if not self.set_aside:
            removable &= runs.c.trigger.is_(None) | (runs.c.status == "done") | (runs.c.error == CANCELLED)
        query = select(runs.c.position, runs.c.id, runs.c.user, runs.c.conversation, runs.c.created_at)
        query = query.add_columns(removable.label("removable")).order_by(runs.c.position).limit(BATCH)
        while True:
            with self.database.write(flush=False, lock=self.agent) as connection:
                rows = connection.execute(
                    query.where(runs.c.agent == self.agent, runs.c.position > after)
                ).all()
                old = [row for row in rows if row.removable]
                self._remove(
                    connection, [row.id for row in old], {(row.user, row.conversation) for row in old}
                )
            yield len(old)
            if all(row.created_at >= self.before for row in rows):  # They are in order of arrival.
                return
            after = rows[-1].position

    def _remove(self, connection: Connection, ids: Sequence[str], places: set[tuple[str, str]]) -> None:
        connection.execute(delete(journal).where(journal.c.run.in_(ids), journal.c.kind != "state"))
        connection.execute(delete(runs).where(runs.c.id.in_(ids)))
        # A decision about a change stays: it is part of the history, and a rejection holds for ever.
        calls = (approvals.c.agent == self.agent, approvals.c.run.in_(ids), approvals.c.kind == "call")
        connection.execute(delete(approvals).where(*calls))
        for user, name in places:
            # An edited program's state is journaled when it changes. A trigger keeps its last, however old.
            states = and_(self._in(journal, user, name), STATE_ENTRY)
            last = connection.execute(select(func.max(journal.c.id)).where(states)).scalar()
            if last:
                kept = last if name.startswith((EVENTS, MESSAGES)) else 0
                gone = ~exists().where(runs.c.id == journal.c.run)
                connection.execute(delete(journal).where(states, gone, journal.c.id != kept))
            if not connection.execute(select(runs.c.id).where(self._in(runs, user, name)).limit(1)).first():
                connection.execute(delete(conversations).where(self._in(conversations, user, name)))
                turn = turn_key(self.agent, user, name)
                connection.execute(delete(marks).where(marks.c.agent == self.agent, marks.c.name == turn))

    def _in(self, table: Table, user: str, conversation: str) -> ColumnElement[bool]:
        name = table.c.name if table is conversations else table.c.conversation
        return and_(table.c.agent == self.agent, table.c.user == user, name == conversation)
