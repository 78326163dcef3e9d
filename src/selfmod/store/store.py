"""A home folder's store, and each agent's part of it."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from sqlalchemy import bindparam, select, update

from selfmod.core.errors import ConfigError, StoreError
from selfmod.store.approvals import Approvals
from selfmod.store.cases import Cases
from selfmod.store.database import Database
from selfmod.store.deployment import SQLITE, Deployment
from selfmod.store.history import History
from selfmod.store.journal import Journal
from selfmod.store.memories import Memories
from selfmod.store.model_choice import ModelChoice
from selfmod.store.runs import UNFINISHED, Runs
from selfmod.store.spending import Spending
from selfmod.store.sqlite import Sqlite
from selfmod.store.stored_values import StoredValues
from selfmod.store.tables import agents, runs
from selfmod.store.tool_vectors import ToolVectors
from selfmod.store.tool_versions import Versions
from selfmod.store.watched_files import WatchedFiles

FILE = "selfmod.db"

_KNOWN = select(agents.c.manifest, agents.c.parent).where(agents.c.name == bindparam("name"))


def open_postgres(url: str) -> Database:
    try:
        from selfmod.store.postgres import Postgres
    except ImportError as error:
        raise ConfigError(
            f"PostgreSQL needs selfmod to be installed with its extra, `[cluster]`. ({error})"
        ) from None
    return Postgres(url)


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
    stored_values: StoredValues
    tool_vectors: ToolVectors
    watched_files: WatchedFiles
    writable: Callable[[], Awaitable[None]]


class Store:
    """`database` is as in `Deployment`, and by default the environment's."""

    def __init__(self, home: Path, database: str | None = None) -> None:
        self.home = home
        database = database or Deployment.of(home).database
        try:
            home.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise StoreError(
                f"Cannot create {home}: {error.strerror}. Set SELFMOD_HOME to a folder that you can write."
            ) from None
        self.database: Database = Sqlite(home / FILE) if database == SQLITE else open_postgres(database)

    def agents(self) -> dict[str, str | None]:
        """Each known agent's name, with the path of the manifest that it last started from, if any."""
        with self.database.read() as connection:
            return {
                row.name: row.manifest for row in connection.execute(select(agents).order_by(agents.c.name))
            }

    def register(self, name: str, manifest: Path | None, parent: str | None = None) -> None:
        """Make the agent known. One with no manifest of its own keeps the one that it had."""
        path = str(manifest) if manifest else None
        with self.database.read() as connection:
            known = connection.execute(_KNOWN, {"name": name}).first()
        if known and known.parent != parent:
            raise ConfigError(
                f"The name {name} belongs to {f'a child of {known.parent}' if known.parent else 'another agent'}."
            )
        if not known or path not in (None, known.manifest):
            row = {"name": name, "parent": parent, "generation": 0, "erased": 0}
            with self.database.write() as connection:
                connection.execute(self.database.insert_new(agents), row)
                if path:
                    connection.execute(update(agents).where(agents.c.name == name).values(manifest=path))

    def parent_of(self, name: str) -> str | None:
        with self.database.read() as connection:
            known = connection.execute(_KNOWN, {"name": name}).first()
        return known.parent if known else None

    def children_of(self, name: str) -> set[str]:
        with self.database.read() as connection:
            return set(connection.execute(select(agents.c.name).where(agents.c.parent == name)).scalars())

    def generations(self) -> dict[str, int]:
        """Of each agent that has changed."""
        query = select(agents.c.name, agents.c.generation).where(agents.c.generation > 0)
        with self.database.read() as connection:
            return {row.name: row.generation for row in connection.execute(query)}

    def neglected(self) -> set[str]:
        """The agents with an unfinished run that no living process holds."""
        query = select(runs.c.holder, runs.c.agent).where(runs.c.status.in_(UNFINISHED)).distinct()
        with self.database.read() as connection:
            rows = connection.execute(query).all()
        return {row.agent for row in rows if not self.database.is_alive(row.holder)}

    def unfinished(self, agent: str, wanted: Mapping[str, str]) -> list[str]:
        """The ids of an agent's unfinished runs whose columns have these values, in order of arrival."""
        query = select(runs.c.position, runs.c.id).where(runs.c.status.in_(UNFINISHED))
        with self.database.read() as connection:  # Sorted here, or SQLite would walk all runs in order.
            return [row.id for row in sorted(connection.execute(query.filter_by(agent=agent, **wanted)))]

    def records(self, name: str) -> Records:
        database = self.database
        return Records(
            name,
            History(database, name),
            Runs(database, name),
            Journal(database, name),
            Versions(database, name),
            Cases(database, name),
            Approvals(database, name),
            Spending(database, name),
            Memories(database, name),
            ModelChoice(database, name),
            StoredValues(database, name),
            ToolVectors(database, name),
            WatchedFiles(database, name),
            database.writable,
        )

    def close(self) -> None:
        self.database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
