"""An agent's memories, and their full-text index."""

import hashlib
from collections.abc import Sequence
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, bindparam, delete, func, insert, select, text, update

from selfmod.core.cases import digest
from selfmod.core.memory import Memory
from selfmod.core.words import key_words, words_of
from selfmod.store.database import Database
from selfmod.store.tables import memories

EVERYONE = ""
MAX_TERMS = 32
MAX_CANDIDATES = 3000

_INDEX = text("INSERT INTO memory_index (rowid, words) VALUES (:id, :words)")
_UNINDEX = text("DELETE FROM memory_index WHERE rowid = :id")
_MATCHES = "FROM memory_index WHERE memory_index MATCH :query ORDER BY rowid DESC LIMIT :most"
_COUNT = text(f"SELECT count(*) FROM (SELECT 1 {_MATCHES})")
_RANK = text(
    f"SELECT id FROM (SELECT rowid AS id, bm25(memory_index) AS score {_MATCHES}) ORDER BY score, id DESC LIMIT :limit"
)
_ON_SHELF = (memories.c.agent == bindparam("agent"), memories.c.shelf == bindparam("shelf"))
_TWIN = select(memories.c.id).where(*_ON_SHELF, memories.c.digest == bindparam("digest"))
_ANY = select(memories.c.id).where(*_ON_SHELF).limit(1)
_INSERT = insert(memories).returning(memories.c.id)
_COLUMNS = [memories.c[name] for name in ("id", "user", "content", "tags", "sources", "run", "time")]


class Memories:
    """Each memory lies on a shelf: its user's, or that of `EVERYONE`."""

    def __init__(self, database: Database, agent: str) -> None:
        self._database = database
        self._agent = agent

    def add(self, shelf: str, memory: Memory) -> int:
        """Its id, or that of the same text on that shelf."""
        key = {"agent": self._agent, "shelf": shelf, "digest": digest(memory.content, memory.user)[:32]}
        row = key | {name: value for name, value in vars(memory).items() if name != "id"}
        words = self._marked(shelf, words_of(" ".join([memory.content, *memory.tags])))
        with self._database.transaction() as connection:
            if twin := connection.execute(_TWIN, key).scalar():
                return int(twin)
            memory_id: int = connection.execute(_INSERT, row).scalar_one()
            connection.execute(_INDEX, {"id": memory_id, "words": " ".join(words)})
        return memory_id

    def is_empty(self, shelf: str) -> bool:
        with self._database.transaction() as connection:
            return connection.execute(_ANY, {"agent": self._agent, "shelf": shelf}).first() is None

    def count(self, shelf: str) -> int:
        with self._database.transaction() as connection:
            return connection.execute(select(func.count()).where(*self._on([shelf]))).scalar_one()

    def get(self, shelves: Sequence[str], ids: Sequence[int]) -> list[Memory]:
        """Those that are there, in the order asked for."""
        # Filtered here: given the shelf, SQLite would walk that index instead of looking up the ids.
        query = select(memories.c.agent, memories.c.shelf, *_COLUMNS).where(memories.c.id.in_(ids))
        with self._database.transaction() as connection:
            rows = connection.execute(query)
            found = {
                row.id: _memory(row) for row in rows if row.agent == self._agent and row.shelf in shelves
            }
        return [found[each] for each in ids if each in found]

    def newest(self, shelves: Sequence[str], limit: int) -> list[Memory]:
        query = select(*_COLUMNS).order_by(memories.c.id.desc()).limit(limit)
        with self._database.transaction() as connection:
            rows = [row for shelf in shelves for row in connection.execute(query.where(*self._on([shelf])))]
        return sorted(map(_memory, rows), key=lambda memory: -memory.id)[:limit]

    def matching(self, shelf: str, query: str, limit: int) -> list[int]:
        """Ids, best first. Ranking is slow, so only the rarer words pick candidates; the others help to rank."""
        terms = [f'"{word}"' for word in self._marked(shelf, key_words(query)[:MAX_TERMS])]
        with self._database.transaction() as connection:
            counts = {
                t: connection.execute(_COUNT, {"query": t, "most": MAX_CANDIDATES + 1}).scalar_one()
                for t in terms
            }
            rare, common, total = list[str](), list[str](), 0
            for term in sorted(filter(counts.get, terms), key=counts.__getitem__):
                total += counts[term]
                (rare if total <= MAX_CANDIDATES else common).append(term)
            any_rare, any_common = " OR ".join(rare), " OR ".join(common)
            if rare and common:
                queries = [f"({any_rare}) AND ({any_rare} OR {any_common})", any_common]
            else:
                queries = [any_rare] if rare else [" AND ".join(common), any_common]
            found: dict[int, None] = {}
            for each in filter(None, dict.fromkeys(queries)):
                if len(found) < limit:
                    ranked = connection.execute(
                        _RANK, {"query": each, "most": MAX_CANDIDATES, "limit": limit}
                    )
                    found |= dict.fromkeys(ranked.scalars())
        return list(found)[:limit]

    def forget(self, shelves: Sequence[str], memory_id: int) -> bool:
        if not 0 < memory_id < 2**63 or not self.get(shelves, [memory_id]):
            return False
        with self._database.transaction() as connection:
            remove_memories(connection, memories.c.id == memory_id)
        self._database.scrub()
        return True

    def vectors(self, shelf: str, model: str, after: int, limit: int) -> list[tuple[int, str, bytes | None]]:
        """The next memories in order of id, each with its text, and its vector if `model` has made one."""
        columns = (memories.c.id, memories.c.content, memories.c.vector, memories.c.vector_model)
        query = select(*columns).where(*self._on([shelf]), memories.c.id > after).order_by(memories.c.id)
        with self._database.transaction() as connection:
            rows = connection.execute(query.limit(limit))
            return [(row.id, row.content, row.vector if row.vector_model == model else None) for row in rows]

    def save_vectors(self, model: str, vectors: dict[int, bytes]) -> None:
        statement = update(memories).where(memories.c.id == bindparam("memory"))
        with self._database.transaction(flush=False) as connection:
            connection.execute(
                statement, [{"memory": k, "vector": v, "vector_model": model} for k, v in vectors.items()]
            )

    def _on(self, shelves: Sequence[str]) -> tuple[ColumnElement[bool], ...]:
        return memories.c.agent == self._agent, memories.c.shelf.in_(shelves)

    def _marked(self, shelf: str, words: list[str]) -> list[str]:
        """With the shelf's number before each, a search never reads another's. Digits leave stemming as it is."""
        number = int.from_bytes(hashlib.sha256(f"{self._agent}/{shelf}".encode()).digest()[:5])
        return [f"{number:013}{word[:40]}" for word in words]


def remove_memories(connection: Connection, *conditions: ColumnElement[bool]) -> None:
    ids = connection.execute(delete(memories).where(*conditions).returning(memories.c.id)).scalars().all()
    if ids:
        connection.execute(_UNINDEX, [{"id": each} for each in ids])
        # Until its segments are merged, the index still holds the words of a deleted row.
        connection.execute(text("INSERT INTO memory_index (memory_index) VALUES ('optimize')"))


def _memory(row: Row[*tuple[Any, ...]]) -> Memory:
    return Memory(row.id, row.user, row.content, tuple(row.tags), tuple(row.sources), row.run, row.time)
