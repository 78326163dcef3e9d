"""How each version of a tool has fared: its checks, its calls, and whether it is switched off."""

from dataclasses import dataclass, fields
from datetime import datetime
from functools import cache

from sqlalchemy import bindparam, func, select, update

from selfmod.core.messages import Json
from selfmod.store.database import AgentRows
from selfmod.store.prepared_statements import Prepared
from selfmod.store.tables import versions


@dataclass(frozen=True)
class VersionRecord:
    """How one version of a tool has fared. `strikes` are the failures that count against its probation."""

    calls: int = 0
    failures: int = 0
    strikes: int = 0
    seconds: float = 0.0
    tested: bool = False
    verified: str | None = None
    off: str | None = None
    off_for: str | None = None


_KEY = [versions.c[name] == bindparam(f"the_{name}") for name in ("agent", "tool", "version")]
_GET = Prepared(select(*(versions.c[field.name] for field in fields(VersionRecord))).where(*_KEY))
_SET = update(versions).where(*_KEY)
_COUNT = Prepared(
    _SET.values(
        {name: versions.c[name] + bindparam(f"more_{name}") for name in ("calls", "failures", "seconds")}
    )
)
_OFF = Prepared(
    select(versions.c.off_for, versions.c.off).where(
        versions.c.agent == bindparam("agent"), versions.c.off_for > ""
    )
)


@cache
def _setter(names: tuple[str, ...]) -> Prepared:
    return Prepared(_SET)


class Versions(AgentRows):
    def get(self, tool: str, version: str) -> VersionRecord:
        with self._database.read() as connection:
            return VersionRecord(*_GET.first(connection, self._key(tool, version)) or ())

    def switched_off(self) -> dict[str, str]:
        """Each reason, by `off_for`."""
        with self._database.read() as connection:
            return dict(_OFF.rows(connection, {"agent": self._agent}))

    def set(self, tool: str, version: str, **values: Json) -> None:
        self._write(_setter(tuple(values)), tool, version, values)

    def count_call(self, tool: str, version: str, failed: bool, seconds: float, time: datetime) -> None:
        more = {"more_calls": 1, "more_failures": int(failed), "more_seconds": seconds}
        self._write(_COUNT, tool, version, more | {"last_called": time})

    def strike(self, tool: str, version: str) -> None:
        self._write(Prepared(_SET.values(strikes=versions.c.strikes + 1)), tool, version, {})

    def last_called(self) -> dict[str, datetime]:
        """For each tool that has been called, in any version."""
        query = select(versions.c.tool, func.max(versions.c.last_called)).group_by(versions.c.tool)
        with self._database.read() as connection:
            rows = connection.execute(query.where(versions.c.agent == self._agent))
            return {tool: time for tool, time in rows if time}

    def _write(self, statement: Prepared, tool: str, version: str, values: dict[str, Json]) -> None:
        with self._database.write(flush=False) as connection:
            if not statement.change(connection, self._key(tool, version) | values):
                key = {"agent": self._agent, "tool": tool, "version": version}
                connection.execute(self._database.insert_new(versions), vars(VersionRecord()) | key)
                statement.change(connection, self._key(tool, version) | values)

    def _key(self, tool: str, version: str) -> dict[str, str]:
        return {"the_agent": self._agent, "the_tool": tool, "the_version": version}
