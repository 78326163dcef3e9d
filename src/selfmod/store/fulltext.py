"""The full-text index of memories, in each database's own terms.

Words come split and folded. Each is stored behind its shelf's `prefix`, so that a search never reads another's.
"""

import json
import math
from collections.abc import Collection, Mapping, Sequence
from typing import Protocol

from sqlalchemy import Connection, text


class WordIndex(Protocol):
    def create(self, connection: Connection) -> None: ...

    def add(self, connection: Connection, prefix: str, words: Mapping[int, Sequence[str]]) -> None: ...

    def remove(self, connection: Connection, ids: Sequence[int]) -> None: ...

    def counts(self, connection: Connection, prefix: str, words: Sequence[str], most: int) -> dict[str, int]:
        """The term for each word, with how many memories hold it, up to `most`."""

    def ranked(
        self,
        connection: Connection,
        groups: Sequence[Collection[str]],
        counts: Mapping[str, int],
        most: int,
        limit: int,
        after: int = 0,
        without: Collection[str] = (),
    ) -> list[int]:
        """The best of the newest `most` that hold a term of each group and none of `without`, past id `after`."""


class Fts5:
    _ADD = text("INSERT INTO memory_index (rowid, words) VALUES (:id, :words)")
    _COUNT = (
        "SELECT value, (SELECT count(*) FROM (SELECT 1 FROM memory_index WHERE memory_index MATCH value LIMIT ?)) "
        "FROM json_each(?)"
    )
    _RANK = (
        "SELECT id FROM (SELECT rowid AS id, bm25(memory_index) AS score FROM memory_index "
        "WHERE memory_index MATCH ? AND rowid > ? ORDER BY rowid DESC LIMIT ?) ORDER BY score, id DESC LIMIT ?"
    )

    def create(self, connection: Connection) -> None:
        connection.exec_driver_sql(
            "CREATE VIRTUAL TABLE memory_index USING fts5(words, tokenize='porter ascii')"
        )

    def add(self, connection: Connection, prefix: str, words: Mapping[int, Sequence[str]]) -> None:
        """The prefix is made of digits, which leave the stemming as it is."""
        rows = [{"id": key, "words": " ".join(prefix + word for word in each)} for key, each in words.items()]
        connection.execute(self._ADD, rows)

    def remove(self, connection: Connection, ids: Sequence[int]) -> None:
        connection.execute(text("DELETE FROM memory_index WHERE rowid = :id"), [{"id": each} for each in ids])
        # Until its segments are merged, the index still holds the words of a deleted row.
        connection.execute(text("INSERT INTO memory_index (memory_index) VALUES ('optimize')"))

    def counts(self, connection: Connection, prefix: str, words: Sequence[str], most: int) -> dict[str, int]:
        terms = json.dumps([f'"{prefix}{word}"' for word in words])
        return dict(connection.exec_driver_sql(self._COUNT, (most, terms)).all())

    def ranked(
        self,
        connection: Connection,
        groups: Sequence[Collection[str]],
        counts: Mapping[str, int],
        most: int,
        limit: int,
        after: int = 0,
        without: Collection[str] = (),
    ) -> list[int]:
        query = " AND ".join(f"({' OR '.join(group)})" for group in groups)
        query += "".join(f" NOT {term}" for term in without)
        return list(connection.exec_driver_sql(self._RANK, (query, after, most, limit)).scalars())


class TsVector:
    _TERMS = (
        "SELECT :prefix || coalesce((ts_lexize('english_stem', word))[1], word) AS term "
        "FROM unnest(CAST(:words AS text[])) AS word"
    )
    _ADD = text(f"INSERT INTO memory_index VALUES (:id, array_to_tsvector(ARRAY({_TERMS})))")
    _COUNT = text(
        "SELECT term, (SELECT count(*) FROM (SELECT FROM memory_index "
        f"WHERE words @@ CAST(quote_literal(term) AS tsquery) LIMIT :most) AS some_) FROM ({_TERMS}) AS terms"
    )
    # PostgreSQL's own ranks do not know how rare a word is. This is BM25, with each word counted once.
    _RANK = text(
        "SELECT id FROM (SELECT * FROM memory_index WHERE words @@ CAST(:query AS tsquery) AND id + 0 > :after "
        "ORDER BY id + 0 DESC LIMIT :most) AS found ORDER BY ("
        "SELECT sum(weight) FROM unnest(CAST(:terms AS text[]), CAST(:weights AS float8[])) AS t(term, weight) "
        "WHERE words @@ CAST(quote_literal(term) AS tsquery)) / (1.3 + 0.06 * length(words)) DESC, id DESC LIMIT :limit"
    )

    def create(self, connection: Connection) -> None:
        connection.exec_driver_sql(
            "CREATE TABLE memory_index (id bigint PRIMARY KEY, words tsvector NOT NULL)"
        )
        connection.exec_driver_sql(
            "CREATE INDEX memory_index_words ON memory_index USING gin (words) WITH (fastupdate = off)"
        )

    def add(self, connection: Connection, prefix: str, words: Mapping[int, Sequence[str]]) -> None:
        connection.execute(
            self._ADD, [{"id": key, "prefix": prefix, "words": list(each)} for key, each in words.items()]
        )

    def remove(self, connection: Connection, ids: Sequence[int]) -> None:
        connection.execute(text("DELETE FROM memory_index WHERE id = ANY(:ids)"), {"ids": list(ids)})

    def counts(self, connection: Connection, prefix: str, words: Sequence[str], most: int) -> dict[str, int]:
        rows = connection.execute(self._COUNT, {"prefix": prefix, "words": list(words), "most": most})
        return {row[0]: row[1] for row in rows}

    def ranked(
        self,
        connection: Connection,
        groups: Sequence[Collection[str]],
        counts: Mapping[str, int],
        most: int,
        limit: int,
        after: int = 0,
        without: Collection[str] = (),
    ) -> list[int]:
        query = " & ".join("(" + " | ".join(f"'{term}'" for term in group) + ")" for group in groups)
        query += "".join(f" & !'{term}'" for term in without)
        weights = {term: math.log(1 + 2 * most / count) for term, count in counts.items() if count}
        given = {"query": query, "terms": list(weights), "weights": list(weights.values())}
        return list(
            connection.execute(self._RANK, given | {"most": most, "limit": limit, "after": after}).scalars()
        )
