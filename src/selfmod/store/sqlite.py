"""The store as one SQLite file. Every write locks all of it, and the kernel says which processes are alive."""

import os
import secrets
import sqlite3
import tempfile
import time
from contextlib import closing, suppress
from functools import cache
from pathlib import Path

from sqlalchemy import URL, Connection, Insert, NullPool, Table, create_engine
from sqlalchemy.dialects.sqlite import insert
from sqlalchemy.exc import DBAPIError

from selfmod.core.erasure import Remains
from selfmod.core.errors import StoreError
from selfmod.store.database import LOCK_SECONDS, UPGRADE_SECONDS, Database, create, upgrade
from selfmod.store.fulltext import Fts5
from selfmod.store.process_locks import ProcessLocks
from selfmod.store.tables import REVISION

READ_SECONDS = 30  # A read waits only while another process recovers the log after a crash, or removes it.
SCRUB_SECONDS = 0.25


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
        self._holders = ProcessLocks(path.parent / "holders")
        self._connection: Connection | None = None
        self._flushing = True
        self._locked: tuple[float, int] | None = (
            None  # Since when another has the lock, and the data's version.
        )
        self._scrub_put_off = False
        try:
            with self.read() as connection:
                revision = connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar_one()
            if revision != REVISION:
                with self.write(wait=UPGRADE_SECONDS) as connection:
                    upgrade(connection, self)
        except BaseException:
            self.close()
            raise

    def __str__(self) -> str:
        return str(self.path)

    def insert_new(self, table: Table) -> Insert:
        return _insert_new(table)

    def pulse(self) -> tuple[int, int]:
        if self._locked:
            self._is_locked()  # Notices that it is free, so that the next holder is waited for again.
        self._scrub_if_due(0)
        with self.read() as connection:
            version = connection.exec_driver_sql("PRAGMA data_version").scalar_one()
            return version, connection.exec_driver_sql("SELECT total_changes()").scalar_one()

    def new_holder(self) -> str:
        return self._holders.new()

    def is_alive(self, holder: str | None) -> bool:
        return self._holders.alive(holder)

    def plan_scrub(self, connection: Connection) -> None:
        """The note is a number in the file's header, so that any process can finish the job, even after a crash."""
        connection.exec_driver_sql(f"PRAGMA user_version = {1 + secrets.randbelow(2**31 - 1)}")

    def scrub(self) -> Remains | None:
        if self._scrub_if_due(0 if self._scrub_put_off else SCRUB_SECONDS):
            return None
        return Remains(
            f"It is erased, but not yet gone from the disk: another process has a transaction open on {self.path}. "
            "End that process or its transaction. A running agent then overwrites the text at once, and otherwise "
            "the next selfmod command does.",
            pending=True,
        )

    def verify(self) -> None:
        with self.read() as connection:
            verdict = connection.exec_driver_sql("PRAGMA quick_check(1)").scalar_one()
        if verdict != "ok":
            raise StoreError(f"The store {self.path} is damaged: {verdict}. Restore it from a backup.")

    def close(self) -> None:
        self._holders.close()
        if self._connection and not self._connection.closed:
            with suppress(StoreError):
                self._scrub_if_due(0)
            self._connection.close()

    def _connected(self) -> Connection:
        self._connection = self._connection or _connect(self.path)
        return self._connection

    def _scrub_if_due(self, seconds: float) -> bool:
        """Whether no deleted text is left. Old pages last until the log is emptied, which any reader prevents."""
        with self.read() as connection:
            raw, deadline = _raw(connection), time.monotonic() + seconds
            if due := _pragma(raw, "user_version"):
                while _at_once(raw, "PRAGMA wal_checkpoint(TRUNCATE)")[0][0]:
                    if time.monotonic() >= deadline:
                        self._scrub_put_off = True
                        return False
                    time.sleep(0.001)
        self._scrub_put_off = False
        if due:
            with suppress(StoreError), self.write(flush=False, wait=0) as connection:
                if _pragma(_raw(connection), "user_version") == due:  # Or more has been deleted meanwhile.
                    connection.exec_driver_sql("PRAGMA user_version = 0")
        return True

    def _is_locked(self) -> bool:
        with self.read() as connection:
            try:
                self._take_lock(_raw(connection), 0)
            except sqlite3.OperationalError as error:
                if _is_busy(error):
                    return True
                raise
            _raw(connection).rollback()
        return False

    def _begin(self, connection: Connection, flush: bool, lock: str | None, wait: float | None) -> None:
        raw = _raw(connection)
        if flush != self._flushing:
            raw.execute(f"PRAGMA synchronous = {'FULL' if flush else 'NORMAL'}")
            self._flushing = flush
        self._take_lock(raw, wait)

    def _take_lock(self, raw: sqlite3.Connection, wait: float | None) -> None:
        """SQLite's own waiting tries only ten times a second, so a few busy writers could starve this one."""
        began = time.monotonic()
        while True:
            try:
                _at_once(raw, "BEGIN IMMEDIATE")
            except sqlite3.OperationalError as error:
                if not _is_busy(error):
                    raise
                now, version = time.monotonic(), _pragma(raw, "data_version")
                if self._locked is None or self._locked[1] != version:  # After a commit, it is a new holder.
                    self._locked = (now, version)
                if now >= (min(began, self._locked[0]) + LOCK_SECONDS if wait is None else began + wait):
                    raise
                time.sleep(0.001)
            else:
                self._locked = None
                return

    def _explain(self, error: BaseException) -> StoreError:
        if _is_busy(error):
            return StoreError(
                f"Another process holds the lock of the store {self.path}, so nothing can be written. "
                "Try again when it has finished. If it was stopped, as by Ctrl-Z, continue it or end it."
            )
        if _code(error) in (sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN):
            return StoreError(
                f"Cannot use the store {self.path}: {error}. "
                "Make it and its folder writable, or set SELFMOD_HOME to a folder that you can write."
            )
        return StoreError(
            f"Cannot use the store {self.path}: {error}. "
            "Check the disk and the file's permissions; if the file is damaged, restore it from a backup."
        )


def _raw(connection: Connection) -> sqlite3.Connection:
    raw = connection.connection.driver_connection
    assert isinstance(raw, sqlite3.Connection)
    return raw


def _pragma(raw: sqlite3.Connection, name: str) -> int:
    return int(raw.execute(f"PRAGMA {name}").fetchall()[0][0])


def _at_once(raw: sqlite3.Connection, statement: str) -> list[tuple[int, ...]]:
    """Run it without waiting for any lock."""
    raw.execute("PRAGMA busy_timeout = 0")
    try:
        return raw.execute(statement).fetchall()
    finally:
        raw.execute(f"PRAGMA busy_timeout = {READ_SECONDS * 1000}")


def _code(error: BaseException) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF  # Without the extended part.


def _is_busy(error: BaseException) -> bool:
    return _code(error) == sqlite3.SQLITE_BUSY


@cache
def _insert_new(table: Table) -> Insert:
    return insert(table).on_conflict_do_nothing()


def _connect(path: Path) -> Connection:
    # mode=rw: a file that has gone missing is an error, never a new and empty store.
    url = URL.create("sqlite", database=f"{path.absolute().as_uri()}?mode=rw", query={"uri": "true"})
    options = {"timeout": READ_SECONDS, "check_same_thread": False}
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
