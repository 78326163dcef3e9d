"""Fills a store as a long-lived agent would have, without the wait."""

import random
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from selfmod.core.memory import Memory
from selfmod.core.messages import Reply, UserMessage
from selfmod.core.runs import RunRecord
from selfmod.core.tree import Check, Generation, Patch
from selfmod.store import Store

TOOL = 'def tool_{0}(x: int) -> int:\n    """Add {1}.\n\n    >>> tool_{0}(0)\n    {1}\n    """\n    return x + {1}\n'


@dataclass(frozen=True)
class Size:
    """A tenth of the runs are in the conversation c0."""

    tools: int
    generations: int
    runs: int
    memories: int


def seed(home: Path, name: str, manifest: Path, size: Size) -> None:
    start, rng = datetime.now(UTC) - timedelta(days=8), random.Random(0)
    with Store(home) as store:
        store.register(name, manifest)
        records = store.records(name)
        for number in range(size.runs):
            run = RunRecord(
                f"run{number}", "default", f"c{number % 10}", f"Task {number}", start, "done", "Done."
            )
            records.runs.add(run, None)
            for body in (UserMessage(run.task), Reply(run.answer)):
                records.journal.append(run, body, start, flush=False)
        for number in range(size.memories):
            text = " ".join(f"word{int(rng.paretovariate(0.3)) % 50_000}" for _ in range(12))
            records.memories.add(
                "default", Memory(0, "default", f"{text} {number}", (), (), None, start), 10**6
            )
        for number in range(1, size.generations + 1):
            path, text = f"tools/tool_{number % size.tools}.py", TOOL.format(number % size.tools, number)
            if number <= 5:
                path, text = f"prompts/default/Entry {number}.md", "Be brief.\n"
            reason, time = f"Change {path}", start + timedelta(minutes=number)
            checks, origin = (
                (Check(path, "doctests", True),),
                f"run{number * size.runs // (size.generations + 1)}",
            )
            new = Generation(number, "agent", "change", reason, time, (path,), checks, "default", origin)
            records.history.commit(Patch({path: text}, number - 1, "agent", reason), new)
