"""Workers on real PostgreSQL and Temporal servers, all on this machine.

python -m benchmarks.cluster scale    runs a second with one, two and three workers, and what a run costs
python -m benchmarks.cluster chaos    1,000 events while workers are killed and paused, and PostgreSQL crashes
"""

import os
import sys
import tempfile
import time
from pathlib import Path

from tests.cluster.chaos import chaos
from tests.cluster.fleet import Fleet
from tests.support.agents import ADD
from tests.support.provider import Seen, Turn
from tests.support.services import Postgres, Temporal

SLOTS, AGENTS, RUNS_EACH, MODEL_SECONDS = 4, 10, 100, 0.5


def turn(seen: Seen) -> Turn | str:
    time.sleep(MODEL_SECONDS)
    return "Done." if seen.messages[-1][0] == "tool" else Turn(calls=[("add", {"a": 1, "b": 2})])


def processor_seconds(*roots: int) -> float:
    """Of these processes and all below them."""
    total = 0.0
    for pid in roots:
        try:
            fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
            below = [
                int(n)
                for file in Path(f"/proc/{pid}/task").glob("*/children")
                for n in file.read_text().split()
            ]
        except OSError:
            continue
        total += sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK") + processor_seconds(*below)
    return total


def scale(folder: Path, postgres: Postgres, temporal: Temporal, workers: int) -> float:
    with Fleet(folder, postgres, temporal, turn) as fleet:
        (folder / "add.py").write_text(ADD)
        for number in range(AGENTS):
            fleet.agent(f"a{number}", tools=[str(folder / "add.py")])
        started, served = fleet.workers(workers, "--slots", SLOTS), fleet.server()

        def work(runs: int) -> float:
            began = time.monotonic()
            for number in range(runs):
                body = {"task": "Add.", "mode": "queue"}
                served.client.post(f"/api/agents/a{number % AGENTS}/tasks", json=body).raise_for_status()
            fleet.settle(300)
            return time.monotonic() - began

        def costs() -> list[float]:
            groups = ([each.pid for each in started], [postgres.pid], [temporal.process.pid])
            ((writes,),) = fleet.query("SELECT pg_current_xact_id()::text::bigint")
            return [*(1000 * processor_seconds(*group) for group in groups), writes]

        work(3 * SLOTS * workers)  # Each worker loads its libraries at its first run.
        runs, before = RUNS_EACH * workers, costs()
        rate = runs / work(runs)
        each = [f"{(new - old) / runs:.1f}" for old, new in zip(before, costs(), strict=True)]
        assert fleet.query("SELECT DISTINCT status FROM runs") == [("done",)]
    print(
        f"| {workers} | {rate:.2f} | {rate * 2 * MODEL_SECONDS / SLOTS / workers:.0%} | {' | '.join(each)} |",
        flush=True,
    )
    return rate


def main(kind: str) -> None:
    with Postgres() as postgres, Temporal() as temporal:
        if kind == "chaos":
            with tempfile.TemporaryDirectory() as folder:
                return print(chaos(Path(folder), postgres, temporal))
        print("| workers | runs a second | of the ideal | worker ms | PostgreSQL ms | Temporal ms | writes |")
        for workers in (1, 2, 3):
            with tempfile.TemporaryDirectory() as folder:
                scale(Path(folder), postgres, temporal, workers)
    return None


if __name__ == "__main__":
    main(sys.argv[1]) if sys.argv[1:] in (["scale"], ["chaos"]) else sys.exit(__doc__)
