"""Small named values that must outlast a restart: where a schedule stands, a webhook's secret, a mission's state."""

from collections.abc import Callable

from sqlalchemy import Connection, bindparam, insert, select, update

from selfmod.core.digest import digest
from selfmod.core.messages import Json
from selfmod.store.database import AgentRows
from selfmod.store.tables import marks

_KEY = (marks.c.agent == bindparam("the_agent"), marks.c.name == bindparam("the_name"))
_GET = select(marks.c.value).where(*_KEY)
_SET = update(marks).where(*_KEY)

SPAWNED_FOR = "spawned for"  # A child keeps the digest of its user under this name.


def user_prefix(user: str) -> str:
    """Stored values whose names start so are erased with that user."""
    return f"user {digest(user)[:16]} "


def lane_of(agent: str, user: str, conversation: str) -> str:
    """Stands for a conversation in Temporal, since its name and its user's may be private."""
    return digest(agent, user, conversation)[:32]


def turn_key(agent: str, user: str, conversation: str) -> str:
    """The name of the value that holds the latest turn that Temporal has given a worker in the conversation."""
    return f"{user_prefix(user)}turn {lane_of(agent, user, conversation)}"


class StoredValues(AgentRows):
    def get(self, name: str, first: Callable[[], Json] | None = None) -> Json:
        """The value of that name. If there is none, `first` makes it."""
        with self._database.read() as connection:
            value = connection.execute(_GET, {"the_agent": self._agent, "the_name": name}).scalar()
        if value is None and first:
            return self.change(name, lambda old: first() if old is None else old)
        return value

    def change(self, name: str, how: Callable[[Json], Json]) -> Json:
        """Replace the value, which is None at first, with no other process coming between."""
        with self._database.write(lock=self._agent) as connection:
            return self.change_in(connection, name, how)

    def change_in(self, connection: Connection, name: str, how: Callable[[Json], Json]) -> Json:
        """Within a transaction that has the agent's lock."""
        key = {"the_agent": self._agent, "the_name": name}
        row = connection.execute(_GET, key).first()
        value = how(row.value if row else None)
        if row:
            connection.execute(_SET, key | {"value": value})
        else:
            connection.execute(insert(marks), {"agent": self._agent, "name": name, "value": value})
        return value
