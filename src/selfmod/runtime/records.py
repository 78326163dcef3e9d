"""Reads what is stored, with no configuration and no event loop. It imports little, so that it starts quickly."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Self

from selfmod.core.approvals import Approval
from selfmod.core.errors import NotFound
from selfmod.core.journal import JournalEntry
from selfmod.core.names import DEFAULT_USER, require_agent_name
from selfmod.core.runs import Run, RunKind, RunRecord
from selfmod.core.text import well_formed
from selfmod.core.tree import Generation, diff
from selfmod.store import Records, Store
from selfmod.store.deployment import LOCAL, Deployment
from selfmod.store.journal import KINDS
from selfmod.store.runs import UNFINISHED
from selfmod.store.waits import SUSPENDED

_PROGRAM = Path(__file__).parents[1] / "features" / "program" / "program.py"


def is_unfinished(run: Run) -> bool:
    return run.status in UNFINISHED


def kind_of(entry: JournalEntry) -> str:
    """The name under which a journal entry is stored, such as `reply`."""
    return KINDS[type(entry.body)]


@dataclass(frozen=True)
class Transcript:
    """A run with what it did. `approval` is its last. `order` is a `pause` or `stop` that it has been given."""

    run: Run
    journal: list[JournalEntry]
    changes: list[Generation]
    approval: Approval | None
    order: str | None


class HomeRecords:
    """What is stored about all the agents of a home."""

    def __init__(self, home: str | os.PathLike[str] | None = None, *, database: str | None = None) -> None:
        self._deployment = Deployment.of(home, database, LOCAL)
        self._open_store: Callable[[], Store | None] = lambda: None

    @classmethod
    def _sharing(cls, deployment: Deployment, open_store: Callable[[], Store | None]) -> Self:
        """One that reads through a process's own store, whenever that is open."""
        records = cls.__new__(cls)
        records._deployment, records._open_store = deployment, open_store
        return records

    def agents(self) -> dict[str, str | None]:
        """Each known agent's name, with the path of the manifest that it last started from, if any."""
        with self._store() as store:
            return store.agents()

    def parent_of(self, name: str) -> str | None:
        """The agent that spawned this one, if any."""
        with self._store() as store:
            return store.parent_of(name)

    def generations(self) -> dict[str, int]:
        """The newest generation of each agent that has changed."""
        with self._store() as store:
            return store.generations()

    def pulse(self) -> tuple[int, int]:
        """Two figures of a started runtime's store. Any write changes the pair; another process's, the first."""
        with self._store() as store:
            return store.database.pulse()

    @contextmanager
    def _store(self) -> Iterator[Store]:
        if store := self._open_store():
            yield store
        else:
            with Store(self._deployment.home, self._deployment.database) as store:
                yield store


