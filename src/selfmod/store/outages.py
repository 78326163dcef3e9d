"""The tools that are switched off because they no longer load."""

from sqlalchemy import bindparam, delete, insert, select

from selfmod.store.database import Database
from selfmod.store.tables import outages

_ALL = select(outages.c.tool, outages.c.digest, outages.c.reason).where(outages.c.agent == bindparam("agent"))


class Outages:
    def __init__(self, database: Database, agent: str) -> None:
        self._database = database
        self._agent = agent

    def all(self) -> dict[tuple[str, str], str]:
        """The reason for each, by tool and digest."""
        with self._database.transaction() as connection:
            return {
                (row.tool, row.digest): row.reason for row in connection.execute(_ALL, {"agent": self._agent})
            }

    def set(self, tool: str, digest: str, reason: str | None) -> None:
        """Switch a tool off for `reason`, or on again with None."""
        with self._database.transaction() as connection:
            connection.execute(delete(outages).where(outages.c.agent == self._agent, outages.c.tool == tool))
            if reason is not None:
                row = {"agent": self._agent, "tool": tool, "digest": digest, "reason": reason}
                connection.execute(insert(outages), row)
