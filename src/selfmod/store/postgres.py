"""The store in PostgreSQL, for several machines. The connection is made again whenever it has been lost."""

import hashlib
import logging
import secrets
import select
import time
from contextlib import suppress
from functools import cache
from typing import Any

import psycopg
from psycopg import sql
from psycopg.conninfo import conninfo_to_dict
from sqlalchemy import Connection, Insert, NullPool, Table, create_engine, text
from sqlalchemy.dialects.postgresql import insert

from selfmod.core.erasure import Remains
from selfmod.core.errors import ConfigError, Moved, StoreError
from selfmod.store.database import LOCK_SECONDS, UPGRADE_SECONDS, Database, create, fence, upgrade
from selfmod.store.fulltext import TsVector
from selfmod.store.tables import REVISION, metadata

RETRY_SECONDS = 0.5
# Once a lock has been waited for in vain, statements hardly wait, until none has met a lock for a while.
BRIEF_LOCK_SECONDS = 0.02
LOCKED_SECONDS = 30
_CLIENT = {
    "connect_timeout": 3,
    "tcp_user_timeout": 10_000,
    "keepalives_idle": 10,
    "application_name": "selfmod",
}
# The first frees the locks of a process that was paused in mid-write. The last notice a machine that has gone.
_SETTINGS = """
SET idle_in_transaction_session_timeout = '3s'; SET client_encoding = 'UTF8';
SET default_transaction_isolation = 'read committed';
SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 2; SET tcp_keepalives_count = 3
"""
_IS_FREE = text("SELECT pg_try_advisory_xact_lock_shared(:key)")
_TRY_TABLES = f"DO $$ BEGIN LOCK TABLE {', '.join(metadata.tables)} IN ROW EXCLUSIVE MODE NOWAIT; END $$"

log = logging.getLogger("selfmod")

# A partial index is partial here too. Saying so in tables.py would make every command load this dialect.
for _table in metadata.tables.values():
    for _index in _table.indexes:
        _index.dialect_options["postgresql"]["where"] = _index.dialect_options["sqlite"]["where"]


def _key(name: str) -> int:
    return int.from_bytes(hashlib.sha256(f"selfmod {name}".encode()).digest()[:8], signed=True)


