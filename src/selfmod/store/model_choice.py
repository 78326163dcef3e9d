"""The model that the owner chose for an agent, in place of the configured one."""

from sqlalchemy import bindparam, select, update

from selfmod.store.database import AgentRows
from selfmod.store.prepared_statements import Prepared
from selfmod.store.tables import agents

_GET = Prepared(
    select(agents.c.chosen_model).where(
        agents.c.name == bindparam("agent"), agents.c.chosen_over == bindparam("over")
    )
)


class ModelChoice(AgentRows):
    def get(self, configured: str) -> str | None:
        with self._database.read() as connection:
            spec: str | None = _GET.scalar(connection, {"agent": self._agent, "over": configured})
        return spec

    def set(self, spec: str | None, configured: str) -> None:
        with self._database.write() as connection:
            connection.execute(
                update(agents)
                .where(agents.c.name == self._agent)
                .values(chosen_model=spec, chosen_over=configured)
            )
