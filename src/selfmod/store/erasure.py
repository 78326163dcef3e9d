"""Removes all that is stored about one user. It is the one thing that rewrites history."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from datetime import datetime
from pathlib import PurePosixPath
from typing import Any

from sqlalchemy import Connection, Row, bindparam, delete, insert, or_, select, update

from selfmod.core.digest import digest
from selfmod.core.erasure import Erasure, Ownership, Traces
from selfmod.core.tree import Generation
from selfmod.store.database import Database
from selfmod.store.memories import remove_memories
from selfmod.store.stored_values import SPAWNED_FOR, user_prefix
from selfmod.store.tables import (
    USERS_ROWS,
    agents,
    approvals,
    cases,
    files,
    generations,
    marks,
    memories,
    metadata,
    tool_vectors,
    versions,
)

ERASED = "Erased"


@dataclass
class _Loss:
    """What one file loses: its rows of some `generations`, and with them `texts`. It keeps `kept`.

    `own` is whether the file was the user's own.
    """

    generations: set[int] = field(default_factory=set)
    texts: set[str] = field(default_factory=set)
    kept: set[str] = field(default_factory=set)
    live: bool = False
    own: bool = False
    traces: Traces = field(default_factory=Traces)


def erase_user(database: Database, agent: str, user: str, time: datetime, ownership: Ownership) -> Erasure:
    """Generations keep their numbers. What the user made for everyone stays if it is live, without their name."""
    advance = (
        update(agents)
        .where(agents.c.name == agent)
        .values(generation=agents.c.generation + 1, erased=agents.c.generation + 1)
    )
    with database.write(lock=agent) as connection:
        number = connection.execute(advance.returning(agents.c.generation)).scalar_one()
        losses = _losses(connection, agent, user, ownership)
        for table in USERS_ROWS:
            connection.execute(delete(table).where(table.c.agent == agent, table.c.user == user))
        remove_memories(database, connection, memories.c.agent == agent, memories.c.user == user)
        _remove_stored_values(connection, agent, user, losses)
        _remove_children(connection, agent, user)
        if losses:
            _remove_files(connection, agent, losses)
            _rewrite_generations(connection, agent, losses)
            _rewrite_approvals(connection, agent, losses)
        theirs = update(generations).where(generations.c.agent == agent, generations.c.user == user)
        connection.execute(theirs.values(user=None, run=None, reason=ERASED))
        record = Generation(number, "owner", "erase", "Erase a user", time, ())
        connection.execute(insert(generations), asdict(record) | {"agent": agent})
        database.plan_scrub(connection)
    return Erasure(**vars(record), remains=database.scrub())


def _losses(connection: Connection, agent: str, user: str, ownership: Ownership) -> dict[str, _Loss]:
    """By path. The user's own files go whole. Of a shared one, the versions go that only they wrote, unless live."""
    query = (
        select(files, generations.c.user, generations.c.kind)
        .join(generations, (generations.c.agent == agent) & (generations.c.generation == files.c.generation))
        .where(files.c.agent == agent)
    )
    histories: dict[str, list[Row[*tuple[Any, ...]]]] = defaultdict(list)
    for row in connection.execute(query.order_by(files.c.generation)):
        histories[row.path].append(row)

    losses = {}
    for path, rows in histories.items():
        own = {
            row.text for row in rows if row.text and ownership.belongs_to(path, row.text, row.user) == user
        }
        # An undo only copies a text, which stays its writer's.
        others = {row.text for row in rows if row.kind == "change" and row.user != user}
        texts = own | {row.text for row in rows if row.user == user} - others - {rows[-1].text, None}
        loss, exists = _Loss(texts=texts, live=rows[-1].text not in (None, *own), own=bool(own)), False
        for row in rows:
            # With nothing left to remove, a removal would only keep the name that the user chose.
            if row.text in texts or (row.text is None and not exists and "/" in path):
                loss.generations.add(row.generation)
            elif exists := row.text is not None:
                loss.kept.add(row.text)
        if texts:
            losses[path] = replace(loss, traces=ownership.traces(path, texts))
    return losses


def _remove_stored_values(connection: Connection, agent: str, user: str, losses: Mapping[str, _Loss]) -> None:
    names = [name for loss in losses.values() for name in loss.traces.stored_values]
    theirs = or_(marks.c.name.in_(names), marks.c.name.startswith(user_prefix(user)))
    connection.execute(delete(marks).where(marks.c.agent == agent, theirs))


