"""Fills a store with finished runs, by copying one in the database."""

from sqlalchemy import Integer, Text, cast, func, insert, literal, select, update

from selfmod.store import Store
from selfmod.store.tables import conversations, journal, run_counts, runs


def multiply(home, run, copies):
    """Copy a run and its journal. The copies of a task each have a conversation, and those of an event share its."""
    start = select(literal(1, Integer).label("n")).cte(recursive=True)
    numbers = start.union_all(select(start.c.n + 1).where(start.c.n < copies))
    suffix = "-" + cast(numbers.c.n, Text)
    with Store(home) as store, store.database.write() as connection:
        for table, key, own in ((runs, runs.c.id, "position"), (journal, journal.c.run, "id")):
            renamed = {key.name} | (set() if run.trigger else {"conversation"})
            columns = [column for column in table.c if column.name != own]
            copied = select(*(each + suffix if each.name in renamed else each for each in columns))
            rows = copied.select_from(numbers.join(table, key == run.id)).order_by(numbers.c.n)
            connection.execute(insert(table).from_select(columns, rows))
        if not run.trigger:
            new = select(runs.c.agent, runs.c.user, runs.c.conversation, runs.c.position)
            connection.execute(
                insert(conversations).from_select(conversations.c, new.where(runs.c.id.like(f"{run.id}-%")))
            )
        total = select(func.count()).where(runs.c.agent == run_counts.c.agent).scalar_subquery()
        connection.execute(update(run_counts).values(runs=total))
        if store.database.shared:  # As the server would by itself, soon.
            connection.exec_driver_sql("ANALYZE")
