"""Everything that outlives a process: generations, runs and the journal, in one SQLite file or in PostgreSQL."""

from selfmod.store.deployment import default_home
from selfmod.store.store import Records, Store

__all__ = ["Records", "Store", "default_home"]
