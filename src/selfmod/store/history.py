"""An agent's generations. They are only ever added to."""

from collections.abc import Iterable
from dataclasses import asdict, fields
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Row, bindparam, func, insert, select, update

from selfmod.core.errors import ConfigError
from selfmod.core.tree import Author, Check, Generation, Kind, Patch, Tree, diff
from selfmod.store.approvals import decide
from selfmod.store.database import Database
from selfmod.store.tables import agents, files, generations

_HEAD = select(agents.c.generation).where(agents.c.name == bindparam("agent"))


class Version(NamedTuple):
    generation: int
    text: str | None
    kind: Kind
    author: Author


class History:
    def __init__(self, database: Database, agent: str) -> None:
        self._database = database
        self._agent = agent
        self._newest = Tree()

    def head(self) -> int:
        with self._database.transaction() as connection:
            return connection.execute(_HEAD, {"agent": self._agent}).scalar() or 0

    def tree(self, generation: int | None = None) -> Tree:
        """The tree at `generation`, or as it is now, whichever process changed it last."""
        if generation is not None:
            self._require(generation, lowest=0)
            return Tree().edited(self._texts(files.c.generation <= generation), generation)
        known, head = self._newest, self.head()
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

    def diff(self, generation: int) -> str:
        return diff(*self.before_and_after(generation))

    def last_rollback(self) -> int:
        query = select(generations.c.generation).where(
            generations.c.agent == self._agent, generations.c.kind == "rollback"
        )
        with self._database.transaction() as connection:
            return connection.execute(query.order_by(generations.c.generation.desc()).limit(1)).scalar() or 0

    def rebuilds(self) -> int:
        """How many changes the agent has made since the owner last rolled it back."""
        since = generations.c.generation > self.last_rollback()
        query = select(func.count()).where(
            generations.c.agent == self._agent, generations.c.author == "agent", since
        )
        with self._database.transaction() as connection:
            return connection.execute(query).scalar_one()

    def versions(self, path: str, limit: int) -> list[Version]:
        """The newest texts that a path has had, newest first."""
        same = (generations.c.agent == files.c.agent) & (generations.c.generation == files.c.generation)
        query = select(files.c.generation, files.c.text, generations.c.kind, generations.c.author).join(
            generations, same
        )
        mine = query.where(files.c.agent == self._agent, files.c.path == path)
        with self._database.transaction() as connection:
            return [
                Version(*row)
                for row in connection.execute(mine.order_by(files.c.generation.desc()).limit(limit))
            ]

    def granted(self) -> list[dict[str, list[str]]]:
        """What each approval has granted."""
        query = select(generations.c.granted).where(
            generations.c.agent == self._agent, generations.c.granted.is_not(None)
        )
        with self._database.transaction() as connection:
            return list(connection.execute(query).scalars())

    def commit(self, patch: Patch, new: Generation) -> bool:
        """Add a generation, unless another took its number first. Only the gate calls this."""
        advance = update(agents).where(
            agents.c.name == self._agent, agents.c.generation == new.generation - 1
        )
        with self._database.transaction() as connection:
            if not connection.execute(advance.values(generation=new.generation)).rowcount:
                return False
            if new.approval:
                decide(connection, self._agent, new.approval, "approved")
            connection.execute(insert(generations), asdict(new) | {"agent": self._agent, "call": patch.call})
            for path, text in patch.edits.items():
                row = {"agent": self._agent, "path": path, "generation": new.generation, "text": text}
                connection.execute(insert(files), row)
        return True

    def _require(self, generation: int, lowest: int) -> None:
        head = self.head()
        if generation == 0 and lowest:
            raise ConfigError("Generation 0 is the agent as shipped: it changed nothing.")
        if not lowest <= generation <= head:
            raise ConfigError(f"{self._agent} has no generation {generation}. Its newest is {head}.")

    def _texts(self, *conditions: ColumnElement[bool]) -> dict[str, str | None]:
        """The newest text of each path, among the rows that meet `conditions`."""
        mine = files.c.agent == self._agent
        newest = select(files.c.path, func.max(files.c.generation).label("generation")).where(
            mine, *conditions
        )
        rows = newest.group_by(files.c.path).subquery()
        same = (files.c.path == rows.c.path) & (files.c.generation == rows.c.generation)
        with self._database.transaction() as connection:
            found = connection.execute(select(files.c.path, files.c.text).join(rows, same).where(mine))
            return {row.path: row.text for row in found}

    def _select(self, *conditions: ColumnElement[bool]) -> list[Generation]:
        query = select(generations).where(generations.c.agent == self._agent, *conditions)
        with self._database.transaction() as connection:
            return [_generation(row) for row in connection.execute(query.order_by(generations.c.generation))]


def _generation(row: Row[*tuple[Any, ...]]) -> Generation:
    values = {field.name: getattr(row, field.name) for field in fields(Generation)}
    values["checks"] = [Check(**check) for check in row.checks]
    values |= {key: tuple(value) for key, value in values.items() if isinstance(value, list)}
    return Generation(**values)
