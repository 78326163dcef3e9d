"""Opens the SQLite file, brings its schema up to date, and turns its failures into `StoreError`."""

import os
import sqlite3
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sqlalchemy import URL, Connection, Engine, create_engine, event
from sqlalchemy.exc import DBAPIError

from selfmod.core.errors import StoreError
from selfmod.store.tables import REVISION


class Database:
    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            if not path.exists():
                _create(path)
        except (OSError, DBAPIError) as error:
            cause = getattr(error, "orig", error)
            raise StoreError(
                f"Cannot create {path}: {cause}. Set SELFMOD_HOME to a folder that you can write."
            ) from None
        self._engine = _engine(path)
        self._connection: Connection | None = None
        self._turn = threading.Lock()
        self._flushing = True
        try:
            self._migrate()
        except BaseException:
            self.close()
            raise

    @contextmanager
    def transaction(self, flush: bool = True) -> Iterator[Connection]:
        """A transaction that writes must write first: that takes the lock, so what it then reads is current.

        Without `flush` it outlasts a crash of the process, and reaches the disk with the next one that flushes.
        """
        try:
            with self._turn:
                connection = self._connection = self._connection or self._engine.connect()
                if flush != self._flushing:
                    connection.connection.cursor().execute(
                        f"PRAGMA synchronous = {'FULL' if flush else 'NORMAL'}"
                    )
                    self._flushing = flush
                with connection.begin():
                    yield connection
        except (DBAPIError, sqlite3.Error) as error:
            raise StoreError(
                f"Cannot use the store {self.path}: {getattr(error, 'orig', error)}. "
                "Check the disk and the file's permissions; if the file is damaged, restore it from a backup."
            ) from error

    def pulse(self) -> tuple[int, int]:
        """Changes whenever anything has been written: the first by another process, the second by this one."""
        with self.transaction() as connection:
            version = connection.exec_driver_sql("PRAGMA data_version").scalar_one()
            return version, connection.exec_driver_sql("SELECT total_changes()").scalar_one()

    def scrub(self) -> None:
        """Deleted text is overwritten in the file, but stays in the write-ahead log until that is emptied."""
        with self.transaction() as connection:
            connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")

    def verify(self) -> None:
        """Read the whole file. Raises `StoreError` if any of it is damaged."""
        with self.transaction() as connection:
            verdict = connection.exec_driver_sql("PRAGMA quick_check(1)").scalar_one()
        if verdict != "ok":
            raise StoreError(f"The store {self.path} is damaged: {verdict}. Restore it from a backup.")

    def close(self) -> None:
        if self._connection:
            self._connection.close()
        self._engine.dispose()

    def _migrate(self) -> None:
        with self.transaction() as connection:
            if connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar_one() != REVISION:
                _upgrade(connection, self.path)


def _engine(path: Path) -> Engine:
    # mode=rw: a file that has gone missing is an error, never a new and empty store.
    url = URL.create("sqlite", database=f"{path.absolute().as_uri()}?mode=rw", query={"uri": "true"})
    engine = create_engine(url, connect_args={"timeout": 30}, hide_parameters=True)

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: object) -> None:
        connection.execute("PRAGMA synchronous = FULL")
        connection.execute("PRAGMA secure_delete = ON")

    return engine


def _create(path: Path) -> None:
    """The file appears whole or not at all, so one that lacks the schema is known to be damaged."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=path.parent, prefix=".new-") as draft:
        engine = _engine(Path(draft.name))
        try:
            with engine.begin() as connection:
                _upgrade(connection, path)
            with engine.connect() as connection:
                connection.exec_driver_sql("PRAGMA journal_mode = WAL")
        finally:
            engine.dispose()
        with suppress(FileExistsError):  # Another process was quicker.
            os.link(draft.name, path)


def _upgrade(connection: Connection, path: Path) -> None:
    from alembic import command, config, util

    settings = config.Config(attributes={"connection": connection})
    settings.set_main_option(
        "script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%")
    )
    connection.exec_driver_sql("BEGIN IMMEDIATE")  # The driver opens no transaction for schema changes.
    try:
        command.upgrade(settings, "head")
    except util.CommandError as error:
        raise StoreError(
            f"{path} was written by a newer selfmod ({error}). Upgrade selfmod to open it."
        ) from None
