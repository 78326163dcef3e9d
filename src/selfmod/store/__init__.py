"""Everything that outlives a process: generations, runs and the journal, in one SQLite file or in PostgreSQL."""

from selfmod.store.store import Records, Store, default_home

__all__ = ["Records", "Store", "default_home"]
