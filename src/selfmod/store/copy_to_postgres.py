"""Copies an embedded home's store into PostgreSQL."""

from contextlib import closing
from pathlib import Path

from sqlalchemy import Connection, func, insert, select, update

from selfmod.core.errors import ConfigError, StoreError
from selfmod.store.memories import index_all
from selfmod.store.sqlite import Sqlite
from selfmod.store.store import FILE, open_postgres
from selfmod.store.tables import metadata, runs

BATCH = 500


def copy_home(home: Path, url: str) -> dict[str, int]:
    """Whole or not at all, and the home stays as it is. Returns the number of rows in each table."""
    if not (home / FILE).exists():
        raise ConfigError(f"There is no store in {home}. Set SELFMOD_HOME to the folder that holds {FILE}.")
    with closing(Sqlite(home / FILE)) as source, closing(open_postgres(url)) as target:
        source.verify()
        if any(source.is_alive(file.name) for file in home.glob("holders/*")):
            raise ConfigError(
                f"A process is using {home}, and what it does next would be left behind. Stop it."
            )
        with source.write() as old, target.write(lock="schema") as new:
            new.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 0")
            if any(
                new.execute(select(1).select_from(table).limit(1)).first() for table in metadata.sorted_tables
            ):
                raise ConfigError(f"{target} holds agents already. Copy into an empty database.")
            counts = {}
            for table in metadata.sorted_tables:
                for rows in old.execute(select(table)).mappings().partitions(BATCH):
                    new.execute(insert(table), list(map(dict, rows)))
                size = select(func.count()).select_from(table)
                counts[table.name] = new.execute(size).scalar_one()
                if counts[table.name] != old.execute(size).scalar_one():
                    raise StoreError(f"Not every row of {table.name} arrived, so nothing was copied.")
            _go_on_counting(old, new)
            new.execute(update(runs).values(holder=None))
            index_all(target, new)
    return counts


def _go_on_counting(old: Connection, new: Connection) -> None:
    """The id of a forgotten memory is not given out again either."""
    used = {row[0]: row[1] for row in old.exec_driver_sql("SELECT name, seq FROM sqlite_sequence")}
    for table in metadata.sorted_tables:
        if (column := table.autoincrement_column) is not None:
            last = max(used.get(table.name, 0), old.execute(select(func.max(column))).scalar() or 0)
            new.execute(
                select(func.setval(func.pg_get_serial_sequence(table.name, column.name), last + 1, False))
            )
