"""An agent's runs. The unfinished ones are its inbox."""

from collections.abc import Sequence
from dataclasses import fields
from typing import Any, Literal

from sqlalchemy import Connection, Row, bindparam, func, insert, literal_column, or_, select, update

from selfmod.core.errors import Busy
from selfmod.core.runs import CANCELLED, Run, RunKind
from selfmod.store.database import Database
from selfmod.store.prepared import Prepared
from selfmod.store.tables import runs

UNFINISHED = ("queued", "running", "waiting")

_FIELDS = [field.name for field in fields(Run)]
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
_INSERT = Prepared(insert(runs))
_COUNT = select(func.count()).where(runs.c.agent == bindparam("agent"))
_QUEUED = Prepared(_COUNT.where(runs.c.status == "queued"))
_SAVE = Prepared(update(runs).where(runs.c.id == bindparam("run")))
_SELECT = select(*(runs.c[name] for name in _FIELDS), runs.c.holder).where(runs.c.agent == bindparam("agent"))
_ORDER = Prepared(select(runs.c.owners_order).where(runs.c.id == bindparam("run")))
_GET = Prepared(_SELECT.where(runs.c.id == bindparam("run")))
_UNFINISHED = _SELECT.where(runs.c.status.in_(UNFINISHED)).order_by(runs.c.position)
_NEXT = Prepared(
    _UNFINISHED.where(runs.c.user == bindparam("user"), runs.c.conversation == bindparam("name")).limit(1)
)