class AgentRecords:
    """What is stored about one agent. A run, approval or generation that is not there raises `NotFound`."""

    def __init__(self, name: str, home: HomeRecords | None = None) -> None:
        self.name = require_agent_name(name)
        self._home = home or HomeRecords()

    def run(self, run_id: str) -> Run:
        """One run, as it is now."""
        with self._read() as records:
            if run := records.runs.get(well_formed(run_id)):
                return run.public()
        raise NotFound(f"{self.name} has no run {run_id}.")

    def runs(self, limit: int = 20) -> list[Run]:
        """The latest runs, newest first."""
        with self._read() as records:
            return _public(records.runs.newest(limit))

    def unfinished(self, limit: int | None = None, user: str | None = None) -> list[Run]:
        """The latest runs that are queued, running or waiting, newest first."""
        with self._read() as records:
            return _public(reversed(records.runs.unfinished(limit, user)))

    def unfinished_ids(
        self,
        *,
        user: str | None = None,
        conversation: str | None = None,
        kind: RunKind | None = None,
        approval: str | None = None,
        paused: bool = False,
    ) -> list[str]:
        """The ids of the unfinished runs that match, oldest first. No task is read, however long the queue is."""
        wanted = {"user": user, "conversation": conversation, "kind": kind, "approval": approval}
        wanted["owners_order"] = "pause" if paused else None
        with self._home._store() as store:
            return store.unfinished(
                self.name, {k: well_formed(v) for k, v in wanted.items() if v is not None}
            )

    def is_held(self, run_id: str) -> bool:
        """Whether a living process has taken on this unfinished run."""
        with self._read() as records:
            return records.runs.held_elsewhere(run_id, None)

    def set_aside(self, limit: int = 100) -> list[Run]:
        """The events that kept failing or met a limit, newest first."""
        with self._read() as records:
            return _public(records.runs.set_aside(limit))

    def family(self, run: Run) -> list[Run]:
        """A run's sparks and their reports, and so on, in order of arrival."""
        with self._read() as records:
            return _public(each for each in records.runs.family(run.root or run.id) if each.id != run.id)

    def journal(self, run_id: str) -> list[JournalEntry]:
        """A run's messages, replies and calls."""
        with self._read() as records:
            return records.journal.of_run(self.run(run_id).id)

    def users(self) -> list[str]:
        """Those who have a run, but for guests, in order of name."""
        with self._read() as records:
            return sorted(records.runs.users())

    def conversations(self, user: str = DEFAULT_USER, limit: int = 50) -> list[Run]:
        """The first run of each of a user's conversations, for the latest conversation first."""
        with self._read() as records:
            return _public(records.runs.openers(user, limit))

    def conversation(self, name: str, user: str = DEFAULT_USER, limit: int = 20) -> list[Run]:
        """The latest runs of a conversation, newest first."""
        with self._read() as records:
            return _public(records.runs.in_conversation(user, name, limit))

    def transcripts(self, runs: Sequence[Run]) -> list[Transcript]:
        """Each of these runs, with what it did."""
        with self._read() as records:
            changes = records.history.made_in([run.id for run in runs]) if runs else []
            return [
                Transcript(
                    run,
                    records.journal.of_run(run.id),
                    [change for change in changes if change.run == run.id],
                    records.approvals.get(run.approval) if run.approval else None,
                    records.runs.order_for(run.id),
                )
                for run in runs
            ]

    def spending(self, day: date) -> dict[str, float]:
        """The budget's counters on a UTC day."""
        with self._read() as records:
            return records.spending.on(day.isoformat())

    def is_suspended(self) -> bool:
        """Whether the owner holds all its runs."""
        with self._read() as records:
            return bool(records.stored_values.get(SUSPENDED))

    def pending(self) -> list[Approval]:
        """What waits for the owner, oldest first."""
        with self._read() as records:
            return records.approvals.pending()

    def approval(self, approval_id: str) -> Approval:
        """One approval, pending or decided."""
        with self._read() as records:
            return records.approvals.get(approval_id)

    def log(self, limit: int | None = None, upto: int | None = None) -> list[Generation]:
        """The newest `limit` generations, or those that end with the generation `upto`, oldest first."""
        with self._read() as records:
            last = records.history.head()
            last = last if upto is None else min(upto, last)
            return records.history.between(1 if limit is None else max(0, last - limit) + 1, last)

    def generation(self, number: int) -> Generation:
        """One generation."""
        with self._read() as records:
            return records.history.get(number)

    def diff(self, generation: int) -> str:
        """What a generation changed, as a unified diff."""
        # To import the program's feature for its shipped text would make `selfmod show` half as slow again.
        shipped = {_PROGRAM.name: _PROGRAM.read_text(encoding="utf-8")}
        with self._read() as records:
            return diff(*records.history.before_and_after(generation), shipped)

    def last_change(self) -> Generation | None:
        """The newest change that is still in force, which is what a plain undo reverts."""
        with self._read() as records:
            files, reverts = records.history.tree().files, []
            for each in reversed(records.history.log()):
                before, after = records.history.before_and_after(each.generation)
                if each.kind == "revert":
                    reverts.append((after, before))
                elif each.kind == "change" and (before, after) in reverts:
                    reverts.remove((before, after))
                elif each.kind == "change" and after and all(files.get(p) == new for p, new in after.items()):
                    return each
        return None

    @contextmanager
    def _read(self) -> Iterator[Records]:
        with self._home._store() as store:
            yield store.records(self.name)


def _public(runs: Iterable[RunRecord]) -> list[Run]:
    return [run.public() for run in runs]
