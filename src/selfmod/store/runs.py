"""An agent's runs: the queue of unfinished ones, and queries for past ones."""

from collections.abc import Sequence
from dataclasses import fields
from datetime import datetime
from functools import cache
from typing import Any, Literal, NamedTuple

from sqlalchemy import (
    ColumnElement,
    Connection,
    Select,
    bindparam,
    func,
    insert,
    literal_column,
    or_,
    select,
    union_all,
    update,
)

from selfmod.core.anonymous_users import is_guest
from selfmod.core.errors import Busy
from selfmod.core.runs import CANCELLED, COUNTERS, RunKind, RunRecord, Status, Wait, WaitReason
from selfmod.store.database import AgentRows
from selfmod.store.prepared_statements import Prepared
from selfmod.store.pruning import Pruning
from selfmod.store.tables import TROUBLED_EVENT, conversations, run_counts, runs
from selfmod.store.waits import HELD, is_suspended

UNFINISHED = ("queued", "running", "waiting")

_SET_ASIDE = ("failed", "stopped")
_FIELDS = [field.name for field in fields(RunRecord) if field.name != "wait"]
_WAIT_AT = RunRecord.__match_args__.index("wait")
_WAIT = ("wait_reason", "wait_since", "wait_until")
_FIXED = {
    "id",
    "user",
    "conversation",
    "task",
    "created_at",
    "options",
    "kind",
    "parent",
    "findings",
    "trigger",
    "hops",
}
_MINE = runs.c.agent == bindparam("agent")
_THIS = runs.c.id == bindparam("run")
_IN_CONVERSATION = (_MINE, runs.c.user == bindparam("user"), runs.c.conversation == bindparam("name"))
_OPEN = runs.c.status.in_(UNFINISHED)
_ARRIVAL = runs.c.position + 0  # To sort by the column itself, a database would walk all runs in its order.

_SELECT = select(*(runs.c[name] for name in (*_FIELDS, *_WAIT)))
_INSERT = Prepared(insert(runs).returning(runs.c.position))
_SAVE = Prepared(update(runs).where(_THIS))
_GET = Prepared(_SELECT.where(_MINE, _THIS))
_ORDERS = Prepared(select(runs.c.owners_order, is_suspended(runs.c.agent)).where(_THIS))
_SUSPENDED = Prepared(select(is_suspended(bindparam("agent"))))
_QUEUED = Prepared(select(func.count()).where(_MINE, runs.c.status == "queued"))
_WAITS = Prepared(select(runs.c.wait_reason).where(_MINE, runs.c.status == "waiting").distinct())
_HOLDERS = Prepared(select(runs.c.holder).where(_MINE, _OPEN).distinct())
_HELD = Prepared(select(runs.c.id).where(_MINE, HELD))
_EARLIER = Prepared(
    _SELECT.where(
        *_IN_CONVERSATION,
        runs.c.position < select(runs.c.position).where(_THIS).correlate(None).scalar_subquery(),
    )
    .order_by(runs.c.position.desc())
    .limit(bindparam("limit"))
)
# One probe of the index for each status, however long the conversation or its queue is.
_FIRSTS = union_all(
    *(
        select(func.min(runs.c.position).label("position")).where(*_IN_CONVERSATION, runs.c.status == status)
        for status in UNFINISHED
    )
).subquery()
_TURN = Prepared(
    select(runs.c.id, runs.c.status, runs.c.holder, HELD, runs.c.wait_reason, runs.c.wait_until).where(
        runs.c.position == select(func.min(_FIRSTS.c.position)).scalar_subquery()
    )
)
_COUNT_ONE = Prepared(
    update(run_counts).where(run_counts.c.agent == bindparam("the_agent")).values(runs=run_counts.c.runs + 1)
)
_TOUCH = Prepared(
    update(conversations).where(
        *(conversations.c[key] == bindparam(f"the_{key}") for key in ("agent", "user", "name"))
    )
)
_adder = cache(Prepared)


class Turn(NamedTuple):
    """The unfinished run that is next in its conversation, without its task. `held` is whether it must wait on."""

    id: str
    status: Status
    holder: str | None
    held: bool
    reason: WaitReason | None
    until: datetime | None


class Place(NamedTuple):
    """Where an unfinished run stands, without its task."""

    id: str
    user: str
    conversation: str


