"""Harms three workers and their database under load, and then checks what was promised."""

import json
import re
import signal
import threading
import time
from collections import Counter, defaultdict
from itertools import groupby
from pathlib import Path

from tests.cluster.fleet import Fleet
from tests.server.crashing import NOTIFY
from tests.support.agents import declaring
from tests.support.provider import Turn
from tests.support.served import HOOK, signed, wait_for
from tests.support.site import Site

AGENTS = 50


def chaos(folder: Path, postgres, temporal, events: int = 1000) -> dict:
    """Returns what happened, in figures. Raises `AssertionError` if a promise was broken."""
    asked, acknowledged, refused = [], [], Counter()

    def turn(seen):
        """Each event has one effect. The model never repeats a call, so a second effect is the runtime's doing."""
        start = max(n for n, (role, _) in enumerate(seen.messages) if role == "user")
        number = int(re.search(r"event-(\d+)", seen.messages[start][1])[1])
        asked.append((number, seen.organization, time.monotonic()))
        time.sleep(0.1)
        call = ("notify", {"url": f"{site.url}/effect", "key": str(number)})
        return "Done." if seen.messages[-1][0] == "tool" else Turn(calls=[call])

    def send():
        """An event is sent again until it is acknowledged, and only then the next."""
        for number in range(events):
            body, path = f'"event-{number}"'.encode(), f"/hooks/a{number % AGENTS}/in"
            while (
                status := served.client.post(
                    path, content=body, headers=signed(body, f"k{number}")
                ).status_code
            ) != 202:
                refused[status] += 1
                time.sleep(0.2)
            acknowledged.append(number)
            wait_for(lambda number=number: number - len(site.requests) < events // 5, 120)

    def after(share):
        wait_for(lambda: len(site.requests) > events * share, 300)

    def harm(worker, how):
        """At a moment when it has just asked the model. Returns that event, and the time."""
        seen = len(asked)
        number = wait_for(lambda: [n for n, by, _ in asked[seen:] if by == worker.label], every=0.002)[-1]
        worker.send_signal(how)
        return number, worker.label, time.monotonic()

    effect = {"/effect": lambda request: (time.sleep(0.03), (200, {}, "ok"))[1]}
    with Site(effect) as site, Fleet(folder, postgres, temporal, turn) as fleet:
        (folder / "notify.py").write_text(declaring(NOTIFY, hosts=[site.host]))
        for number in range(AGENTS):
            fleet.agent(
                f"a{number}",
                tools=[str(folder / "notify.py")],
                grants={"hosts": [site.host]},
                triggers=[HOOK],
            )
        workers, served = fleet.workers(3, "--slots", 6), fleet.server()
        sender, harmed = threading.Thread(target=send, daemon=True), []
        sender.start()
        for place, share in enumerate((0.1, 0.3)):
            after(share)
            harmed.append(harm(workers[place], signal.SIGKILL))
            workers[place] = fleet.worker("--slots", 6)
        after(0.45)
        harmed.append(harm(workers[2], signal.SIGSTOP))
        time.sleep(12)
        workers[2].send_signal(signal.SIGCONT)
        after(0.7)
        postgres.stop()
        time.sleep(2)
        postgres.start()
        sender.join()
        fleet.settle(300)
        assert [worker.poll() for worker in workers] == [None] * 3
        assert not [reason for reason in fleet.provider.rejected if not reason.startswith("JSONDecodeError")]
        runs = fleet.query("SELECT status, count(*) FROM runs GROUP BY 1")
        journal = fleet.query("SELECT agent, kind, body::text, run FROM journal ORDER BY id")

    assert (len(acknowledged), runs, refused.keys() - {503}) == (events, [("done", events)], set())
    order, results = defaultdict(list), {}
    turns = [run for run, _ in groupby(row[3] for row in sorted(journal, key=lambda row: row[0]))]
    assert len(turns) == events, "Two runs of a conversation overlapped."
    for agent, kind, body, _ in journal:
        if kind == "user":
            order[agent].append(int(re.search(r"event-(\d+)", body)[1]))
        if kind == "result":
            results[order[agent][-1]] = json.loads(body)
    assert order == {f"a{first}": list(range(first, events, AGENTS)) for first in range(AGENTS)}
    effects = Counter(int(request.body) for request in site.requests if request.body)
    assert set(effects.values()) == {1}
    unknown = {number for number, result in results.items() if not result["ok"]}
    assert all(results[number]["text"].startswith("Outcome unknown") for number in unknown)
    assert set(range(events)) - effects.keys() <= unknown
    delays = [
        min(at for n, by, at in asked if n == number and by != label and at > when) - when
        for number, label, when in harmed
    ]
    figures = {"events": events, "effects": len(effects), "unknown outcomes": len(unknown)}
    return figures | {
        "refused, then sent again": refused[503],
        "seconds until moved": [round(s, 1) for s in delays],
    }
