"""An agent's memories, and their full-text index."""

import hashlib
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import groupby
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, bindparam, delete, func, insert, select, update

from selfmod.core.digest import digest
from selfmod.core.erasure import Remains
from selfmod.core.errors import Refusal
from selfmod.core.memory import Memory, telling_words
from selfmod.core.search_terms import key_words, words_of
from selfmod.store.database import AgentRows, Database
from selfmod.store.prepared_statements import Prepared
from selfmod.store.tables import memories

EVERYONE = ""
MAX_TERMS = 32
MAX_WORD_CHARS = 40
MAX_CANDIDATES = 3000
RARE = 300  # Two memories are alike by the words that at most this many hold.

_ON_SHELF = (memories.c.agent == bindparam("agent"), memories.c.shelf == bindparam("shelf"))
_TWIN = select(memories.c.id).where(*_ON_SHELF, memories.c.digest == bindparam("digest"))
_COUNT = select(func.count()).where(*_ON_SHELF)
_ANY = Prepared(select(memories.c.id).where(*_ON_SHELF).limit(1))
_INSERT = insert(memories).returning(memories.c.id)
_COLUMNS = [memories.c[name] for name in ("id", "user", "content", "tags", "sources", "run", "time")]
_BY_IDS = select(memories.c.agent, memories.c.shelf, *_COLUMNS).where(memories.c.id.in_(bindparam("ids")))


