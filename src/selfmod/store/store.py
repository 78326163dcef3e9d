"""A home folder's store, and each agent's part of it."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from platformdirs import user_data_path
from sqlalchemy import insert, select, update

from selfmod.store.approvals import Approvals
from selfmod.store.cases import Cases
from selfmod.store.choices import ModelChoice
from selfmod.store.database import Database
from selfmod.store.history import History
from selfmod.store.holders import Holders
from selfmod.store.journal import Journal
from selfmod.store.memories import Memories
from selfmod.store.runs import Runs
from selfmod.store.spending import Spending
from selfmod.store.tables import agents
from selfmod.store.versions import Versions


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

    def register(self, name: str, manifest: Path | None) -> None:
        """Make the agent known. One with no manifest of its own keeps the one that it had."""
        path = agents.c.manifest if manifest is None else str(manifest)
        with self._database.transaction() as connection:
            if not connection.execute(
                update(agents).where(agents.c.name == name).values(manifest=path)
            ).rowcount:
                row = {"name": name, "manifest": manifest and str(manifest), "generation": 0, "erased": 0}
                connection.execute(insert(agents), row)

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
