"""What waits for the owner, and what the owner has decided."""

from collections.abc import Collection
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from sqlalchemy import ColumnElement, Connection, Row, func, insert, select, update

from selfmod.core.anonymous_users import GUEST_PREFIX, is_guest
from selfmod.core.errors import NotFound, Refusal, WrongState
from selfmod.core.tree import Check, Patch, Scores
from selfmod.store.database import Database
from selfmod.store.tables import approvals

if TYPE_CHECKING:
    from selfmod.core.approvals import Approval

# Changes and calls each have these places. Anyone may take the common ones. Once those are gone, a user is let
# in only while they hold fewer than their share, so nobody can keep another out.
COMMON_PLACES = 100
USERS_SHARE = 10
MAX_PENDING = 2000

_COLUMNS = ("id", "kind", "status", "verdict", "time", "user", "run")


class Approvals:
    def __init__(self, database: Database, agent: str) -> None:
        self._database = database
        self._agent = agent

    def add(self, approval: "Approval", key: str, replaces: Collection[str] = ()) -> str:
        """The id of the one pending item with this key: that of `approval`, unless there already was one.

        It closes the earlier changes of its user that touch only the paths in `replaces`, since they would conflict.
        """
        body = asdict(approval)
        row = {name: body.pop(name) for name in _COLUMNS} | {"agent": self._agent, "key": key, "body": body}
        pending = (approvals.c.agent == self._agent, approvals.c.status == "pending")
        with self._database.write(lock=self._agent) as connection:
            if twin := connection.execute(
                select(approvals.c.id).where(*pending, approvals.c.key == key)
            ).scalar():
                return str(twin)
            theirs = (*pending, approvals.c.kind == "change", approvals.c.user == approval.user)
            for older in connection.execute(select(approvals).where(*theirs)).all():
                if replaces and (patch := older.body["patch"]) and patch["edits"].keys() <= {*replaces}:
                    decide(connection, self._agent, older.id, "closed", f"{approval.id} replaces it.")
            total, held = connection.execute(
                select(func.count(), func.count().filter(_same_user(approval.user))).where(
                    *pending, approvals.c.kind == approval.kind
                )
            ).one()
            if total >= (COMMON_PLACES if held >= USERS_SHARE else MAX_PENDING):
                raise Refusal(
                    f"too many {approval.kind}s already wait for the owner. Go on without this one."
                )
            connection.execute(insert(approvals), row)
        return approval.id

    def get(self, approval_id: str) -> "Approval":
        if found := self._select(approvals.c.id == approval_id.encode(errors="replace").decode()):
            return found[0]
        raise NotFound(
            f"{self._agent} has no approval {approval_id}. `selfmod pending` lists those that wait."
        )

    def is_pending(self, approval_id: str) -> bool:
        with self._database.read() as connection:
            return (
                connection.execute(select(approvals.c.status).where(approvals.c.id == approval_id)).scalar()
                == "pending"
            )

    def latest(self, key: str) -> "Approval | None":
        return next(reversed(self._select(approvals.c.key == key)), None)

    def of_runs(self, runs: Collection[str]) -> list["Approval"]:
        return self._select(approvals.c.run.in_(runs))

    def pending(self) -> list["Approval"]:
        return self._select(approvals.c.status == "pending")

    def decide(self, approval_id: str, status: str, verdict: str = "") -> None:
        with self._database.write() as connection:
            decide(connection, self._agent, approval_id, status, verdict)

    def close(self, approval_id: str) -> None:
        """A confirmation is good for one call."""
        self._close(approvals.c.id == approval_id)

    def close_calls_of(self, run: str) -> None:
        """Nobody is left to make them."""
        self._close(approvals.c.run == run, approvals.c.kind == "call", approvals.c.status == "pending")

    def _close(self, *conditions: ColumnElement[bool]) -> None:
        with self._database.write() as connection:
            connection.execute(
                update(approvals).where(approvals.c.agent == self._agent, *conditions).values(status="closed")
            )

    def _select(self, *conditions: ColumnElement[bool]) -> list["Approval"]:
        query = (
            select(approvals)
            .where(approvals.c.agent == self._agent, *conditions)
            .order_by(approvals.c.position)
        )
        with self._database.read() as connection:
            return [_approval(row) for row in connection.execute(query)]


def decide(connection: Connection, agent: str, approval_id: str, status: str, verdict: str = "") -> None:
    pending = update(approvals).where(
        approvals.c.agent == agent, approvals.c.id == approval_id, approvals.c.status == "pending"
    )
    if not connection.execute(pending.values(status=status, verdict=verdict)).rowcount:
        raise WrongState(f"{approval_id} has been decided already.")


def _same_user(user: str | None) -> ColumnElement[bool]:
    """Guests count as one, since anyone can be any number of them."""
    return approvals.c.user.startswith(GUEST_PREFIX) if is_guest(user) else approvals.c.user == user


def _approval(row: Row[*tuple[Any, ...]]) -> "Approval":
    # These bring in the parsers of hosts and requirements, which `selfmod log` should not wait for.
    from selfmod.core.approvals import Approval
    from selfmod.core.needs import Needs

    body, patch = row.body, row.body["patch"]
    if patch and patch.get("scores"):
        patch["scores"] = Scores(**patch["scores"])
    body |= {
        "authority": Needs.of(body["authority"]),
        "sources": tuple(body["sources"]),
        "checks": tuple(Check(**check) for check in body["checks"]),
        "patch": patch and Patch(**patch | {key: tuple(patch[key]) for key in ("supersedes", "sources")}),
    }
    return Approval(**body, **{name: getattr(row, name) for name in _COLUMNS})
