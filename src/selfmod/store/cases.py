"""The real calls that are kept to check a tool's next version. Each is its user's data."""

import json
from collections.abc import Collection

from sqlalchemy import bindparam, delete, insert, select

from selfmod.core.cases import CallCase
from selfmod.store.database import AgentRows
from selfmod.store.prepared_statements import Prepared
from selfmod.store.tables import cases

MAX_CASES = 100
MAX_BYTES = 5_000_000
MAX_CASE_BYTES = 1_500_000

_OF_TOOL = (cases.c.agent == bindparam("agent"), cases.c.tool == bindparam("tool"))
_REPLACE = Prepared(delete(cases).where(*_OF_TOOL, cases.c.id == bindparam("id")))
_SIZES = Prepared(select(cases.c.position, cases.c.size).where(*_OF_TOOL).order_by(cases.c.position.desc()))
_PRUNE = Prepared(delete(cases).where(*_OF_TOOL, cases.c.position <= bindparam("upto")))
_INSERT = Prepared(insert(cases))


class Cases(AgentRows):
    def of(self, tool: str) -> list[CallCase]:
        query = select(cases.c.body).where(*_OF_TOOL).order_by(cases.c.position)
        with self._database.read() as connection:
            bodies = connection.execute(query, {"agent": self._agent, "tool": tool}).scalars()
            return [CallCase(**json.loads(body)) for body in bodies]

    def record(self, tool: str, case: CallCase) -> None:
        """Keep a case in place of any with its id, and drop the oldest beyond the limits."""
        body = json.dumps(vars(case))
        if len(body) > MAX_CASE_BYTES:
            return
        key = {"agent": self._agent, "tool": tool}
        with self._database.write(flush=False, lock=self._agent) as connection:
            _REPLACE.change(connection, key | {"id": case.id})
            _INSERT.change(
                connection, key | {"id": case.id, "user": case.user, "size": len(body), "body": body}
            )
            total = 0
            for count, (position, size) in enumerate(_SIZES.rows(connection, key)):
                total += size
                if count == MAX_CASES or total > MAX_BYTES:
                    _PRUNE.change(connection, key | {"upto": position})
                    break

    def drop(self, ids: Collection[str]) -> None:
        if ids:
            with self._database.write(flush=False) as connection:
                connection.execute(delete(cases).where(cases.c.agent == self._agent, cases.c.id.in_(ids)))
