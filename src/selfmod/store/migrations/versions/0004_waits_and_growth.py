"""Why a run waits, what it is known to have cost, watched files, and what keeps reads quick among many runs."""

from datetime import UTC, datetime

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    _waits()
    _growth()
    _schedules()
    op.execute(
        "DELETE FROM marks WHERE name LIKE 'user % chat %'"
    )  # Digests of histories, now kept in another way.
    for flag in ("refused", "tokens_estimated", "cost_unknown"):
        op.add_column("runs", sa.Column(flag, sa.Boolean(), nullable=False, server_default=sa.false()))
    op.execute(
        "UPDATE runs SET refused = TRUE WHERE status = 'failed' "
        "AND (error LIKE '% rejected the request: %' OR error LIKE '%its content filter stopped it%')"
    )
    op.add_column("runs", sa.Column("spent_earlier", sa.JSON(), nullable=False, server_default="{}"))
    op.add_column(
        "spending", sa.Column("unpriced_tokens", sa.BigInteger(), nullable=False, server_default="0")
    )
    op.create_table(
        "watched_files",
        *(sa.Column(key, sa.Text(), primary_key=True) for key in ("agent", "trigger", "path")),
        sa.Column("user", sa.Text(), nullable=False),
        sa.Column("stamp", sa.Text(), nullable=False),
    )


def _waits() -> None:
    op.alter_column("runs", "retry_at", new_column_name="wait_until")
    op.add_column("runs", sa.Column("wait_reason", sa.Text()))
    op.add_column("runs", sa.Column("wait_since", sa.DateTime()))
    now = sa.bindparam("now", datetime.now(UTC).replace(tzinfo=None), sa.DateTime())
    op.execute(
        sa.text(
            """UPDATE runs SET wait_since = :now, wait_reason = CASE
                WHEN error = 'The run is paused.' THEN 'paused'
                WHEN wait_until IS NOT NULL THEN 'retry'
                WHEN error LIKE '%' || approval || '%' THEN 'approval'
                ELSE 'budget' END
            WHERE status = 'waiting'"""
        ).bindparams(now)
    )


def _growth() -> None:
    op.drop_index("runs_by_status", "runs")
    op.create_index("runs_by_status", "runs", ["agent", "status", "user", "conversation", "position"])
    op.create_index("runs_by_conversation", "runs", ["agent", "user", "conversation", "position"])
    op.create_index("approvals_by_run", "approvals", ["agent", "run"])
    for name, table, columns, condition in (
        (
            "runs_set_aside",
            "runs",
            ["agent", "status", "position"],
            "\"trigger\" IS NOT NULL AND error != ''",
        ),
        ("journal_states", "journal", ["agent", "user", "conversation", "kind", "id"], "kind = 'state'"),
    ):
        where = sa.text(condition)
        op.create_index(name, table, columns, sqlite_where=where, postgresql_where=where)
    op.create_table(
        "conversations",
        *(sa.Column(key, sa.Text(), primary_key=True) for key in ("agent", "user", "name")),
        sa.Column("last", sa.BigInteger(), nullable=False),
    )
    op.create_index("conversations_by_time", "conversations", ["agent", "user", "last"])
    op.execute(
        'INSERT INTO conversations SELECT agent, "user", conversation, '
        "max(CASE WHEN kind = 'task' THEN position ELSE 0 END) FROM runs GROUP BY 1, 2, 3"
    )
    op.create_table(
        "run_counts",
        sa.Column("agent", sa.Text(), primary_key=True),
        sa.Column("runs", sa.BigInteger(), nullable=False),
    )
    op.execute("INSERT INTO run_counts SELECT agent, count(*) FROM runs GROUP BY agent")


def _schedules() -> None:
    """A schedule's mark now also says which cron line it is for. That is not known of the earlier ones."""
    marks = sa.table("marks", sa.column("agent"), sa.column("name"), sa.column("value", sa.JSON()))
    for agent, name, until in op.get_bind().execute(marks.select().where(marks.c.name.like("cron %"))).all():
        this = marks.update().where(marks.c.agent == agent, marks.c.name == name)
        op.execute(this.values(value={"line": None, "until": until, "moves": 0}))
