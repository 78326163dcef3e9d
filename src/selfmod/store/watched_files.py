"""What each file watch has seen, the events that it has yet to hand over, and the files that the agent is writing."""

import json
import os
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from urllib.parse import quote, unquote

from sqlalchemy import Connection, bindparam, delete, insert, select

from selfmod.core.messages import Json
from selfmod.store.database import AgentRows
from selfmod.store.tables import watched_files as table

# Rows that are not stamps lie under names that no trigger can have.
_CLAIMS, _EVENTS = " claims", " events of "
_BASELINE = ""

_OF_AGENT = table.c.agent == bindparam("agent")
_OF_TRIGGER = (_OF_AGENT, table.c.trigger == bindparam("trigger"))
_ALL = select(table.c.path, table.c.stamp).where(*_OF_TRIGGER)
_ONE = select(table.c.stamp).where(*_OF_TRIGGER, table.c.path == bindparam("path"))
_DROP = delete(table).where(*_OF_TRIGGER, table.c.path == bindparam("path"))


class WatchedFiles(AgentRows):
    @contextmanager
    def read(self) -> Iterator["Rows"]:
        with self._database.read() as connection:
            yield Rows(connection, self._agent)

    @contextmanager
    def write(self, flush: bool = False) -> Iterator["Rows"]:
        """A transaction that no other process comes between."""
        with self._database.write(flush=flush, lock=self._agent) as connection:
            yield Rows(connection, self._agent)


class Rows:
    """The watches' rows, on one connection. A stamp stands for a file's contents, and None for a missing file."""

    def __init__(self, connection: Connection, agent: str) -> None:
        self._connection = connection
        self._agent = agent

    def stamp(self, trigger: str, path: str) -> str | None:
        key = {"agent": self._agent, "trigger": trigger, "path": _stored(path)}
        return self._connection.execute(_ONE, key).scalar()

    def stamps(self, trigger: str) -> dict[str, str]:
        rows = self._connection.execute(_ALL, {"agent": self._agent, "trigger": trigger})
        return {unquote(path, errors="surrogateescape"): stamp for path, stamp in rows if path != _BASELINE}

    def set_stamps(self, trigger: str, user: str, stamps: Mapping[str, str | None]) -> None:
        key = {"agent": self._agent, "trigger": trigger}
        rows = [key | {"path": _stored(path), "user": user, "stamp": stamp} for path, stamp in stamps.items()]
        if rows:
            self._connection.execute(_DROP, rows)
        if kept := [row for row in rows if row["stamp"] is not None]:
            self._connection.execute(insert(table), kept)

    def baseline(self, trigger: str) -> str | None:
        """Names the watch that the trigger's stamps belong to. None before its first start."""
        return self.stamp(trigger, _BASELINE)

    def set_baseline(self, trigger: str, user: str, name: str, stamps: Mapping[str, str]) -> None:
        self._connection.execute(
            delete(table).where(*_OF_TRIGGER), {"agent": self._agent, "trigger": trigger}
        )
        self.set_stamps(trigger, user, {**stamps, _BASELINE: name})

    def keep_only(self, triggers: Collection[str]) -> None:
        kept = [_CLAIMS, *triggers, *(_EVENTS + each for each in triggers)]
        self._connection.execute(
            delete(table).where(table.c.agent == self._agent, table.c.trigger.not_in(kept))
        )

    def events(self, trigger: str) -> dict[str, Json]:
        """Each payload, by its event's id."""
        return {event: json.loads(text) for event, text in self.stamps(_EVENTS + trigger).items()}

    def set_event(self, trigger: str, user: str, event: str, payload: Json) -> None:
        """A payload of None removes it."""
        self.set_stamps(_EVENTS + trigger, user, {event: None if payload is None else json.dumps(payload)})

    def claimed(self, path: str, now: float) -> bool:
        """Whether a call of the agent's is writing this file."""
        return any(until > now for until in self._claims(path).values())

    def set_claim(self, path: str, user: str, call: str, until: float, now: float) -> None:
        """A claim that has run out is removed, this call's included."""
        live = {key: end for key, end in (self._claims(path) | {call: until}).items() if end > now}
        self.set_stamps(_CLAIMS, user, {path: json.dumps(live) if live else None})

    def _claims(self, path: str) -> dict[str, float]:
        claims: dict[str, float] = json.loads(self.stamp(_CLAIMS, path) or "{}")
        return claims


def _stored(path: str) -> str:
    """A file's name need not be valid text."""
    return quote(os.fsencode(path))
