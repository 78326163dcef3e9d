"""An agent's generations. Only erasing a user rewrites them."""

from collections.abc import Collection, Iterable
from dataclasses import asdict, fields
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Row, bindparam, func, insert, select, update

from selfmod.core.erasure import Erasure, Ownership
from selfmod.core.errors import NotFound, Refusal
from selfmod.core.tree import Author, Check, Generation, Kind, Patch, Scores, Tree
from selfmod.store.approvals import decide
from selfmod.store.database import Database
from selfmod.store.erasure import erase_user
from selfmod.store.prepared_statements import Prepared
from selfmod.store.tables import agents, files, generations

_HEAD = Prepared(select(agents.c.generation, agents.c.erased).where(agents.c.name == bindparam("agent")))
_MADE_IN = (generations.c.agent == files.c.agent) & (generations.c.generation == files.c.generation)
_STAMPED = select(
    files.c.path, files.c.text.is_(None), files.c.generation, generations.c.time, generations.c.run
).join(generations, _MADE_IN)


class Stamp(NamedTuple):
    generation: int
    time: datetime
    run: str | None


class Version(NamedTuple):
    generation: int
    text: str | None
    kind: Kind
    author: Author
    user: str | None = None


class History:
    def __init__(self, database: Database, agent: str) -> None:
        self._database = database
        self._agent = agent
        self._newest = Tree()
        self.erased = 0

    def head(self) -> int:
        with self._database.read() as connection:
            head, erased = _HEAD.first(connection, {"agent": self._agent}) or (0, 0)
        if erased != self.erased:  # Rows that it was built from are gone.
            self.erased, self._newest = erased, Tree()
        return int(head)

    def tree(self, generation: int | None = None) -> Tree:
        """The tree at `generation`, or as it is now, whichever process changed it last."""
        if generation is not None:
            self._require(generation, lowest=0)
            return Tree().edited(self._texts(files.c.generation <= generation), generation)
        head, known = self.head(), self._newest
        if head != known.generation:
            self._newest = known.edited(
                self._texts(files.c.generation.between(known.generation + 1, head)), head
            )
        return self._newest

    def get(self, generation: int) -> Generation:
        self._require(generation, lowest=1)
        return self._select(generations.c.generation == generation)[0]

    def log(self, limit: int | None = None) -> list[Generation]:
        """The newest `limit` generations, or all of them, oldest first."""
        return self._select(generations.c.generation > (0 if limit is None else max(0, self.head() - limit)))

    def between(self, first: int, last: int) -> list[Generation]:
        """Oldest first, with both ends."""
        return self._select(generations.c.generation.between(first, last))

    def made_in(self, runs: Collection[str]) -> list[Generation]:
        return self._select(generations.c.run.in_(runs))

    def made_by(self, run: str, call: str, after: int) -> Generation | None:
        found = self._select(
            generations.c.generation > after, generations.c.run == run, generations.c.call == call
        )
        return found[0] if found else None

    def changes_to(self, paths: Iterable[str], after: int) -> list[Generation]:
        """The generations later than `after` that touched any of `paths`."""
        wanted = set(paths)
        return [
            each for each in self._select(generations.c.generation > after) if wanted.intersection(each.paths)
        ]

    def before_and_after(self, generation: int) -> tuple[dict[str, str | None], dict[str, str | None]]:
        """The files that `generation` touched, as it found them and as it left them."""
        self._require(generation, lowest=1)
        after = self._texts(files.c.generation == generation)
        before = self._texts(files.c.generation < generation, files.c.path.in_(after))
        return {path: before.get(path) for path in after}, after

    def edits_upto(self, generation: int) -> dict[int, dict[str, str | None]]:
        """What each generation wrote."""
        query = select(files).where(files.c.agent == self._agent, files.c.generation <= generation)
        edits: dict[int, dict[str, str | None]] = {}
        with self._database.read() as connection:
            for row in connection.execute(query.order_by(files.c.path)):
                edits.setdefault(row.generation, {})[row.path] = row.text
        return edits

    def last_rollback(self) -> int:
        query = select(generations.c.generation).where(
            generations.c.agent == self._agent, generations.c.kind == "rollback"
        )
        with self._database.read() as connection:
            return connection.execute(query.order_by(generations.c.generation.desc()).limit(1)).scalar() or 0

    def rebuilds(self) -> int:
        """How many changes the agent has made since the owner last rolled it back."""
        since = generations.c.generation > self.last_rollback()
        query = select(func.count()).where(
            generations.c.agent == self._agent, generations.c.author == "agent", since
        )
        with self._database.read() as connection:
            return connection.execute(query).scalar_one()

    def versions(self, path: str, limit: int) -> list[Version]:
        """The newest texts that a path has had, newest first."""
        query = select(
            files.c.generation, files.c.text, generations.c.kind, generations.c.author, generations.c.user
        ).join(generations, _MADE_IN)
        mine = query.where(files.c.agent == self._agent, files.c.path == path)
        with self._database.read() as connection:
            return [
                Version(*row)
                for row in connection.execute(mine.order_by(files.c.generation.desc()).limit(limit))
            ]

    def lifetimes(self, paths: Collection[str], upto: int) -> dict[str, tuple[Stamp, Stamp]]:
        """For each path that exists at `upto`, when it last came into being and when it last changed."""
        query = _STAMPED.where(
            files.c.agent == self._agent, files.c.path.in_(paths), files.c.generation <= upto
        )
        lives: dict[str, tuple[Stamp, Stamp]] = {}
        with self._database.read() as connection:
            for path, removed, *values in connection.execute(
                query.order_by(files.c.path, files.c.generation)
            ):
                stamp = Stamp(*values)
                lives[path] = (lives.get(path, (stamp,))[0], stamp)
                if removed:
                    del lives[path]
        return lives

    def last_changed(self) -> dict[str, datetime]:
        query = select(files.c.path, func.max(generations.c.time)).join(generations, _MADE_IN)
        with self._database.read() as connection:
            rows = connection.execute(query.where(files.c.agent == self._agent).group_by(files.c.path))
            return {row[0]: row[1] for row in rows}

    def changes_in(self, folder: str, since: datetime) -> list[tuple[str, datetime]]:
        """Each file under `folder` that the agent has changed after `since`, once for each change."""
        under = files.c.path.between(folder, folder + "\U0010ffff")
        query = _STAMPED.where(
            files.c.agent == self._agent, under, generations.c.author == "agent", generations.c.time > since
        )
        with self._database.read() as connection:
            return [(row.path, row.time) for row in connection.execute(query)]

    def ever_had(self, paths: Iterable[str]) -> set[str]:
        query = (
            select(files.c.path).where(files.c.agent == self._agent, files.c.path.in_(list(paths))).distinct()
        )
        with self._database.read() as connection:
            return set(connection.execute(query).scalars())

    def erase(self, user: str, time: datetime, ownership: Ownership) -> Erasure:
        return erase_user(self._database, self._agent, user, time, ownership)

    def granted(self) -> list[dict[str, list[str]]]:
        """What each approval has granted."""
        query = select(generations.c.granted).where(
            generations.c.agent == self._agent, generations.c.granted.is_not(None)
        )
        with self._database.read() as connection:
            return list(connection.execute(query).scalars())

    def commit(self, patch: Patch, new: Generation) -> bool:
        """Add a generation, unless another took its number first. Only the gate calls this."""
        advance = update(agents).where(
            agents.c.name == self._agent, agents.c.generation == new.generation - 1
        )
        with self._database.write() as connection:
            if not connection.execute(advance.values(generation=new.generation)).rowcount:
                if not connection.execute(select(agents).where(agents.c.name == self._agent)).first():
                    raise Refusal(f"{self._agent} has been erased.")
                return False
            if new.approval:
                decide(connection, self._agent, new.approval, "approved")
            connection.execute(insert(generations), asdict(new) | {"agent": self._agent, "call": patch.call})
            key = {"agent": self._agent, "generation": new.generation}
            if rows := [key | {"path": path, "text": text} for path, text in patch.edits.items()]:
                connection.execute(insert(files), rows)
        return True

    def _require(self, generation: int, lowest: int) -> None:
        head = self.head()
        if generation == 0 and lowest:
            raise NotFound("Generation 0 is the agent as shipped: it changed nothing.")
        if not lowest <= generation <= head:
            raise NotFound(f"{self._agent} has no generation {generation}. Its newest is {head}.")

    def _texts(self, *conditions: ColumnElement[bool]) -> dict[str, str | None]:
        """The newest text of each path, among the rows that meet `conditions`."""
        mine = files.c.agent == self._agent
        newest = select(files.c.path, func.max(files.c.generation).label("generation")).where(
            mine, *conditions
        )
        rows = newest.group_by(files.c.path).subquery()
        same = (files.c.path == rows.c.path) & (files.c.generation == rows.c.generation)
        with self._database.read() as connection:
            found = connection.execute(select(files.c.path, files.c.text).join(rows, same).where(mine))
            return {row.path: row.text for row in found}

    def _select(self, *conditions: ColumnElement[bool]) -> list[Generation]:
        query = select(generations).where(generations.c.agent == self._agent, *conditions)
        with self._database.read() as connection:  # Sorted here, or SQLite would walk them all in order.
            return sorted(map(_generation, connection.execute(query)), key=lambda each: each.generation)


def _generation(row: Row[*tuple[Any, ...]]) -> Generation:
    values = {field.name: getattr(row, field.name) for field in fields(Generation)}
    values["checks"] = [Check(**check) for check in row.checks]
    values["scores"] = row.scores and Scores(**row.scores)
    values |= {key: tuple(value) for key, value in values.items() if isinstance(value, list)}
    return Generation(**values)
