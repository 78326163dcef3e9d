"""What a long history costs a real `selfmod serve`: for a task, for its pages, and while it idles with waiting runs.

python benchmarks/growth.py [FINISHED_RUNS] [WAITING_RUNS]

The model is a script on loopback. Half of the finished runs are tasks, and half the events of one trigger. They are
copies, made in the database. With SELFMOD_DATABASE_URL set to an empty database, the store is there.
"""

import statistics
import sys
import tempfile
import time
from os import environ
from pathlib import Path
from types import SimpleNamespace

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from benchmarks.idle import usage
from tests.support.history import multiply
from tests.support.provider import SPECS, Provider, Turn
from tests.support.served import Served, wait_for, write_manifest

FEW, TASKS, IDLE_SECONDS = 1000, 500, 30
AGENT = "/api/agents/a"
PAGES = (
    "",
    "/runs",
    "/runs?unfinished=true",
    "/conversations",
    "/conversations/trigger:send",
    "/set-aside",
    "/users",
)


def timed(request, times: int) -> float:
    """The median, in milliseconds."""
    seconds = []
    for _ in range(times):
        began = time.perf_counter()
        request().raise_for_status()
        seconds.append(time.perf_counter() - began)
    return statistics.median(seconds) * 1000


def fill(served: Served, home: Path, count: int) -> None:
    task = served.client.post(f"{AGENT}/tasks", json={"task": "Hi"}).json()
    event = served.client.post(f"{AGENT}/events", json={"payload": "Hi"}).json()
    wait_for(lambda: served.client.get(f"{AGENT}/runs/{event['id']}").json()["status"] == "done")
    for run in (task, event):
        multiply(home, SimpleNamespace(**run), count // 2)


def measure(served: Served, finished: int) -> float:
    def task():
        return served.client.post(f"{AGENT}/tasks", json={"task": "Hi"})

    timed(task, 50)
    before = usage(served.process.pid)[0]
    milliseconds = timed(task, TASKS)
    cpu = (usage(served.process.pid)[0] - before) / TASKS * 1000
    slowest, page = max((timed(lambda page=page: served.client.get(AGENT + page), 9), page) for page in PAGES)
    print(
        f"{finished:,} runs: a task takes {milliseconds:.1f} ms, with {cpu:.2f} ms of CPU; {page} {slowest:.1f} ms"
    )
    return cpu


def main(finished: int = 500_000, waiting: int = 500) -> None:
    def turn(seen):
        return Turn(calls=[("pay", {})]) if seen.messages[-1][1] == "Pay" else "Hello."

    with tempfile.TemporaryDirectory() as temporary, Provider(turn) as provider:
        folder = Path(temporary)
        environ["SELFMOD_HOME"] = str(home := folder / "home")
        (folder / "pay.py").write_text("def pay():\n    return 'paid'\n")
        budget = {"tool_costs": {"pay": {"irreversible": True}}}
        write_manifest(
            folder, "a", model=SPECS["chat"], execution_mode="open", tools=["pay.py"], budget=budget
        )
        with Served(folder, home=home, log=folder / "log", env=provider.env) as served:
            fill(served, home, FEW)
            few = measure(served, FEW)
            fill(served, home, finished - FEW)
            print(
                f"CPU for a task: {measure(served, finished) / few:.2f} times as much (target: at most 1.5)"
            )
            for n in range(waiting):
                run = served.client.post(f"{AGENT}/tasks", json={"task": "Pay", "user": f"user{n}"}).json()
                assert run["status"] == "waiting", run
            time.sleep(3)
            before = usage(served.process.pid)[0]
            time.sleep(IDLE_SECONDS)
            share = (usage(served.process.pid)[0] - before) / IDLE_SECONDS
            print(f"idle with {waiting} waiting runs: {share:.2%} of a core (target: under 2%)")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