def _remove_children(connection: Connection, agent: str, user: str) -> None:
    """An agent that was spawned for the user goes whole, with its name, unless it holds something of another user's."""
    spawned = select(marks.c.agent, marks.c.value).join(agents, agents.c.name == marks.c.agent)
    for child, owner in connection.execute(
        spawned.where(agents.c.parent == agent, marks.c.name == SPAWNED_FOR)
    ).all():
        others = (
            select(table.c.user).where(table.c.agent == child).limit(1) for table in (*USERS_ROWS, memories)
        )
        if owner == digest(user) and not any(connection.execute(each).first() for each in others):
            for table in metadata.sorted_tables:
                connection.execute(
                    delete(table).where(table.c["name" if table is agents else "agent"] == child)
                )


def _remove_files(connection: Connection, agent: str, losses: Mapping[str, _Loss]) -> None:
    """The rows, and what was worked out from their texts."""
    row = (files.c.path == bindparam("path"), files.c.generation == bindparam("number"))
    connection.execute(
        delete(files).where(files.c.agent == agent, *row),
        [{"path": path, "number": number} for path, loss in losses.items() for number in loss.generations],
    )
    recorded = {loss.traces.record: loss for loss in losses.values() if loss.traces.record}
    for record, loss in recorded.items():
        gone = (versions.c.tool == record, versions.c.version.in_(map(digest, loss.texts)))
        connection.execute(delete(versions).where(versions.c.agent == agent, *gone))
        # Why an importing tool is off can quote this one. If that still holds, its next call finds it again.
        quoting = (versions.c.off_for.is_not(None), versions.c.off.contains(record, autoescape=True))
        connection.execute(
            update(versions).where(versions.c.agent == agent, *quoting).values(off=None, off_for=None)
        )
        if not loss.live:
            connection.execute(delete(cases).where(cases.c.agent == agent, cases.c.tool == record))
    if recorded:  # A vector does not say whose it is. Those still needed are made again.
        connection.execute(delete(tool_vectors).where(tool_vectors.c.agent == agent))


def _rewrite_generations(connection: Connection, agent: str, losses: Mapping[str, _Loss]) -> None:
    """Each forgets the files that it has lost, and the doctests that it quotes from them."""
    doctests = {case for loss in losses.values() for case in loss.traces.cases}
    vanished = {path for path, loss in losses.items() if not loss.kept}
    first = min(min(loss.generations) for loss in losses.values())
    mine = generations.c.agent == agent
    for row in connection.execute(select(generations).where(mine, generations.c.generation >= first)).all():
        lost = {path for path in row.paths if path in losses and row.generation in losses[path].generations}
        values: dict[str, Any] = {
            "paths": [path for path in row.paths if path not in lost],
            "checks": [c for c in row.checks if c["path"] not in lost and c["path"] not in vanished],
            "superseded": [ERASED if each.partition(":")[0] in doctests else each for each in row.superseded],
        }
        if lost:
            values |= {
                "reason": row.reason if row.kind == "rollback" else ERASED,
                "sources": [],
                "superseded": [ERASED for _ in row.superseded],
            }
        if (
            lost and not values["paths"] and all(losses[path].own for path in lost)
        ):  # Its grant was for them alone.
            values["granted"] = None
        if any(getattr(row, name) != value for name, value in values.items()):
            connection.execute(
                update(generations).where(mine, generations.c.generation == row.generation).values(values)
            )


def _rewrite_approvals(connection: Connection, agent: str, losses: Mapping[str, _Loss]) -> None:
    """Other users' approvals quote a version in their diff, and in the refusal with which they failed.

    One that still waits is about code that has since changed. It is closed, since nobody should approve it unseen.
    """
    lines = {path: _lines(*loss.texts) - _lines(*loss.kept) for path, loss in losses.items() if loss.texts}
    if not lines:
        return
    for row in connection.execute(select(approvals).where(approvals.c.agent == agent)).all():
        diff, edits = row.body["diff"], (row.body["patch"] or {}).get("edits", {})
        quoted = {line[1:].strip() for line in diff.split("\n")} - _lines(*filter(None, edits.values()))
        values: dict[str, Any] = {}
        if any(path in diff and not quoted.isdisjoint(gone) for path, gone in lines.items()):
            values["body"] = row.body | {"diff": ERASED}
            values["status"] = "closed" if row.status == "pending" else row.status
        if row.status == "failed" and any(PurePosixPath(path).stem in row.verdict for path in lines):
            values["verdict"] = ERASED
        if values:
            connection.execute(update(approvals).where(approvals.c.id == row.id).values(values))


def _lines(*texts: str) -> set[str]:
    return {line.strip() for text in texts for line in text.split("\n")} - {""}
