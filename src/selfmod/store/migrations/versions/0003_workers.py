"""What workers need, an index of each run's changes, and paths that sort by their bytes on either database."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("runs", sa.Column("announce_at", sa.DateTime()))
    op.add_column("runs", sa.Column("lane", sa.Text()))
    op.create_index("runs_by_lane", "runs", ["lane"])
    op.create_index("generations_by_run", "generations", ["agent", "run"])
    if op.get_bind().dialect.name == "postgresql":
        op.alter_column("files", "path", type_=sa.Text(collation="C"))
