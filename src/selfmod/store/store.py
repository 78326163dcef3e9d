"""A home folder's store, and each agent's part of it."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from platformdirs import user_data_path
from sqlalchemy import bindparam, insert, select, update

from selfmod.core.errors import ConfigError
from selfmod.store.approvals import Approvals
from selfmod.store.cases import Cases
from selfmod.store.choices import ModelChoice
from selfmod.store.database import Database
from selfmod.store.history import History
from selfmod.store.holders import Holders
from selfmod.store.journal import Journal
from selfmod.store.marks import Marks
from selfmod.store.memories import Memories
from selfmod.store.runs import UNFINISHED, Runs
from selfmod.store.spending import Spending
from selfmod.store.tables import agents, runs
from selfmod.store.tool_vectors import ToolVectors
from selfmod.store.versions import Versions

_KNOWN = select(agents.c.manifest, agents.c.parent).where(agents.c.name == bindparam("name"))


def default_home() -> Path:
    return Path(os.environ.get("SELFMOD_HOME") or user_data_path("selfmod")).expanduser().resolve()


@dataclass(frozen=True)
class Records:
    """What is stored about one agent."""

    name: str
    history: History
    runs: Runs
    journal: Journal
    versions: Versions
    cases: Cases
    approvals: Approvals
    spending: Spending
    memories: Memories
    model: ModelChoice
    marks: Marks
    tool_vectors: ToolVectors


class Store:
    def __init__(self, home: Path) -> None:
        self.home = home
        self._database = Database(home / "selfmod.db")
        self._holders = Holders(home / "holders")

    def agents(self) -> dict[str, str | None]:
        """Each known agent's name, with the path of the manifest that it last started from, if any."""
        with self._database.transaction() as connection:
            return {
                row.name: row.manifest for row in connection.execute(select(agents).order_by(agents.c.name))
            }

    def register(self, name: str, manifest: Path | None, parent: str | None = None) -> None:
        """Make the agent known. One with no manifest of its own keeps the one that it had."""
        path = str(manifest) if manifest else None
        with self._database.transaction() as connection:
            known = connection.execute(_KNOWN, {"name": name}).first()
        if known and known.parent != parent:
            raise ConfigError(
                f"The name {name} belongs to {f'a child of {known.parent}' if known.parent else 'another agent'}."
            )
        if not known or path not in (None, known.manifest):
            with self._database.transaction() as connection:
                if not connection.execute(
                    update(agents).where(agents.c.name == name).values(manifest=path)
                ).rowcount:
                    row = {"name": name, "manifest": path, "parent": parent, "generation": 0, "erased": 0}
                    connection.execute(insert(agents), row)

    def parent_of(self, name: str) -> str | None:
        with self._database.transaction() as connection:
            known = connection.execute(_KNOWN, {"name": name}).first()
        return known.parent if known else None

    def children_of(self, name: str) -> set[str]:
        with self._database.transaction() as connection:
            return set(connection.execute(select(agents.c.name).where(agents.c.parent == name)).scalars())

    def pulse(self) -> tuple[int, int]:
        return self._database.pulse()

    def generations(self) -> dict[str, int]:
        """Of each agent that has changed."""
        query = select(agents.c.name, agents.c.generation).where(agents.c.generation > 0)
        with self._database.transaction() as connection:
            return {row.name: row.generation for row in connection.execute(query)}

    def neglected(self) -> set[str]:
        """The agents with an unfinished run that no living process holds."""
        query = select(runs.c.holder, runs.c.agent).where(runs.c.status.in_(UNFINISHED)).distinct()
        with self._database.transaction() as connection:
            rows = connection.execute(query).all()
        return {row.agent for row in rows if not self._holders.alive(row.holder)}

    def records(self, name: str) -> Records:
        database = self._database
        return Records(
            name,
            History(database, name),
            Runs(database, self._holders, name),
            Journal(database, name),
            Versions(database, name),
            Cases(database, name),
            Approvals(database, name),
            Spending(database, name),
            Memories(database, name),
            ModelChoice(database, name),
            Marks(database, name),
            ToolVectors(database, name),
        )

    def verify(self) -> None:
        self._database.verify()

    def close(self) -> None:
        self._holders.close()
        self._database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
