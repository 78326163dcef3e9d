"""Kills a real server again and again while it works, and then checks what it promised."""

import random
import re
import threading
import time
from collections import Counter
from contextlib import suppress
from itertools import count
from pathlib import Path

import httpx2

from selfmod.core.messages import ToolResult
from selfmod.store import Store
from tests.support.agents import constant, declaring
from tests.support.provider import SPECS, Provider, Turn
from tests.support.served import HOOK, Served, signed, wait_for, write_manifest
from tests.support.site import Site

CONVERSATIONS = 40
NOTIFY = """
from urllib.request import urlopen
def notify(url: str, key: str):
    return urlopen(url, data=key.encode()).read().decode()
"""


class Load:
    """Each event has one effect, and every third also makes a tool and removes it. It is resent until a 202."""

    def __init__(self, site: Site):
        self.acknowledged: dict[int, str] = {}
        self.generations: dict[int, list[str]] = {}
        self.refused: list[str] = []
        self._site = site

    def turn(self, seen):
        """It never repeats a call, so an effect that happens twice is the runtime's doing."""
        tasks = [
            (i, re.search(r"event-(\d+)", text))
            for i, (role, text) in enumerate(seen.messages)
            if role == "user"
        ]
        start, number = [(i, int(match[1])) for i, match in tasks if match][-1]
        calls = [("notify", {"url": f"{self._site.url}/effect", "key": str(number)})]
        if number % 3 == 0:
            calls.append(("create_tool", {"python_code": constant(f"made_{number}", number)}))
            calls.append(("remove_tool", {"tool_name": f"made_{number}"}))
        done = sum(role == "tool" for role, _ in seen.messages[start:])
        return Turn(calls=[calls[done]]) if done < len(calls) else "Done."

    def send(self, served: Served):
        number = len(self.acknowledged)
        body = f'"event-{number}"'.encode()
        reply = served.client.post(
            f"/hooks/a/in{number % CONVERSATIONS}", content=body, headers=signed(body, f"k{number}")
        )
        if reply.status_code == 202:
            self.acknowledged[number] = reply.json()["id"]
        else:
            self.refused.append(reply.text)

    def keep_sending(self, served: Served):
        with suppress(httpx2.TransportError):
            for sent in count():
                self.send(served)
                if sent % 4 == 0:
                    latest = served.client.get("/api/agents/a/generations?limit=5").json()["items"]
                    self.generations = {
                        each["generation"]: each["paths"] for each in latest
                    } | self.generations
                time.sleep(0.08)


def crash(folder: Path, kills: int, seed: int = 0) -> dict[str, int]:
    """Returns what happened, in figures. Raises `AssertionError` if a promise was broken."""
    rng, home, interrupted = random.Random(seed), folder / "home", 0
    with Site({"/effect": lambda request: (time.sleep(0.02), (200, {}, "ok"))[1]}) as site:
        load = Load(site)
        manifest = _manifest(folder, site)
        with Provider(load.turn) as provider:
            options = {"home": home, "log": folder / "log", "env": provider.env}
            for _ in range(kills):
                with Served(manifest, **options) as served:
                    effects, sender = (
                        len(site.requests),
                        threading.Thread(target=load.keep_sending, args=(served,)),
                    )
                    sender.start()
                    if rng.random() < 0.8:  # The other kills fall while it recovers from the last.
                        wait_for(lambda effects=effects: len(site.requests) > effects)
                    time.sleep(rng.uniform(0, 0.6))
                    served.process.kill()
                    sender.join()
                with Store(home) as store:
                    interrupted += store.records("a").runs.count_by_status().get("running", 0)
            with Served(manifest, **options) as served:
                load.send(served)
                wait_for(lambda: not served.client.get("/api/agents/a").json()["unfinished_count"], 600)
    # A kill can fall between a request's headers and the end of its body. That is no history, good or bad.
    rejected = [reason for reason in provider.rejected if not reason.startswith("JSONDecodeError")]
    assert not rejected, rejected[:3]
    assert not load.refused, load.refused[:3]
    return {"kills": kills, "interrupted runs": interrupted} | _audit(home, load, site)


def _manifest(folder: Path, site: Site) -> Path:
    (folder / "notify.py").write_text(declaring(NOTIFY, hosts=[site.host]))
    return write_manifest(
        folder,
        "a",
        model=SPECS["chat"],
        execution_mode="open",
        open_mode={"max_custom_tools": 100_000},
        tools=["notify.py"],
        grants={"hosts": [site.host]},
        trusted=[site.host],
        concurrency=4,
        budget={"max_cost_per_day": 10_000, "max_tokens_per_day": 10**10, "max_runs_per_day": 10**6},
        triggers=[HOOK | {"webhook_path": f"/in{i}", "trusted": True} for i in range(CONVERSATIONS)],
    )


def _audit(home: Path, load: Load, site: Site) -> dict[str, int]:
    effects, unknown = Counter(int(request.body) for request in site.requests if request.body), 0
    assert max(effects.values()) == 1, f"An effect happened twice: {effects.most_common(3)}"
    with Store(home) as store:
        store.database.verify()
        records = store.records("a")
        assert records.runs.count_by_status() == {"done": len(load.acknowledged)}, (
            records.runs.count_by_status()
        )
        for number, run in load.acknowledged.items():
            results = [
                entry.body for entry in records.journal.of_run(run) if isinstance(entry.body, ToolResult)
            ]
            notified, *made = results
            assert effects[number] == 1 if notified.ok else "unknown" in notified.text.lower(), (
                number,
                notified,
            )
            assert [result.ok for result in made] == [True, True] * (number % 3 == 0), (number, made)
            unknown += not notified.ok
        log = {each.generation: list(each.paths) for each in records.history.log()}
        assert all(log.get(number) == paths for number, paths in load.generations.items()), (
            "A change was lost."
        )
        wanted = sorted(f"tools/made_{number}.py" for number in load.acknowledged if number % 3 == 0)
        assert sorted(path for paths in log.values() for path in paths) == sorted(wanted * 2)
        assert not records.history.tree().files
    return {
        "acknowledged events": len(load.acknowledged),
        "effects": len(effects),
        "calls reported as of unknown outcome": unknown,
        "committed changes": len(log),
    }
