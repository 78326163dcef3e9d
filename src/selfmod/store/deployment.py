"""Where agents are stored, and who works on their runs."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from platformdirs import user_data_path

from selfmod.core.errors import ConfigError

DATABASE_URL, TEMPORAL = "SELFMOD_DATABASE_URL", "SELFMOD_TEMPORAL"
SQLITE, LOCAL = "sqlite", "local"


def default_home() -> Path:
    return Path(os.environ.get("SELFMOD_HOME") or user_data_path("selfmod")).expanduser().resolve()


@dataclass(frozen=True)
class Deployment:
    """`database` is "sqlite" or a PostgreSQL URL. `scheduler` is "local" or Temporal's address."""

    home: Path
    database: str = field(repr=False)  # It may hold a password.
    scheduler: str

    @classmethod
    def of(
        cls,
        home: str | os.PathLike[str] | None = None,
        database: str | None = None,
        scheduler: str | None = None,
    ) -> Self:
        """What is not given comes from the environment, whose database and scheduler are those of its own home."""
        folder = Path(home).expanduser().resolve() if home else default_home()
        environment = os.environ if folder == default_home() else dict[str, str]()
        # The environment's workers look only into the environment's database.
        if database is None or (database != SQLITE and environment.get(DATABASE_URL, database) == database):
            scheduler = scheduler or environment.get(TEMPORAL)
        found = cls(folder, database or environment.get(DATABASE_URL) or SQLITE, scheduler or LOCAL)
        if found.uses_workers and found.database == SQLITE:
            raise ConfigError(
                f"{TEMPORAL} or `scheduler` is set, so {DATABASE_URL} or `database` must name the database "
                "that the workers use."
            )
        return found

    @property
    def uses_workers(self) -> bool:
        """Whether runs are left to Temporal's workers, and not worked on by the process that takes them in."""
        return self.scheduler != LOCAL
