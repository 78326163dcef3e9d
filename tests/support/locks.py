"""Stands for another process that is stuck in the middle of a write."""

import os
import sqlite3
import threading
from contextlib import closing, contextmanager


def wait_briefly(monkeypatch):
    """A write gives up on a lock sooner than by default."""
    monkeypatch.setattr("selfmod.store.sqlite.LOCK_SECONDS", 0.2, raising=False)
    if os.environ.get("SELFMOD_DATABASE_URL"):
        monkeypatch.setattr("selfmod.store.postgres.LOCK_SECONDS", 0.2, raising=False)


@contextmanager
def locked(home, seconds=10):
    """Blocks all writes to the store. It lets go after `seconds`, even if the event loop stands still."""
    if url := os.environ.get("SELFMOD_DATABASE_URL"):
        import psycopg

        other, statement = psycopg.connect(url), "LOCK TABLE runs, journal, marks IN EXCLUSIVE MODE"
    else:
        other, statement = sqlite3.connect(home / "selfmod.db", check_same_thread=False), "BEGIN IMMEDIATE"
    with closing(other):
        other.execute(statement)
        timer = threading.Timer(seconds, other.rollback)
        timer.start()
        try:
            yield
        finally:
            timer.cancel()
            timer.join()
            other.rollback()
