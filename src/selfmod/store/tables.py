"""The tables. A change here needs a migration, and `REVISION` must name the newest one."""

from datetime import UTC, datetime

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    DateTime,
    Dialect,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    TypeDecorator,
    false,
    text,
    types,
)

REVISION = "0004"


class Time(TypeDecorator[datetime]):
    """Stored as UTC with no zone, which SQLite would drop."""

    impl = DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.replace(tzinfo=UTC)


class _WithoutNul(TypeDecorator[str]):
    """PostgreSQL's text cannot hold a NUL. It is escaped with U+FDD0, which Unicode keeps for such uses."""

    impl = types.Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return value and value.replace("\ufdd0", "\ufdd01").replace("\0", "\ufdd00")

    def process_result_value(self, value: str | None, dialect: Dialect) -> str | None:
        return value and value.replace("\ufdd00", "\0").replace("\ufdd01", "\ufdd0")


Text = types.Text().with_variant(_WithoutNul(), "postgresql")
Serial = BigInteger().with_variant(Integer, "sqlite")
# SQLite uses a partial index only for a query that repeats its condition, with no parameter in it.
TROUBLED_EVENT = text("\"trigger\" IS NOT NULL AND error != ''")
STATE_ENTRY = text("kind = 'state'")

metadata = MetaData()

agents = Table(
    "agents",
    metadata,
    Column("name", Text, primary_key=True),
    Column("manifest", Text),
    Column("parent", Text),
    Column("chosen_model", Text),
    Column("chosen_over", Text),  # The configured model at the time: when that changes, the choice lapses.
    Column("generation", Integer, nullable=False),
    Column("erased", Integer, nullable=False),  # The generation at which a user was last erased.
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
    Column("superseded", JSON, nullable=False),
    Column("sources", JSON, nullable=False),
    Column("approval", Text),
    Column("granted", JSON(none_as_null=True)),
    Column("scores", JSON(none_as_null=True)),
    Index("generations_by_run", "agent", "run"),
)

# One row for each path that a generation changed. A null text means that it removed the file.
files = Table(
    "files",
    metadata,
    Column("agent", Text, primary_key=True),
    Column("path", types.Text().with_variant(_WithoutNul(collation="C"), "postgresql"), primary_key=True),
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
    Column("irreversible_calls", Integer, nullable=False),
    Column("approval", Text),
    Column("kind", Text, nullable=False),
    Column("parent", Text),
    Column("root", Text),
    Column("sources", JSON, nullable=False),
    Column("findings", JSON, nullable=False),
    Column("steps", Integer, nullable=False),
    Column("step_from", BigInteger),
    Column("program", Text),
    Column("checkpoint", Text, nullable=False),
    Column("more", Boolean, nullable=False),
    Column("continuations", Integer, nullable=False),
    Column("trigger", Text),
    Column("hops", Integer, nullable=False),
    Column("attempts", Integer, nullable=False),
    Column("wait_until", Time),
    # pause or stop. Any process may set it, and the one that holds the run obeys.
    Column("owners_order", Text),
    Column("lane", Text),  # Stands for its conversation in Temporal, which is given no names.
    Column("announce_at", Time),  # When Temporal is next to be told of it. Null is as soon as it can go on.
    Column("options", JSON, nullable=False),
    Column("wait_reason", Text),
    Column("wait_since", Time),
    Column("refused", Boolean, nullable=False, server_default=false()),
    Column("tokens_estimated", Boolean, nullable=False, server_default=false()),
    Column("cost_unknown", Boolean, nullable=False, server_default=false()),
    Column("spent_earlier", JSON, nullable=False, server_default="{}"),
    Index("runs_by_conversation", "agent", "user", "conversation", "position"),
    Index("runs_set_aside", "agent", "status", "position", sqlite_where=TROUBLED_EVENT),
    Index("runs_by_user", "agent", "user", "kind", "position"),
    Index("runs_by_holder", "status", "holder", "agent"),
    Index("runs_by_agent", "agent", "position"),
    Index("runs_by_lane", "lane"),
    Index("runs_by_root", "root"),
    Index("runs_by_status", "agent", "status", "user", "conversation", "position"),
)