class Runs(AgentRows):
    def add(self, run: RunRecord, holder: str | None) -> None:
        with self._database.write(lock=self._agent) as connection:
            self._insert(connection, run, holder)

    def offer(self, run: RunRecord, holder: str | None, limit: int) -> RunRecord | None:
        """Add an event. Returns the stored run if there is one with its id. Raises `Busy` if `limit` are queued."""
        with self._database.write(lock=self._agent) as connection:
            if known := _GET.first(connection, {"agent": self._agent, "run": run.id}):
                return _run(known)
            if self._queued(connection) >= limit:
                raise Busy(
                    f"{self._agent} has {limit:,} events queued, which is its max_queue. Try again later."
                )
            self._insert(connection, run, holder)
        return None

    def add_spark(self, spark: RunRecord, holder: str | None, limit: int) -> bool:
        """Add it, unless `limit` sparks are unfinished already."""
        running = select(func.count()).where(runs.c.agent == self._agent, _OPEN, runs.c.kind == "spark")
        with self._database.write(lock=self._agent) as connection:
            if has_room := connection.execute(running).scalar_one() < limit:
                self._insert(connection, spark, holder)
        return has_room

    def save(self, run: RunRecord, flush: bool = True) -> None:
        with self._database.write(flush=flush) as connection:
            save_run(connection, run)

    def requeue(self, run_id: str, holder: str | None) -> RunRecord | None:
        """Put a failed or stopped run at the back of the inbox. None if it is no such run."""
        following = select(func.max(runs.c.position) + 1).scalar_subquery()
        last = literal_column("DEFAULT") if self._database.shared else following  # A sequence gives it.
        key = {"agent": self._agent, "run": run_id}
        with self._database.write(lock=self._agent) as connection:
            if not (row := _GET.first(connection, key)) or (run := _run(row)).status not in _SET_ASIDE:
                return None
            again = (
                update(runs)
                .where(runs.c.id == run_id)
                .values(
                    position=last,
                    holder=holder,
                    status="queued",
                    error="",
                    refused=False,
                    attempts=0,
                    spent_earlier={counter: getattr(run, counter) for counter in COUNTERS},
                    root=None,
                    announce_at=None,
                    owners_order=None,
                )
            )
            connection.execute(again)
            return _run(_GET.rows(connection, key)[0])

    def withdraw(self, run_id: str, error: str) -> bool:
        """Stop a run, if it has not begun."""
        return self._update(
            {"status": "stopped", "error": error}, runs.c.id == run_id, runs.c.status == "queued"
        )

    def order(self, run_id: str, order: Literal["pause", "stop"] | None) -> None:
        """An order to stop is final."""
        this = (runs.c.id == run_id, runs.c.owners_order.is_distinct_from("stop"))
        self._update({"owners_order": order, "announce_at": None}, *this)

    def orders(self, run_id: str) -> tuple[str | None, bool]:
        """The owner's order for the run, and whether its agent is suspended."""
        with self._database.read() as connection:
            order, suspended = _ORDERS.first(connection, {"run": run_id}) or (None, False)
        return order, suspended

    def order_for(self, run_id: str) -> str | None:
        return self.orders(run_id)[0]

    def turn(self, user: str, conversation: str, now: datetime) -> Turn | None:
        key = {"agent": self._agent, "user": user, "name": conversation, "now": now}
        with self._database.read() as connection:
            row = _TURN.first(connection, key)
        return Turn(*row) if row else None

    def held(self, now: datetime) -> set[str]:
        """The ids of the waiting runs that cannot go on yet."""
        with self._database.read() as connection:
            return {row[0] for row in _HELD.rows(connection, {"agent": self._agent, "now": now})}

    def end_waits(self, reasons: Sequence[WaitReason]) -> None:
        """Let the runs that wait for these reasons try again now."""
        with self._database.read() as connection:
            waits = _WAITS.rows(connection, {"agent": self._agent})
        if any(reason in reasons for (reason,) in waits):
            self._update(
                {"wait_until": runs.c.wait_since}, runs.c.status == "waiting", runs.c.wait_reason.in_(reasons)
            )

    def new_holder(self) -> str:
        return self._database.new_holder()

    def take(self, turn: Turn, holder: str) -> bool:
        """Hold the run, unless another living process does."""
        return turn.holder == holder or (
            not self._database.is_alive(turn.holder)
            and self._update({"holder": holder}, runs.c.id == turn.id, runs.c.holder == turn.holder, _OPEN)
        )

    def adopt(self, holder: str) -> bool:
        """Take over the unfinished runs that no living process holds. Returns whether there were any."""
        return bool(dead := self._dead_holders()) and self._update({"holder": holder}, _OPEN, or_(*dead))

    def release(self, holder: str) -> None:
        if self.held_by(holder):
            self._update({"holder": None}, _OPEN, runs.c.holder == holder)

    def held_by(self, holder: str) -> list[Place]:
        return self._places(_OPEN, runs.c.holder == holder)

    def held_elsewhere(self, run_id: str, holder: str | None) -> bool:
        with self._database.read() as connection:
            other = connection.execute(select(runs.c.holder).where(runs.c.id == run_id)).scalar()
        return other != holder and self._database.is_alive(other)

    def get(self, run_id: str) -> RunRecord | None:
        with self._database.read() as connection:
            row = _GET.first(connection, {"agent": self._agent, "run": run_id})
        return _run(row) if row else None

    def unfinished(self, limit: int | None = None, user: str | None = None) -> list[RunRecord]:
        """In order of arrival. With a `limit`, the latest."""
        places = self._places(_OPEN) if user is None else self._places(_OPEN, runs.c.user == user)
        return self._of(places[-limit:] if limit else places)

    def abandoned(self) -> list[RunRecord]:
        """The unfinished runs that no living process is working on."""
        return self._of(self._places(_OPEN, or_(*dead))) if (dead := self._dead_holders()) else []

    def has_unbegun(self, user: str, conversation: str) -> bool:
        """Whether a run of the conversation has yet to get its first reply, and is not at work on it."""
        here = (runs.c.user == user, runs.c.conversation == conversation)
        return bool(self._places(runs.c.status.in_(("queued", "waiting")), *here, runs.c.model_calls == 0))

    def set_aside(self, limit: int) -> list[RunRecord]:
        """The events that failed or met a limit, newest first."""
        return self._of(self.places_set_aside(limit))

    def places_set_aside(self, limit: int | None = None) -> list[Place]:
        query = select(runs.c.position, runs.c.id, runs.c.user, runs.c.conversation).where(
            runs.c.agent == self._agent, TROUBLED_EVENT, runs.c.error != CANCELLED
        )
        newest = query.order_by(runs.c.position.desc()).limit(limit)
        with self._database.read() as connection:
            rows = [
                row for each in _SET_ASIDE for row in connection.execute(newest.where(runs.c.status == each))
            ]
        return [Place(*row[1:]) for row in sorted(rows, reverse=True)[:limit]]

    def family(self, root: str) -> list[RunRecord]:
        """The runs that share a budget, in order of arrival."""
        return self._read(_SELECT.where(runs.c.root == root).order_by(_ARRIVAL))

    def latest(self, user: str, kind: RunKind, limit: int) -> list[RunRecord]:
        """Oldest first."""
        return self.newest(limit, runs.c.user == user, runs.c.kind == kind)[::-1]

    def newest(self, limit: int, *conditions: ColumnElement[bool]) -> list[RunRecord]:
        """Newest first."""
        return self._read(_SELECT.where(_MINE, *conditions).order_by(runs.c.position.desc()).limit(limit))

    def in_conversation(self, user: str, conversation: str, limit: int) -> list[RunRecord]:
        """Newest first."""
        return self.newest(limit, runs.c.user == user, runs.c.conversation == conversation)

    def before(self, run: RunRecord, limit: int) -> list[RunRecord]:
        """The runs that came just before it in its conversation, oldest first."""
        key = {"agent": self._agent, "user": run.user, "name": run.conversation, "run": run.id}
        with self._database.read() as connection:
            return [_run(row) for row in reversed(_EARLIER.rows(connection, key | {"limit": limit}))]

    def openers(self, user: str, limit: int) -> list[RunRecord]:
        """The first run of each of a user's conversations, for the latest conversation first."""
        first = select(runs.c.id).where(
            _MINE, runs.c.user == user, runs.c.conversation == conversations.c.name
        )
        query = select(first.order_by(runs.c.position).limit(1).scalar_subquery()).where(
            conversations.c.agent == self._agent, conversations.c.user == user, conversations.c.last > 0
        )
        with self._database.read() as connection:
            ids = connection.execute(
                query.order_by(conversations.c.last.desc()).limit(limit), {"agent": self._agent}
            )
            found = ids.scalars().all()
        return [run for each in found if (run := self.get(each))]

    def users(self) -> list[str]:
        """Those who have a run, but for guests. It takes one probe of the index for each."""
        name = conversations.c.user
        following = Prepared(
            select(func.min(name)).where(conversations.c.agent == self._agent, name > bindparam("after"))
        )
        users = [""]
        with self._database.read() as connection:
            while user := following.scalar(connection, {"after": users[-1]}):
                users.append(user)
        return users[1:]

    def queued(self) -> int:
        """How many count toward `max_queue`."""
        with self._database.read() as connection:
            return self._queued(connection)

    def counts(self) -> tuple[int, int]:
        """How many there have ever been, and how many are unfinished."""
        ever = select(run_counts.c.runs).where(run_counts.c.agent == self._agent)
        unfinished = select(func.count()).where(runs.c.agent == self._agent, _OPEN)
        with self._database.read() as connection:
            return connection.execute(ever).scalar() or 0, connection.execute(unfinished).scalar_one()

    def pruning(self, before: datetime, set_aside: bool) -> Pruning:
        return Pruning(self._database, self._agent, before, set_aside)

    def _insert(self, connection: Connection, run: RunRecord, holder: str | None) -> None:
        """Within a transaction that has the agent's lock."""
        position = _INSERT.scalar(connection, _row(run) | {"agent": self._agent, "holder": holder})
        if not _COUNT_ONE.change(connection, {"the_agent": self._agent}):
            connection.execute(insert(run_counts), {"agent": self._agent, "runs": 1})
        key = {"agent": self._agent, "user": run.user, "name": run.conversation}
        latest = {f"the_{name}": value for name, value in key.items()} | {"last": position}
        if not is_guest(run.user) and not (run.kind == "task" and _TOUCH.change(connection, latest)):
            first = position if run.kind == "task" else 0
            _adder(self._database.insert_new(conversations)).change(connection, key | {"last": first})

    def _queued(self, connection: Connection) -> int:
        count: int = _QUEUED.scalar(connection, {"agent": self._agent})
        if _SUSPENDED.scalar(connection, {"agent": self._agent}):
            held = (runs.c.status == "waiting", runs.c.wait_reason == "suspended")
            query = select(func.count()).where(runs.c.agent == self._agent, *held)
            count += connection.execute(query).scalar_one()
        return count

    def _dead_holders(self) -> list[ColumnElement[bool]]:
        with self._database.read() as connection:
            holders = _HOLDERS.rows(connection, {"agent": self._agent})
        return [runs.c.holder == each for (each,) in holders if not self._database.is_alive(each)]

    def _places(self, *conditions: ColumnElement[bool]) -> list[Place]:
        query = select(runs.c.id, runs.c.user, runs.c.conversation).where(
            runs.c.agent == self._agent, *conditions
        )
        with self._database.read() as connection:
            return [Place(*row) for row in connection.execute(query.order_by(_ARRIVAL))]

    def _of(self, places: Sequence[Place]) -> list[RunRecord]:
        return [run for place in places if (run := self.get(place.id))]

    def _read(self, query: Select[*tuple[Any, ...]]) -> list[RunRecord]:
        with self._database.read() as connection:
            return [_run(row) for row in connection.execute(query, {"agent": self._agent})]

    def _update(self, values: dict[str, Any], *conditions: ColumnElement[bool]) -> bool:
        with self._database.write() as connection:
            statement = update(runs).where(runs.c.agent == self._agent, *conditions).values(values)
            return bool(connection.execute(statement).rowcount)


def save_run(connection: Connection, run: RunRecord) -> None:
    _SAVE.change(
        connection, {name: value for name, value in _row(run).items() if name not in _FIXED} | {"run": run.id}
    )


def _row(run: RunRecord) -> dict[str, Any]:
    row = dict(vars(run))
    wait = row.pop("wait")
    return row | dict(zip(_WAIT, vars(wait).values() if wait else (None, None, None), strict=True))


def _run(row: Sequence[Any]) -> RunRecord:
    *plain, reason, since, until = row
    values: list[Any] = [tuple(value) if isinstance(value, list) else value for value in plain]
    values.insert(_WAIT_AT, Wait(reason, since, until) if reason else None)
    return RunRecord(*values)