class Postgres(Database):
    words, shared = TsVector(), True

    def __init__(self, url: str) -> None:
        super().__init__(psycopg.Error)
        try:
            self._parameters: dict[str, Any] = _CLIENT | conninfo_to_dict(
                url.strip().replace("+psycopg://", "://", 1)
            )
            # A password with a bare @ or / spills into the other parts, which messages show.
            if "@" in str(self._parameters.get("host")) + str(self._parameters.get("dbname")):
                raise ValueError
        except (psycopg.Error, ValueError):  # Its text may quote the password.
            raise ConfigError(
                "The database's URL should be like postgresql://USER:PASSWORD@HOST/NAME, "
                "with any special character in the password percent-encoded."
            ) from None
        self._engine = create_engine(
            "postgresql+psycopg://",
            creator=self.connect,
            hide_parameters=True,
            isolation_level="AUTOCOMMIT",
            poolclass=NullPool,
        )
        self._connection: Connection | None = None
        self._token: str | None = None
        self._lock_seconds: float | None = None  # As set on the connection.
        self._locked_until = 0.0
        self._failure: tuple[float, Exception] | None = None
        try:
            with self.read() as connection:
                revision = _revision(connection)
            if revision != REVISION:
                with self.write(lock="schema", wait=UPGRADE_SECONDS) as connection:
                    connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 0")
                    if _revision(connection) is None:
                        create(connection, self.words)
                    else:
                        upgrade(connection, self)
        except BaseException:
            self.close()
            raise

    def __str__(self) -> str:
        return f"PostgreSQL at {self._parameters.get('host', 'this machine')}/{self._parameters.get('dbname', '')}"

    def connect(self) -> psycopg.Connection[Any]:
        """A further connection. An attempt blocks the event loop, so after one has failed, the next waits a while."""
        if self._failure and time.monotonic() < self._failure[0]:
            raise psycopg.OperationalError(str(self._failure[1]))
        began = time.monotonic()
        try:
            raw = psycopg.connect(**self._parameters, autocommit=True)
            raw.execute(_SETTINGS)
        except psycopg.Error as error:
            self._failure = (time.monotonic() + max(RETRY_SECONDS, time.monotonic() - began), error)
            raise
        if raw.info.parameter_status("server_encoding") != "UTF8":
            raw.close()
            raise StoreError(
                f"{self} is not in UTF-8. Create the database with `createdb -E UTF8 -T template0`."
            )
        return raw

    def insert_new(self, table: Table) -> Insert:
        return _insert_new(table)

    def pulse(self) -> tuple[int, int]:
        with self.read() as connection:
            return hash(connection.exec_driver_sql("SELECT pg_current_snapshot()::text").scalar_one()), 0

    def new_holder(self) -> str:
        if self._token is None:
            with self.read() as connection:
                _hold(connection, token := secrets.token_hex(8))
            self._token = token
        return f"{self._token}:{secrets.token_hex(4)}"

    def is_alive(self, holder: str | None) -> bool:
        """One that has only lost its connection counts as dead. The fence keeps it from doing harm."""
        if holder is None or (token := holder.partition(":")[0]) == self._token:
            return holder is not None
        with self.read() as connection:
            return not connection.execute(_IS_FREE, {"key": _key(token)}).scalar_one()

    def plan_scrub(self, connection: Connection) -> None:
        """The server's vacuum finds deleted rows by itself."""

    def scrub(self) -> Remains:
        return Remains(
            "It is erased, but not yet gone from the disk: PostgreSQL keeps deleted rows in its files until it reuses "
            "their space, and in its write-ahead log, replicas and backups for as long as those are kept. "
            "VACUUM FULL rewrites the tables without them.",
            pending=False,
        )

    def verify(self) -> None:
        """The server watches over its own files, so it is enough that it answers."""
        self.pulse()

    def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            connection.invalidate()
            connection.close()

    def _connected(self) -> Connection:
        if self._connection and (self._connection.invalidated or _has_hung_up(_raw(self._connection))):
            self.close()
        if self._connection is None:
            connection = self._engine.connect()
            try:
                if self._token:
                    if _revision(connection) != REVISION:
                        raise StoreError(
                            f"The schema of {self} has changed. Upgrade selfmod, and start it again."
                        )
                    _hold(connection, self._token)
            except BaseException:
                connection.invalidate()
                raise
            self._connection, self._lock_seconds = connection, None
        # The further second outlasts a paused selfmod process, whose transaction the server ends.
        seconds = BRIEF_LOCK_SECONDS if time.monotonic() < self._locked_until else LOCK_SECONDS + 1
        if seconds != self._lock_seconds:
            self._connection.exec_driver_sql(f"SET lock_timeout = '{seconds}s'")
            self._lock_seconds = seconds
        return self._connection

    def _is_locked(self) -> bool:
        """Asking takes a round trip, so the server is asked only if a statement has lately met a lock."""
        if time.monotonic() >= self._locked_until:
            return False
        with self.read() as connection:
            try:
                _raw(connection).execute(_TRY_TABLES)
            except psycopg.errors.LockNotAvailable:
                self._locked_until = time.monotonic() + LOCKED_SECONDS
                return True
        return False

    def _begin(self, connection: Connection, flush: bool, lock: str | None, wait: float | None) -> None:
        """All in one round trip. The fence locks the run's row, so it cannot move before this has ended."""
        steps = ["BEGIN"] if flush else ["BEGIN", "SET LOCAL synchronous_commit = off"]
        if wait is not None:
            steps.append(f"SET LOCAL lock_timeout = '{max(wait, BRIEF_LOCK_SECONDS)}s'")
        if lock is not None:
            steps.append(f"SELECT pg_advisory_xact_lock({_key(lock)})")
        if held := fence.get():
            run, holder = map(sql.quote, held)
            steps.append(f"SELECT FROM runs WHERE id = {run} AND holder = {holder} FOR NO KEY UPDATE")
        cursor = _raw(connection).execute("; ".join(steps), prepare=False)
        if held and not cursor.set_result(-1).rowcount:
            raise Moved(f"The run {held[0]} has moved to another process.")

    def _undo(self, connection: Connection) -> None:
        with suppress(psycopg.Error):  # A lost connection has been rolled back by the server.
            if not connection.invalidated:
                super()._undo(connection)

    def _explain(self, error: BaseException) -> StoreError:
        if isinstance(error, psycopg.errors.LockNotAvailable):
            self._locked_until = time.monotonic() + LOCKED_SECONDS
            return StoreError(
                f"Another process holds a lock in {self}. Try again when it has finished. "
                "The view pg_stat_activity shows which one it is."
            )
        # Only the first line: the others can quote a row.
        return StoreError(f"Cannot use {self}: {str(error).partition(chr(10))[0].rstrip('.')}.")


def _raw(connection: Connection) -> psycopg.Connection[Any]:
    raw = connection.connection.driver_connection
    assert isinstance(raw, psycopg.Connection)
    return raw


def _has_hung_up(raw: psycopg.Connection[Any]) -> bool:
    """The server says nothing to an idle connection but goodbye. So a restart costs no request that comes after it."""
    if raw.closed:
        return True
    socket = select.poll()
    socket.register(raw, select.POLLIN)
    return bool(socket.poll(0))


def _revision(connection: Connection) -> str | None:
    found = "SELECT 1 FROM pg_tables WHERE schemaname = current_schema() AND tablename = 'alembic_version'"
    if connection.exec_driver_sql(found).scalar() is None:
        return None
    return connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar()


def _hold(connection: Connection, token: str) -> None:
    connection.exec_driver_sql(f"SELECT pg_advisory_lock({_key(token)})")


@cache
def _insert_new(table: Table) -> Insert:
    return insert(table).on_conflict_do_nothing()
