"""When a waiting run cannot go on. Every scheduler asks this one condition."""

from sqlalchemy import ColumnElement, Text, and_, bindparam, cast, exists, or_

from selfmod.store.tables import Time, approvals, marks, runs

SUSPENDED = "suspended"  # The name of the agent's stored value.

_NOW = bindparam("now", type_=Time)


def is_suspended(agent: ColumnElement[str]) -> ColumnElement[bool]:
    return exists().where(
        marks.c.agent == agent, marks.c.name == SUSPENDED, cast(marks.c.value, Text) == "true"
    )


def _waits_for(reason: str, *conditions: ColumnElement[bool]) -> ColumnElement[bool]:
    return and_(runs.c.wait_reason == reason, *conditions)


# Never null. A wait that began after `now` was timed by a clock which has since been set back, so it is over.
HELD = and_(
    runs.c.status == "waiting",
    runs.c.owners_order.is_distinct_from("stop"),
    or_(
        _waits_for(
            "approval", exists().where(approvals.c.id == runs.c.approval, approvals.c.status == "pending")
        ),
        _waits_for("paused", runs.c.owners_order.is_not(None)),
        _waits_for("suspended", is_suspended(runs.c.agent)),
        _waits_for("budget", runs.c.wait_until.is_(None)),
        and_(runs.c.wait_until.is_not(None), runs.c.wait_since <= _NOW, runs.c.wait_until > _NOW),
    ),
)
