"""Removes all that is stored about one user. It is the one thing that rewrites history."""

from dataclasses import asdict
from datetime import datetime

from sqlalchemy import delete, func, insert, or_, select, update

from selfmod.core.prompts import prompt_folder
from selfmod.core.tree import Generation
from selfmod.store.database import Database
from selfmod.store.marks import user_prefix
from selfmod.store.memories import remove_memories
from selfmod.store.tables import USERS_ROWS, agents, files, generations, marks, memories


def erase_user(database: Database, agent: str, user: str, time: datetime) -> Generation:
    """Generations keep their numbers. What was made for everyone in the user's runs stays, without their name."""
    folder = prompt_folder(user)
    advance = (
        update(agents)
        .where(agents.c.name == agent)
        .values(generation=agents.c.generation + 1, erased=agents.c.generation + 1)
    )
    # Their entries lie in their folder. Their triggers and children are known by who made them.
    made = select(generations.c.generation).where(generations.c.agent == agent, generations.c.user == user)
    wired = or_(files.c.path.startswith("triggers/"), files.c.path.startswith("processes/"))
    set_up = select(files.c.path).where(files.c.agent == agent, wired, files.c.generation.in_(made))
    theirs = (
        files.c.agent == agent,
        or_(func.substr(files.c.path, 1, len(folder)) == folder, files.c.path.in_(set_up)),
    )
    with database.write(lock=agent) as connection:
        number = connection.execute(advance.returning(agents.c.generation)).scalar_one()
        gone = set(connection.execute(select(files.c.path).where(*theirs)).scalars())
        touched = select(files.c.generation).where(*theirs)
        mine = generations.c.agent == agent
        for row in connection.execute(
            select(generations).where(mine, generations.c.generation.in_(touched))
        ).all():
            paths = [path for path in row.paths if path not in gone]
            reason = row.reason if row.kind == "rollback" else "Erased"
            this = update(generations).where(mine, generations.c.generation == row.generation)
            connection.execute(this.values(paths=paths, reason=reason, sources=[]))
        ids = [path[9:-5] for path in gone if path.startswith("triggers/")]
        names = [f"{kind} {each}" for each in ids for kind in ("secret", "cron")]
        connection.execute(delete(marks).where(marks.c.agent == agent, marks.c.name.in_(names)))
        connection.execute(
            delete(marks).where(marks.c.agent == agent, marks.c.name.startswith(user_prefix(user)))
        )
        connection.execute(delete(files).where(*theirs))
        connection.execute(
            update(generations).where(mine, generations.c.user == user).values(user=None, run=None)
        )
        for table in USERS_ROWS:
            connection.execute(delete(table).where(table.c.agent == agent, table.c.user == user))
        remove_memories(database, connection, memories.c.agent == agent, memories.c.user == user)
        record = Generation(number, "owner", "erase", "Erase a user", time, ())
        connection.execute(insert(generations), asdict(record) | {"agent": agent})
    database.scrub()
    return record