# These two follow from `runs`, and spare a pass over all of them.
conversations = Table(
    "conversations",
    metadata,
    Column("agent", Text, primary_key=True),
    Column("user", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("last", BigInteger, nullable=False),  # The position of its latest task, or 0 if it has none.
    Index("conversations_by_time", "agent", "user", "last"),
)

run_counts = Table(
    "run_counts",
    metadata,
    Column("agent", Text, primary_key=True),
    Column("runs", BigInteger, nullable=False),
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
    Index("journal_by_run", "run"),
    Index("journal_states", "agent", "user", "conversation", "kind", "id", sqlite_where=STATE_ENTRY),
    sqlite_autoincrement=True,
)

# How each version of a tool has fared. `verified` and `off_for` are digests of what was checked, and of what
# failed, so neither outlasts a change to the tool, to one that it imports or to the owner's checks.
versions = Table(
    "versions",
    metadata,
    Column("agent", Text, primary_key=True),
    Column("tool", Text, primary_key=True),
    Column("version", Text, primary_key=True),
    Column("calls", BigInteger, nullable=False),
    Column("failures", BigInteger, nullable=False),
    Column("strikes", Integer, nullable=False),
    Column("seconds", Double, nullable=False),
    Column("tested", Boolean, nullable=False),
    Column("verified", Text),
    Column("off", Text),
    Column("off_for", Text),
    Column("last_called", Time),
    Index("versions_off", "agent", "off_for"),
)

tool_vectors = Table(
    "tool_vectors",
    metadata,
    Column("agent", Text, primary_key=True),
    Column("key", Text, primary_key=True),
    Column("vector", LargeBinary, nullable=False),
)

cases = Table(
    "cases",
    metadata,
    Column("position", Serial, primary_key=True),
    Column("agent", Text, nullable=False),
    Column("tool", Text, nullable=False),
    Column("id", Text, nullable=False),
    Column("user", Text, nullable=False),
    Column("size", Integer, nullable=False),
    Column("body", Text, nullable=False),
    Index("cases_by_tool", "agent", "tool", "position", "id", "size"),
)

approvals = Table(
    "approvals",
    metadata,
    Column("position", Serial, primary_key=True),
    Column("id", Text, nullable=False, unique=True),
    Column("agent", Text, nullable=False),
    Column("key", Text, nullable=False),
    Column("user", Text),
    Column("run", Text),
    Column("kind", Text, nullable=False),
    Column("status", Text, nullable=False),
    Column("verdict", Text, nullable=False),
    Column("time", Time, nullable=False),
    Column("body", JSON, nullable=False),
    Index("approvals_by_key", "agent", "key"),
    Index("approvals_by_run", "agent", "run"),
    Index("approvals_by_status", "agent", "status"),
)

spending = Table(
    "spending",
    metadata,
    Column("agent", Text, primary_key=True),
    Column("day", Text, primary_key=True),
    Column("runs", BigInteger, nullable=False),
    Column("model_calls", BigInteger, nullable=False),
    Column("tool_calls", BigInteger, nullable=False),
    Column("irreversible_calls", BigInteger, nullable=False),
    Column("tokens", BigInteger, nullable=False),
    Column("dollars", Double, nullable=False),
    Column("unpriced_tokens", BigInteger, nullable=False, server_default="0"),
)

# Its full-text index, `memory_index`, is made in fulltext.py.
memories = Table(
    "memories",
    metadata,
    Column("id", Serial, primary_key=True),
    Column("agent", Text, nullable=False),
    Column("shelf", Text, nullable=False),
    Column("user", Text, nullable=False),
    Column("digest", Text, nullable=False),
    Column("content", Text, nullable=False),
    Column("tags", JSON, nullable=False),
    Column("sources", JSON, nullable=False),
    Column("run", Text),
    Column("time", Time, nullable=False),
    Column("vector_model", Text),
    Column("vector", LargeBinary),
    Index("memories_by_shelf", "agent", "shelf", "id"),
    Index("memories_by_digest", "agent", "shelf", "digest"),
    sqlite_autoincrement=True,
)

marks = Table(
    "marks",
    metadata,
    Column("agent", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("value", JSON, nullable=False),
)

# How each file in a watched folder looked when its trigger last knew of it.
watched_files = Table(
    "watched_files",
    metadata,
    Column("agent", Text, primary_key=True),
    Column("trigger", Text, primary_key=True),
    Column("path", Text, primary_key=True),
    Column("user", Text, nullable=False),
    Column("stamp", Text, nullable=False),
)

# Erasing a user deletes their rows of these.
USERS_ROWS = (journal, runs, conversations, cases, approvals, watched_files)