class Memories(AgentRows):
    """Each memory lies on a shelf: its user's, or that of `EVERYONE`."""

    def add(self, shelf: str, memory: Memory, limit: int) -> int:
        """Its id, or that of the same text on that shelf. Raises `Refusal` if the shelf holds `limit` already."""
        key = {"agent": self._agent, "shelf": shelf, "digest": digest(memory.content, memory.user)[:32]}
        row = key | {name: value for name, value in vars(memory).items() if name != "id"}
        words = _words(memory.content, memory.tags)
        with self._database.write(lock=self._agent) as connection:
            if twin := connection.execute(_TWIN, key).scalar():
                return int(twin)
            memory_id: int = connection.execute(_INSERT, row).scalar_one()
            # Counting is slow, and no shelf can hold more than there have been ids.
            if memory_id > limit and connection.execute(_COUNT, key).scalar_one() > limit:
                raise Refusal(f"max_memories is {limit:,}. Forget one first.")
            self._database.words.add(connection, _prefix(self._agent, shelf), {memory_id: words})
        return memory_id

    def is_empty(self, shelf: str) -> bool:
        with self._database.read() as connection:
            return _ANY.first(connection, {"agent": self._agent, "shelf": shelf}) is None

    def get(self, shelves: Sequence[str], ids: Sequence[int]) -> list[Memory]:
        """Those that are there, in the order asked for."""
        # Filtered here: given the shelf, SQLite would walk that index instead of looking up the ids.
        with self._database.read() as connection:
            rows = connection.execute(_BY_IDS, {"ids": list(ids)})
            found = {
                row.id: _memory(row) for row in rows if row.agent == self._agent and row.shelf in shelves
            }
        return [found[each] for each in ids if each in found]

    def newest(self, shelves: Sequence[str], limit: int) -> list[Memory]:
        query = select(*_COLUMNS).order_by(memories.c.id.desc()).limit(limit)
        with self._database.read() as connection:
            rows = [row for shelf in shelves for row in connection.execute(query.where(*self._on([shelf])))]
        return sorted(map(_memory, rows), key=lambda memory: -memory.id)[:limit]

    def matching(self, shelf: str, query: str, limit: int) -> list[int]:
        """Ids, best first. Ranking is slow, so only the rarer words pick candidates; the others help to rank."""
        index, words = self._database.words, [word[:MAX_WORD_CHARS] for word in key_words(query)[:MAX_TERMS]]
        with self._database.read() as connection:
            counts = index.counts(connection, _prefix(self._agent, shelf), words, MAX_CANDIDATES + 1)
            rare, common, total = list[str](), list[str](), 0
            for term in sorted(filter(counts.get, counts), key=counts.__getitem__):
                total += counts[term]
                (rare if total <= MAX_CANDIDATES else common).append(term)
            if rare:
                searches = [[rare, rare + common], [common]] if common else [[rare]]
            else:
                searches = [[[term] for term in common], [common]][: len(common)]
            found: dict[int, None] = {}
            for groups in searches:
                if len(found) < limit:
                    found |= dict.fromkeys(index.ranked(connection, groups, counts, MAX_CANDIDATES, limit))
        return list(found)[:limit]

    def resembling(self, shelf: str, words: Sequence[str], limit: int) -> list[int]:
        """The ids of those that share most of the rarer `words`, best first."""
        with self._database.read() as connection:
            if not (terms := self._rarer(connection, shelf, words)):
                return []
            return self._database.words.ranked(connection, [list(terms)], terms, MAX_CANDIDATES, limit)

    def later(self, shelf: str, query: str, found: Sequence[Memory]) -> tuple[list[int], list[int]]:
        """The ids of memories that may correct those `found` for `query`: they are newer than the best of them.

        First come the newest match and the match that is most like those found. A correction may have no word of the
        query, so the second list holds the one that is most like them among those that do not match.
        """
        known, best = {memory.id for memory in found}, found[0].id
        # What they say is in the words of the best, and in those that most of them have.
        texts = [telling_words(" ".join([*memory.tags, memory.content[:1000]])) for memory in found]
        held = Counter(word for text in texts for word in text)
        words = [word for word, count in held.most_common() if word in texts[0] or 2 * count > len(found)]
        with self._database.read() as connection:
            asked = self._rarer(connection, shelf, key_words(query))
            said = self._rarer(connection, shelf, words)

            def first(
                *groups: Collection[str], most: int = MAX_CANDIDATES, without: Collection[str] = ()
            ) -> list[int]:
                if not all(groups):
                    return []
                ids = self._database.words.ranked(
                    connection, groups, asked | said, most, len(known) + 1, best, without
                )
                return [each for each in ids if each not in known][:1]

            return first(asked, most=1) + first(asked, said), first(said, without=asked)

    def forget(self, shelves: Sequence[str], memory_id: int) -> Remains | None:
        """Returns what is left of it on the disk. Raises `KeyError` if those shelves do not hold it."""
        if not 0 < memory_id < 2**63 or not self.get(shelves, [memory_id]):
            raise KeyError(memory_id)
        with self._database.write() as connection:
            remove_memories(self._database, connection, memories.c.id == memory_id)
            self._database.plan_scrub(connection)
        return self._database.scrub()

    def vectors(self, shelf: str, model: str, after: int, limit: int) -> list[tuple[int, str, bytes | None]]:
        """The next memories in order of id, each with its text, and its vector if `model` has made one."""
        columns = (memories.c.id, memories.c.content, memories.c.vector, memories.c.vector_model)
        query = select(*columns).where(*self._on([shelf]), memories.c.id > after).order_by(memories.c.id)
        with self._database.read() as connection:
            rows = connection.execute(query.limit(limit))
            return [(row.id, row.content, row.vector if row.vector_model == model else None) for row in rows]

    def save_vectors(self, model: str, vectors: dict[int, bytes]) -> None:
        statement = update(memories).where(memories.c.id == bindparam("memory"))
        with self._database.write(flush=False) as connection:
            connection.execute(
                statement, [{"memory": k, "vector": v, "vector_model": model} for k, v in vectors.items()]
            )

    def _rarer(self, connection: Connection, shelf: str, words: Sequence[str]) -> dict[str, int]:
        """The terms of the rare `words`, or else of the first common one, with how many memories hold each."""
        distinct = list(dict.fromkeys(word[:MAX_WORD_CHARS] for word in words))[:MAX_TERMS]
        counts = self._database.words.counts(connection, _prefix(self._agent, shelf), distinct, RARE + 1)
        held = [(term, count) for term, count in counts.items() if count]
        return {term: count for term, count in held if count <= RARE} or dict(held[:1])

    def _on(self, shelves: Sequence[str]) -> tuple[ColumnElement[bool], ...]:
        return memories.c.agent == self._agent, memories.c.shelf.in_(shelves)


def _prefix(agent: str, shelf: str) -> str:
    return f"{int.from_bytes(hashlib.sha256(f'{agent}/{shelf}'.encode()).digest()[:5]):013}"


def _words(content: str, tags: Sequence[str]) -> list[str]:
    return [word[:MAX_WORD_CHARS] for word in words_of(" ".join([content, *tags]))]


def index_all(database: Database, connection: Connection) -> None:
    """For memories that were copied in."""
    query, last = select(memories.c.agent, memories.c.shelf, *_COLUMNS).order_by(memories.c.id).limit(1000), 0
    while rows := connection.execute(query.where(memories.c.id > last)).all():
        for prefix, group in groupby(rows, lambda row: _prefix(row.agent, row.shelf)):
            database.words.add(connection, prefix, {row.id: _words(row.content, row.tags) for row in group})
        last = rows[-1].id


def remove_memories(database: Database, connection: Connection, *conditions: ColumnElement[bool]) -> None:
    removal = delete(memories).where(*conditions).returning(memories.c.id)
    if ids := connection.execute(removal).scalars().all():
        database.words.remove(connection, ids)


def _memory(row: Row[*tuple[Any, ...]]) -> Memory:
    return Memory(row.id, row.user, row.content, tuple(row.tags), tuple(row.sources), row.run, row.time)
