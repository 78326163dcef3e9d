"""The store's side of work on several machines: which runs to tell Temporal of, and who may work on one."""

from collections.abc import Collection
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from sqlalchemy import Update, bindparam, func, or_, select, update

from selfmod.core.errors import Moved
from selfmod.store.database import Database
from selfmod.store.runs import UNFINISHED, Turn
from selfmod.store.stored_values import StoredValues, lane_of, turn_key
from selfmod.store.tables import Time, runs
from selfmod.store.waits import HELD

BATCH = 200
TO_TELL = timedelta(seconds=5)
REMINDER = timedelta(seconds=60)

_NEVER = datetime(9999, 1, 1, tzinfo=UTC)
_WORKER = ":worker"
_DUE = (
    select(runs.c.position)
    .where(runs.c.status.in_(UNFINISHED), runs.c.agent == func.any(bindparam("agents")), ~HELD)
    .where(or_(runs.c.announce_at.is_(None), runs.c.announce_at <= bindparam("now", type_=Time)))
    .order_by(runs.c.announce_at.nulls_first(), runs.c.position)
    .limit(BATCH)
    .with_for_update(skip_locked=True)
)
_PICK = (
    update(runs)
    .where(runs.c.position.in_(_DUE))
    .values(announce_at=bindparam("until"))
    .returning(runs.c.id, runs.c.agent, runs.c.user, runs.c.conversation)
)
_NAME = update(runs).where(runs.c.id == bindparam("run"))


class News(NamedTuple):
    """A run to tell Temporal of. `conversation` is a digest, since its name and its user's may be private."""

    run: str
    agent: str
    conversation: str


class TemporalOutbox:
    """The table of runs is an outbox: a run is stored first, and Temporal is told of it again until it has ended."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def news(self, agents: Collection[str], now: datetime) -> list[News]:
        """No other worker gets the same for a while. They come up again unless `told` follows."""
        with self._database.write(flush=False) as connection:
            rows = connection.execute(
                _PICK, {"agents": list(agents), "now": now, "until": now + TO_TELL}
            ).all()
            news = [News(row.id, row.agent, lane_of(row.agent, row.user, row.conversation)) for row in rows]
            if news:
                connection.execute(_NAME, [{"run": each.run, "lane": each.conversation} for each in news])
        return news

    def place_of(self, agent: str, conversation: str) -> tuple[str, str] | None:
        """The user and the conversation that a digest stands for."""
        query = select(runs.c.user, runs.c.conversation).where(
            runs.c.lane == conversation, runs.c.agent == agent
        )
        with self._database.read() as connection:
            row = connection.execute(query.limit(1)).first()
        return (row.user, row.conversation) if row else None

    def told(self, news: Collection[News], now: datetime) -> None:
        untouched = (runs.c.id.in_([each.run for each in news]), runs.c.announce_at == now + TO_TELL)
        with self._database.write(flush=False) as connection:
            connection.execute(update(runs).where(*untouched).values(announce_at=now + REMINDER))

    def park(self, agent: str, place: tuple[str, str], run: str) -> None:
        """Tell of a waiting run as soon as it can go on, and until then of none that is queued behind it."""
        with self._database.write() as connection:
            connection.execute(update(runs).where(runs.c.id == run).values(announce_at=None))
            behind = _queued_in(agent, place).where(runs.c.announce_at.is_distinct_from(_NEVER))
            connection.execute(behind.values(announce_at=_NEVER))

    def claim(self, agent: str, place: tuple[str, str], run: Turn, attempt: int, places: int) -> str | None:
        """The name to hold `run` under, or None while it cannot be had. Whoever held it can write no more.

        `attempt` is when Temporal gave out this turn. Raises `Moved` if it has given out a later one.
        """
        turn = turn_key(agent, *place)
        holder, this = self._database.new_holder() + _WORKER, runs.c.id == run.id
        earlier = run.holder
        if earlier and not earlier.endswith(_WORKER) and self._database.is_alive(earlier):
            return None  # A process that does not use Temporal is working on it.
        others = select(func.count()).where(runs.c.agent == agent, runs.c.status == "running", ~this)
        with self._database.write(flush=False, lock=agent) as connection:
            values = StoredValues(self._database, agent)
            if values.change_in(connection, turn, lambda last: max(last or 0, attempt)) != attempt:
                raise Moved(f"The run {run.id} has moved to another process.")
            if run.status != "running" and connection.execute(others).scalar_one() >= places:
                return None
            as_read = (this, runs.c.status == run.status, runs.c.holder.is_not_distinct_from(earlier))
            taken = connection.execute(update(runs).where(*as_read).values(holder=holder, status="running"))
            if run.status == "waiting":
                behind = _queued_in(agent, place).where(runs.c.announce_at == _NEVER)
                connection.execute(behind.values(announce_at=datetime.now(UTC) + REMINDER))
            return holder if taken.rowcount else None


def _queued_in(agent: str, place: tuple[str, str]) -> Update:
    return update(runs).where(
        runs.c.agent == agent,
        runs.c.status == "queued",
        runs.c.user == place[0],
        runs.c.conversation == place[1],
    )
