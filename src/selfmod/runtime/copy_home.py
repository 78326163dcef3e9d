"""Moves the environment's home from SQLite to its PostgreSQL database."""

from selfmod.core.errors import ConfigError
from selfmod.store import copy_to_postgres
from selfmod.store.deployment import DATABASE_URL, SQLITE, Deployment


def copy_home() -> dict[str, int]:
    """Copy the store, whole, into the empty database. Returns how many rows each table has."""
    deployment = Deployment.of(scheduler="local")
    if deployment.database == SQLITE:
        raise ConfigError(
            f"Set {DATABASE_URL} to the database, such as postgresql://user:password@host/selfmod."
        )
    return copy_to_postgres.copy_home(deployment.home, deployment.database)
