"""The tables. A change here needs a migration, and `REVISION` must name the newest one."""

from datetime import UTC, datetime

from sqlalchemy import (
    JSON,
    BigInteger,
    Column,
    DateTime,
    Dialect,
    Double,
    Index,
    Integer,
    MetaData,
    Table,
    Text,
    TypeDecorator,
)

REVISION = "0001"


class Time(TypeDecorator[datetime]):
    """Stored as UTC with no zone, which SQLite would drop."""

    impl = DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.replace(tzinfo=UTC)


Serial = BigInteger().with_variant(Integer, "sqlite")
metadata = MetaData()

agents = Table(
    "agents",
    metadata,
    Column("name", Text, primary_key=True),
    Column("manifest", Text),
    Column("generation", Integer, nullable=False),
)

generations = Table(
    "generations",
    metadata,
    Column("agent", Text, primary_key=True),
    Column("generation", Integer, primary_key=True),
    Column("author", Text, nullable=False),
    Column("kind", Text, nullable=False),
    Column("reason", Text, nullable=False),
    Column("time", Time, nullable=False),
    Column("paths", JSON, nullable=False),
    Column("checks", JSON, nullable=False),
    Column("user", Text),
    Column("run", Text),
    Column("call", Text),
)

# One row for each path that a generation changed. A null text means that it removed the file.
files = Table(
    "files",
    metadata,
    Column("agent", Text, primary_key=True),
    Column("path", Text, primary_key=True),
    Column("generation", Integer, primary_key=True),
    Column("text", Text),
    Index("files_by_generation", "agent", "generation"),
)

runs = Table(
    "runs",
    metadata,
    Column("position", Serial, primary_key=True),
    Column("id", Text, nullable=False, unique=True),
    Column("agent", Text, nullable=False),
    Column("user", Text, nullable=False),
    Column("conversation", Text, nullable=False),
    Column("task", Text, nullable=False),
    Column("created_at", Time, nullable=False),
    Column("status", Text, nullable=False),
    Column("holder", Text),
    Column("answer", Text, nullable=False),
    Column("error", Text, nullable=False),
    Column("generation", Integer, nullable=False),
    Column("model_calls", Integer, nullable=False),
    Column("tool_calls", Integer, nullable=False),
    Column("input_tokens", BigInteger, nullable=False),
    Column("output_tokens", BigInteger, nullable=False),
    Column("dollars", Double, nullable=False),
    Index("runs_by_status", "agent", "status", "user", "conversation"),
)

journal = Table(
    "journal",
    metadata,
    Column("id", Serial, primary_key=True),
    Column("agent", Text, nullable=False),
    Column("user", Text, nullable=False),
    Column("conversation", Text, nullable=False),
    Column("run", Text, nullable=False),
    Column("generation", Integer, nullable=False),
    Column("time", Time, nullable=False),
    Column("kind", Text, nullable=False),
    Column("body", JSON, nullable=False),
    Index("journal_by_conversation", "agent", "user", "conversation", "id"),
    sqlite_autoincrement=True,
)

# Tools that no longer load. `digest` is of the source that failed, so a new version starts out switched on.
outages = Table(
    "outages",
    metadata,
    Column("agent", Text, primary_key=True),
    Column("tool", Text, primary_key=True),
    Column("digest", Text, nullable=False),
    Column("reason", Text, nullable=False),
)