class Runs:
    def __init__(self, database: Database, agent: str) -> None:
        self._database = database
        self._agent = agent

    def new_holder(self) -> str:
        return self._database.new_holder()

    def add(self, run: Run, holder: str | None) -> None:
        with self._database.write() as connection:
            _INSERT.change(connection, vars(run) | {"agent": self._agent, "holder": holder})

    def offer(self, run: Run, holder: str | None, limit: int) -> Run | None:
        """Add an event. Returns the stored run if there is one with its id. Raises `Busy` if `limit` are queued."""
        with self._database.write(lock=self._agent) as connection:
            if known := _GET.first(connection, {"agent": self._agent, "run": run.id}):
                return _run(known)
            if _QUEUED.scalar(connection, {"agent": self._agent}) >= limit:
                raise Busy(
                    f"{self._agent} has {limit:,} events queued, which is its max_queue. Try again later."
                )
            _INSERT.change(connection, vars(run) | {"agent": self._agent, "holder": holder})
        return None

    def queued(self) -> int:
        with self._database.read() as connection:
            return int(_QUEUED.scalar(connection, {"agent": self._agent}))

    def has_queued(self, user: str, conversation: str) -> bool:
        query = _COUNT.where(
            runs.c.status == "queued", runs.c.user == user, runs.c.conversation == conversation
        )
        with self._database.read() as connection:
            return bool(connection.execute(query, {"agent": self._agent}).scalar_one())

    def set_aside(self, limit: int) -> list[Run]:
        ended = _SELECT.where(
            runs.c.status.in_(("failed", "stopped")), runs.c.trigger.is_not(None), runs.c.error != CANCELLED
        )
        with self._database.read() as connection:
            rows = connection.execute(
                ended.order_by(runs.c.position.desc()).limit(limit), {"agent": self._agent}
            )
            return list(map(_run, rows))

    def requeue(self, run_id: str, holder: str | None) -> Run:
        """Put an ended run at the back of the inbox."""
        spent = dict.fromkeys(
            ("model_calls", "tool_calls", "irreversible_calls", "input_tokens", "output_tokens", "dollars"), 0
        )
        following = select(func.max(runs.c.position) + 1).scalar_subquery()
        last = literal_column("DEFAULT") if self._database.shared else following  # A sequence gives it.
        ended = update(runs).where(
            runs.c.agent == self._agent, runs.c.id == run_id, runs.c.status.not_in(UNFINISHED)
        )
        fresh = {
            "status": "queued",
            "error": "",
            "attempts": 0,
            "retry_at": None,
            "root": None,
            "announce_at": None,
            "owners_order": None,
        }
        with self._database.write() as connection:
            connection.execute(ended.values(position=last, holder=holder, **spent, **fresh))
            return _run(_GET.rows(connection, {"agent": self._agent, "run": run_id})[0])

    def adopt(self, holder: str) -> list[Run]:
        """Take over the unfinished runs that no living process holds."""
        rows = self._unfinished()
        dead = [other for other in {row.holder for row in rows} if not self._database.is_alive(other)]
        if dead:
            theirs = or_(*(runs.c.holder == other for other in dead))
            with self._database.write() as connection:
                connection.execute(
                    update(runs)
                    .where(runs.c.agent == self._agent, runs.c.status.in_(UNFINISHED), theirs)
                    .values(holder=holder)
                )
            rows = self._unfinished()
        return [_run(row) for row in rows if dead and row.holder == holder]

    def add_spark(self, spark: Run, holder: str | None, limit: int) -> bool:
        """Add it, unless `limit` sparks are unfinished already."""
        running = select(func.count()).where(
            runs.c.agent == self._agent, runs.c.status.in_(UNFINISHED), runs.c.kind == "spark"
        )
        with self._database.write(lock=self._agent) as connection:
            if has_room := connection.execute(running).scalar_one() < limit:
                _INSERT.change(connection, vars(spark) | {"agent": self._agent, "holder": holder})
        return has_room

    def family(self, root: str) -> list[Run]:
        """The runs that share a budget, in order of arrival."""
        query = select(*_SELECT.selected_columns).where(runs.c.root == root).order_by(runs.c.position)
        with self._database.read() as connection:
            return [_run(row) for row in connection.execute(query)]

    def latest(self, user: str, kind: RunKind, limit: int) -> list[Run]:
        """Oldest first."""
        query = (
            _SELECT.where(runs.c.user == user, runs.c.kind == kind)
            .order_by(runs.c.position.desc())
            .limit(limit)
        )
        with self._database.read() as connection:
            return [_run(row) for row in connection.execute(query, {"agent": self._agent})][::-1]

    def newest(self, limit: int) -> list[Run]:
        """Of any user and kind, newest first."""
        with self._database.read() as connection:
            return [
                _run(row)
                for row in connection.execute(
                    _SELECT.order_by(runs.c.position.desc()).limit(limit), {"agent": self._agent}
                )
            ]

    def in_conversation(self, user: str, conversation: str, limit: int) -> list[Run]:
        """Newest first."""
        query = _SELECT.where(runs.c.user == user, runs.c.conversation == conversation)
        with self._database.read() as connection:
            rows = connection.execute(
                query.order_by(runs.c.position.desc()).limit(limit), {"agent": self._agent}
            )
            return list(map(_run, rows))

    def openers(self, user: str, limit: int) -> list[Run]:
        """The first task of each of a user's conversations, for the latest conversation first."""
        first, last = func.min(runs.c.position).label("first"), func.max(runs.c.position).label("last")
        tasks = select(first, last).where(
            runs.c.agent == self._agent, runs.c.user == user, runs.c.kind == "task"
        )
        ends = tasks.group_by(runs.c.conversation).order_by(last.desc()).limit(limit).subquery()
        query = _SELECT.join(ends, runs.c.position == ends.c.first).order_by(ends.c.last.desc())
        with self._database.read() as connection:
            return list(map(_run, connection.execute(query, {"agent": self._agent})))

    def users(self) -> list[str]:
        with self._database.read() as connection:
            return list(
                connection.execute(
                    select(runs.c.user).where(runs.c.agent == self._agent).distinct()
                ).scalars()
            )

    def save(self, run: Run, flush: bool = True) -> None:
        with self._database.write(flush=flush) as connection:
            save_run(connection, run)

    def get(self, run_id: str) -> Run | None:
        with self._database.read() as connection:
            row = _GET.first(connection, {"agent": self._agent, "run": run_id})
        return _run(row) if row else None

    def unfinished(self) -> list[Run]:
        """In order of arrival."""
        return [_run(row) for row in self._unfinished()]

    def abandoned(self) -> list[Run]:
        """The unfinished runs that no living process is working on."""
        return [_run(row) for row in self._unfinished() if not self._database.is_alive(row.holder)]

    def held_elsewhere(self, run_id: str, holder: str | None) -> bool:
        with self._database.read() as connection:
            other = connection.execute(select(runs.c.holder).where(runs.c.id == run_id)).scalar()
        return other != holder and self._database.is_alive(other)

    def oldest(self, user: str, conversation: str) -> Run | None:
        """The unfinished run whose turn it is."""
        with self._database.read() as connection:
            row = _NEXT.first(connection, {"agent": self._agent, "user": user, "name": conversation})
        return _run(row) if row else None

    def take_next(self, user: str, conversation: str, holder: str) -> Run | None:
        """The conversation's oldest unfinished run, unless another living process holds it."""
        with self._database.read() as connection:
            row = _NEXT.first(connection, {"agent": self._agent, "user": user, "name": conversation})
        if row is None:
            return None
        run, other = _run(row), row[-1]
        if other == holder:
            return run
        if self._database.is_alive(other):
            return None
        take = update(runs).where(runs.c.id == run.id, runs.c.holder == other, runs.c.status.in_(UNFINISHED))
        with self._database.write() as connection:
            taken = connection.execute(take.values(holder=holder)).rowcount
        return self.get(run.id) if taken else None

    def order(self, run_id: str, order: Literal["pause", "stop"] | None) -> None:
        """An order to stop is final."""
        with self._database.write() as connection:
            connection.execute(
                update(runs)
                .where(
                    runs.c.agent == self._agent,
                    runs.c.id == run_id,
                    runs.c.owners_order.is_distinct_from("stop"),
                )
                .values(owners_order=order, announce_at=None)
            )

    def order_for(self, run_id: str) -> str | None:
        with self._database.read() as connection:
            order: str | None = _ORDER.scalar(connection, {"run": run_id})
        return order

    def withdraw(self, run_id: str, error: str) -> bool:
        """Stop a run, if it has not begun."""
        queued = update(runs).where(
            runs.c.agent == self._agent, runs.c.id == run_id, runs.c.status == "queued"
        )
        with self._database.write() as connection:
            return bool(connection.execute(queued.values(status="stopped", error=error)).rowcount)

    def release(self, holder: str) -> None:
        held = update(runs).where(
            runs.c.agent == self._agent, runs.c.status.in_(UNFINISHED), runs.c.holder == holder
        )
        with self._database.write() as connection:
            connection.execute(held.values(holder=None))

    def count_by_status(self) -> dict[str, int]:
        query = select(runs.c.status, func.count()).where(runs.c.agent == self._agent).group_by(runs.c.status)
        with self._database.read() as connection:
            return {status: count for status, count in connection.execute(query)}  # noqa: C416

    def _unfinished(self) -> list[Row[*tuple[Any, ...]]]:
        with self._database.read() as connection:
            return list(connection.execute(_UNFINISHED, {"agent": self._agent}))


def save_run(connection: Connection, run: Run) -> None:
    _SAVE.change(
        connection, {name: value for name, value in vars(run).items() if name not in _FIXED} | {"run": run.id}
    )


def _run(row: Sequence[Any]) -> Run:
    values: list[Any] = [tuple(value) if isinstance(value, list) else value for value in row[: len(_FIELDS)]]
    return Run(*values)
