"""The scores of a generation, when a tool was last called, and the vectors that tools are found by."""

from datetime import UTC, datetime

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("generations", sa.Column("scores", sa.JSON(none_as_null=True)))
    op.add_column("versions", sa.Column("last_called", sa.DateTime()))
    # The time of earlier calls is not known, and no tool in use should look idle.
    versions = sa.table("versions", sa.column("calls"), sa.column("last_called", sa.DateTime()))
    now = datetime.now(UTC).replace(tzinfo=None)
    op.execute(versions.update().where(versions.c.calls > 0).values(last_called=now))
    op.create_table(
        "tool_vectors",
        sa.Column("agent", sa.Text(), primary_key=True),
        sa.Column("key", sa.Text(), primary_key=True),
        sa.Column("vector", sa.LargeBinary(), nullable=False),
    )
