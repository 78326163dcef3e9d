"""What an agent has spent on each day."""

from collections.abc import Mapping
from functools import cache

from sqlalchemy import Connection, bindparam, select, update

from selfmod.store.database import AgentRows
from selfmod.store.prepared_statements import Prepared
from selfmod.store.tables import spending

_COUNTERS = [column for column in spending.c if not column.primary_key]
_KEY = (spending.c.agent == bindparam("the_agent"), spending.c.day == bindparam("the_day"))
_GET = select(*_COUNTERS).where(*_KEY)


@cache
def _increase(counters: tuple[str, ...], limited: tuple[str, ...]) -> Prepared:
    below = [spending.c[name] < bindparam(f"max_{name}") for name in limited]
    return Prepared(
        update(spending)
        .where(*_KEY, *below)
        .values({name: spending.c[name] + bindparam(f"more_{name}") for name in counters})
    )


class Spending(AgentRows):
    def on(self, day: str) -> dict[str, float]:
        with self._database.read() as connection:
            return self._read(connection, day) or {column.name: 0 for column in _COUNTERS}

    def take(self, day: str, counter: str, limits: Mapping[str, float]) -> bool:
        """Add one, if each counter in `limits` is below its limit. It is one statement, so processes cannot race."""
        return self._increase(day, {counter: 1}, limits)

    def add(self, day: str, amounts: Mapping[str, float]) -> None:
        self._increase(day, amounts, {})

    def _increase(self, day: str, amounts: Mapping[str, float], limits: Mapping[str, float]) -> bool:
        statement = _increase(tuple(amounts), tuple(limits))
        more = {f"more_{name}": amount for name, amount in amounts.items()}
        most = {f"max_{name}": float(limit) for name, limit in limits.items()}
        parameters = {"the_agent": self._agent, "the_day": day, **more, **most}
        with self._database.write(flush=False) as connection:
            if statement.change(connection, parameters):
                return True
            if self._read(connection, day) is None:
                connection.execute(
                    self._database.insert_new(spending),
                    {c.name: 0 for c in _COUNTERS} | {"agent": self._agent, "day": day},
                )
            return bool(statement.change(connection, parameters))

    def _read(self, connection: Connection, day: str) -> dict[str, float] | None:
        row = connection.execute(_GET, {"the_agent": self._agent, "the_day": day}).first()
        return row._asdict() if row else None
