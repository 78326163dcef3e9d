"""Carries short-lived messages between processes, through PostgreSQL's NOTIFY. Nothing is stored."""

import asyncio
import json
from collections.abc import Callable
from contextlib import suppress
from contextvars import Context
from typing import Any

import psycopg
from sqlalchemy import text

from selfmod.core.errors import StoreError
from selfmod.core.messages import Json
from selfmod.store.database import Database
from selfmod.store.postgres import Postgres

PIECE = 7900  # A notification holds under 8,000 bytes.
_SEND = text("SELECT pg_notify('selfmod', piece) FROM unnest(CAST(:pieces AS text[])) AS piece")


class Channel:
    """A message arrives whole or not at all, and in order. One that is sent while a listener is cut off is lost."""

    def __init__(self, database: Database) -> None:
        assert isinstance(database, Postgres)
        self._database = database
        self._listening: tuple[psycopg.Connection[Any], int] | None = None
        self._pieces: list[str] = []

    def send(self, message: Json) -> None:
        """The pieces of one transaction arrive together. They are numbered, since equal ones would be merged."""
        whole = json.dumps(message)
        pieces = [whole[start : start + PIECE] for start in range(0, len(whole), PIECE)]
        with self._database.write(flush=False) as connection:
            connection.execute(_SEND, {"pieces": [f"{len(pieces) - n} {p}" for n, p in enumerate(pieces, 1)]})

    def listen(self, receive: Callable[[Json], None]) -> None:
        """Does nothing while it is listening already, so call it again now and then."""
        if self._listening:
            return
        with suppress(psycopg.Error, StoreError):
            connection = self._database.connect()
            connection.execute("LISTEN selfmod")
            self._listening, loop = (connection, connection.fileno()), asyncio.get_running_loop()
            Context().run(loop.add_reader, connection.fileno(), self._read, connection, receive)
            loop.call_soon(self._read, connection, receive, context=Context())

    def close(self) -> None:
        if self._listening:
            (connection, descriptor), self._listening, self._pieces = self._listening, None, []
            asyncio.get_running_loop().remove_reader(descriptor)
            connection.close()

    def _read(self, connection: psycopg.Connection[Any], receive: Callable[[Json], None]) -> None:
        try:
            arrived = list(connection.notifies(timeout=0))
        except psycopg.Error:
            return self.close()
        for notification in arrived:
            left, _, piece = notification.payload.partition(" ")
            self._pieces.append(piece)
            if left == "0":
                whole, self._pieces = "".join(self._pieces), []
                receive(json.loads(whole))
        return None
