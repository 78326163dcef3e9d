"""Small named values that must outlast a restart: where a schedule stands, a webhook's secret, a mission's state."""

from collections.abc import Callable

from sqlalchemy import bindparam, insert, select, update

from selfmod.core.messages import Json
from selfmod.store.database import Database
from selfmod.store.tables import marks

_KEY = (marks.c.agent == bindparam("the_agent"), marks.c.name == bindparam("the_name"))
_GET = select(marks.c.value).where(*_KEY)
_SET = update(marks).where(*_KEY)
_LOCK = _SET.values(value=marks.c.value).returning(marks.c.value)


class Marks:
    def __init__(self, database: Database, agent: str) -> None:
        self._database = database
        self._agent = agent

    def get(self, name: str, first: Callable[[], Json] | None = None) -> Json:
        """If it is not there, `first` makes it."""
        with self._database.transaction() as connection:
            value = connection.execute(_GET, {"the_agent": self._agent, "the_name": name}).scalar()
        return (
            self.change(name, lambda old: first() if old is None else old)
            if value is None and first
            else value
        )

    def change(self, name: str, how: Callable[[Json], Json]) -> Json:
        """Replace the value, which is None at first, with no other process coming between."""
        key = {"the_agent": self._agent, "the_name": name}
        with self._database.transaction() as connection:
            row = connection.execute(_LOCK, key).first()
            value = how(row.value if row else None)
            if row:
                connection.execute(_SET, key | {"value": value})
            else:
                connection.execute(insert(marks), {"agent": self._agent, "name": name, "value": value})
        return value
