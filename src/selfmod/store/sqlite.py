"""The store as one SQLite file. Every write locks all of it, and the kernel says which processes are alive."""

import os
import sqlite3
import tempfile
from contextlib import closing, suppress
from functools import cache
from pathlib import Path

from sqlalchemy import URL, Connection, Insert, NullPool, Table, create_engine
from sqlalchemy.dialects.sqlite import insert
from sqlalchemy.exc import DBAPIError

from selfmod.core.errors import StoreError
from selfmod.store.database import Database, create, upgrade
from selfmod.store.fulltext import Fts5
from selfmod.store.holders import Holders
from selfmod.store.tables import REVISION


class Sqlite(Database):
    words, shared = Fts5(), False

    def __init__(self, path: Path) -> None:
        super().__init__(sqlite3.Error)
        self.path = path
        try:
            if not path.exists():
                _create(path)
        except (OSError, DBAPIError) as error:
            cause = getattr(error, "orig", error)
            raise StoreError(
                f"Cannot create {path}: {cause}. Set SELFMOD_HOME to a folder that you can write."
            ) from None
        self._holders = Holders(path.parent / "holders")
        self._connection: Connection | None = None
        self._flushing = True
        try:
            with self.read() as connection:
                revision = connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar_one()
            if revision != REVISION:
                with self.write() as connection:
                    upgrade(connection, self)
        except BaseException:
            self.close()
            raise

    def __str__(self) -> str:
        return str(self.path)

    def insert_new(self, table: Table) -> Insert:
        return _insert_new(table)

    def pulse(self) -> tuple[int, int]:
        with self.read() as connection:
            version = connection.exec_driver_sql("PRAGMA data_version").scalar_one()
            return version, connection.exec_driver_sql("SELECT total_changes()").scalar_one()

    def new_holder(self) -> str:
        return self._holders.new()

    def is_alive(self, holder: str | None) -> bool:
        return self._holders.alive(holder)

    def scrub(self) -> None:
        """Deleted text is overwritten in the file, but stays in the write-ahead log until that is emptied."""
        with self.read() as connection:
            connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").all()

    def verify(self) -> None:
        with self.read() as connection:
            verdict = connection.exec_driver_sql("PRAGMA quick_check(1)").scalar_one()
        if verdict != "ok":
            raise StoreError(f"The store {self.path} is damaged: {verdict}. Restore it from a backup.")

    def close(self) -> None:
        self._holders.close()
        if self._connection:
            self._connection.close()

    def _connected(self) -> Connection:
        self._connection = self._connection or _connect(self.path)
        return self._connection

    def _begin(self, connection: Connection, flush: bool, lock: str | None) -> None:
        cursor = connection.connection.cursor()
        if flush != self._flushing:
            cursor.execute(f"PRAGMA synchronous = {'FULL' if flush else 'NORMAL'}")
            self._flushing = flush
        cursor.execute("BEGIN IMMEDIATE")

    def _explain(self, error: BaseException) -> StoreError:
        return StoreError(
            f"Cannot use the store {self.path}: {error}. "
            "Check the disk and the file's permissions; if the file is damaged, restore it from a backup."
        )


@cache
def _insert_new(table: Table) -> Insert:
    return insert(table).on_conflict_do_nothing()


def _connect(path: Path) -> Connection:
    # mode=rw: a file that has gone missing is an error, never a new and empty store.
    url = URL.create("sqlite", database=f"{path.absolute().as_uri()}?mode=rw", query={"uri": "true"})
    options = {"timeout": 30, "check_same_thread": False}
    engine = create_engine(
        url, connect_args=options, hide_parameters=True, isolation_level="AUTOCOMMIT", poolclass=NullPool
    )
    connection = engine.connect()
    try:
        connection.exec_driver_sql("PRAGMA synchronous = FULL")
        connection.exec_driver_sql("PRAGMA fullfsync = ON")  # macOS's plain fsync stops at the drive's cache.
        connection.exec_driver_sql("PRAGMA secure_delete = ON").all()
    except BaseException:
        connection.close()
        raise
    return connection


def _create(path: Path) -> None:
    """The file appears whole or not at all, so one that lacks the schema is known to be damaged."""
    with tempfile.NamedTemporaryFile(dir=path.parent, prefix=".new-") as draft:
        with closing(_connect(Path(draft.name))) as connection:
            connection.exec_driver_sql("BEGIN")
            create(connection, Sqlite.words)
            connection.commit()
            connection.exec_driver_sql("PRAGMA journal_mode = WAL").all()
        with suppress(FileExistsError):  # Another process was quicker.
            os.link(draft.name, path)
