"""What the store needs from a database, and what SQLite and PostgreSQL do alike."""

import asyncio
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from sqlalchemy import Connection, Insert, Table
from sqlalchemy.exc import DBAPIError

from selfmod.core.erasure import Remains
from selfmod.core.errors import StoreError
from selfmod.store.fulltext import WordIndex
from selfmod.store.tables import REVISION, metadata

# A write that waits for a lock holds up the event loop, so it waits only as long as another's erasure may take.
LOCK_SECONDS = 3.0
UPGRADE_SECONDS = 60.0  # A start has nothing else to do while another process upgrades the schema.
POLL_SECONDS = 0.05

fence: ContextVar[tuple[str, str] | None] = ContextVar("fence", default=None)
"""The run that this task works on, and its holder. Once another holds the run, the task can write nothing."""


class Database(ABC):
    """One connection, used by one thread at a time. Its failures become `StoreError`."""

    words: WordIndex
    shared: bool  # Whether other machines may use it.

    def __init__(self, errors: type[Exception]) -> None:
        self._errors = (DBAPIError, errors)
        self._turn = threading.Lock()

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """Each statement sees what has been committed by then."""
        try:
            with self._turn:
                yield self._connected()
        except self._errors as error:
            raise self._explain(getattr(error, "orig", error)) from None

    @contextmanager
    def write(
        self, *, flush: bool = True, lock: str | None = None, wait: float | None = None
    ) -> Iterator[Connection]:
        """A transaction. Those with the same `lock` take turns, so what one reads stays true until it ends.

        Without `flush` it outlasts a crash of the process, and reaches the disk with the next one that flushes.
        It waits `wait` seconds for another process's lock. By default it waits a few, and once one write has done so
        in vain, the next fail at once.
        """
        with self.read() as connection:
            try:
                self._begin(connection, flush, lock, wait)
                yield connection
                connection.connection.commit()
            except BaseException:
                self._undo(connection)
                raise

    async def writable(self) -> None:
        """Returns once a write would not have to wait for another process. Other tasks go on meanwhile.

        Await it before you store what cannot be had again, such as the result of an effect.
        """
        while self._is_locked():
            await asyncio.sleep(POLL_SECONDS)

    def _undo(self, connection: Connection) -> None:
        connection.connection.rollback()

    @abstractmethod
    def insert_new(self, table: Table) -> Insert:
        """An insert that does nothing if the key is taken."""

    @abstractmethod
    def pulse(self) -> tuple[int, int]:
        """Changes whenever anything has been written. The first part does so if another process may have.

        A process that is up asks several times a second, so this also finishes a scrub that had to be put off.
        """

    @abstractmethod
    def new_holder(self) -> str:
        """A name to hold runs under, alive until this is closed or the process ends."""

    @abstractmethod
    def is_alive(self, holder: str | None) -> bool: ...

    @abstractmethod
    def plan_scrub(self, connection: Connection) -> None:
        """Note, within a transaction that deletes something for good, that a scrub is due."""

    @abstractmethod
    def scrub(self) -> Remains | None:
        """After that transaction, remove the deleted text from the disk. Returns what is left of it, if anything."""

    @abstractmethod
    def verify(self) -> None:
        """Raises `StoreError` if it is found to be damaged."""

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def _connected(self) -> Connection:
        """In autocommit mode."""

    @abstractmethod
    def _is_locked(self) -> bool:
        """Whether a write would have to wait. This itself never does."""

    @abstractmethod
    def _begin(self, connection: Connection, flush: bool, lock: str | None, wait: float | None) -> None: ...

    @abstractmethod
    def _explain(self, error: BaseException) -> StoreError: ...


class AgentRows:
    """Base of the classes that read and write one agent's rows of a table."""

    def __init__(self, database: Database, agent: str) -> None:
        self._database = database
        self._agent = agent


def create(connection: Connection, words: WordIndex) -> None:
    """Make the newest schema, within the caller's transaction. Loading Alembic would double a first start."""
    metadata.create_all(connection, checkfirst=False)
    words.create(connection)
    connection.exec_driver_sql("CREATE TABLE alembic_version (version_num VARCHAR(32) NOT NULL PRIMARY KEY)")
    connection.exec_driver_sql(f"INSERT INTO alembic_version VALUES ('{REVISION}')")


def upgrade(connection: Connection, store: object) -> None:
    """Bring the schema up to date, within the caller's transaction."""
    from alembic import command, config, util

    settings = config.Config(attributes={"connection": connection})
    settings.set_main_option(
        "script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%")
    )
    try:
        command.upgrade(settings, "head")
    except util.CommandError as error:
        raise StoreError(
            f"{store} was written by a newer selfmod ({error}). Upgrade selfmod to open it."
        ) from None
