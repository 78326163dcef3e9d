"""The vectors of tools' descriptions, kept so that a start does not make them all again."""

from collections.abc import Collection, Mapping

from sqlalchemy import bindparam, delete, insert, select

from selfmod.store.database import AgentRows
from selfmod.store.tables import tool_vectors

_MINE = tool_vectors.c.agent == bindparam("agent")
_ALL = select(tool_vectors.c.key, tool_vectors.c.vector).where(_MINE)
_DROP = delete(tool_vectors).where(_MINE, tool_vectors.c.key == bindparam("key"))


class ToolVectors(AgentRows):
    def all(self) -> dict[str, bytes]:
        with self._database.read() as connection:
            return {row.key: row.vector for row in connection.execute(_ALL, {"agent": self._agent})}

    def change(self, new: Mapping[str, bytes], gone: Collection[str] = ()) -> None:
        with self._database.write(flush=False, lock=self._agent) as connection:
            connection.execute(_DROP, [{"agent": self._agent, "key": key} for key in (*new, *gone)])
            if new:
                rows = [{"agent": self._agent, "key": key, "vector": each} for key, each in new.items()]
                connection.execute(insert(tool_vectors), rows)
