"""What idle agents cost a real `selfmod serve`, and how quickly a webhook wakes one.

python benchmarks/idle.py [AGENTS] [IDLE_SECONDS]

Each agent is in open mode, with a cron trigger and a webhook. The model is a script on loopback. This needs Linux
and a checkout. Memory is the resident size of the server and its descendants, so shared pages count more than once.
"""

import os
import statistics
import sys
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path
from queue import SimpleQueue

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from tests.support.provider import SPECS, Provider
from tests.support.served import HOOK, Served, signed, write_manifest

WEBHOOKS = 100


def family(pid: int) -> list[int]:
    children = [
        int(each)
        for file in Path(f"/proc/{pid}/task").glob("*/children")
        for each in file.read_text().split()
    ]
    return [pid, *(each for child in children for each in family(child))]


def usage(pid: int) -> tuple[float, float]:
    """CPU seconds so far, and resident MiB."""
    stats = [Path(f"/proc/{each}/stat").read_text().rpartition(")")[2].split() for each in family(pid)]
    ticks, pages = sum(int(s[11]) + int(s[12]) for s in stats), sum(int(s[21]) for s in stats)
    return ticks / os.sysconf("SC_CLK_TCK"), pages * os.sysconf("SC_PAGE_SIZE") / 2**20


def main(agents: int = 2000, idle_seconds: int = 30) -> None:
    asked: SimpleQueue[float] = SimpleQueue()

    def turn(seen: object) -> str:
        asked.put(time.perf_counter())
        return "Done."

    with tempfile.TemporaryDirectory() as temporary, Provider(turn) as provider:
        folder, hour = Path(temporary), (datetime.now(UTC).hour + 12) % 24
        for i in range(agents):
            triggers = [{"type": "cron", "cron_expression": f"{i % 60} {hour} * * *"}, HOOK]
            write_manifest(folder, f"a{i}", model=SPECS["chat"], execution_mode="open", triggers=triggers)
        began = time.perf_counter()
        with Served(folder, home=folder / "home", log=folder / "log", env=provider.env) as served:
            served.client.get("/health").raise_for_status()
            print(f"{served.greeting.split()[1]} agents are up after {time.perf_counter() - began:.1f} s")
            time.sleep(3)
            before, _ = usage(served.process.pid)
            time.sleep(idle_seconds)
            after, memory = usage(served.process.pid)
            print(
                f"idle: {memory:.0f} MiB in {len(family(served.process.pid))} processes (target: under 500)"
            )
            print(f"idle: {(after - before) / idle_seconds:.2%} of a core (target: under 1%)")

            delays = []
            for i in range(WEBHOOKS + 1):
                began = time.perf_counter()
                served.client.post(
                    f"/hooks/a{i % agents}/in", content=b"{}", headers=signed(b"{}")
                ).raise_for_status()
                delays.append((asked.get(timeout=60) - began) * 1000)
                time.sleep(0.05)
            first, *rest = delays
            print(
                f"webhook to model: median {statistics.median(rest):.1f} ms (target: under 20), 95th percentile "
                f"{statistics.quantiles(rest, n=20)[-1]:.1f} ms; the first, which loads the client, {first:.0f} ms"
            )
            began = time.perf_counter()
            served.client.get("/metrics").raise_for_status()
            print(f"/metrics: {(time.perf_counter() - began) * 1000:.1f} ms")
            print(f"afterwards: {usage(served.process.pid)[1]:.0f} MiB")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
