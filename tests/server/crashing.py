"""Kills a real server and its sandbox again and again while they work, and then checks what it promised."""

import random
import re
import threading
import time
from collections import Counter
from contextlib import suppress
from itertools import count
from pathlib import Path

import httpx2

from selfmod.core.digest import digest
from selfmod.core.messages import ToolResult
from selfmod.store import Store
from tests.support.agents import constant, declaring
from tests.support.processes import kill, sandbox_parents, sandbox_workers
from tests.support.provider import SPECS, Provider, Turn
from tests.support.served import HOOK, Served, signed, wait_for, write_manifest
from tests.support.site import Site

CONVERSATIONS = 40
# Each server outlasts these kills, and is then killed itself.
SANDBOX_KILLS = (("the sandbox's parent", sandbox_parents), ("the sandbox's workers", sandbox_workers)) * 2
NOTIFY = """
from urllib.request import urlopen
def notify(url: str, key: str):
    return urlopen(url, data=key.encode()).read().decode()
"""


def _is_settled(result: str) -> bool:
    return bool(re.search(r"^ok$|^Outcome unknown|returned:|is removed", result))


class Load:
    """Each event has one effect, and every third also makes, calls and removes a tool. It is resent until a 202."""

    def __init__(self, site: Site):
        self.acknowledged: dict[int, str] = {}
        self.generations: dict[int, list[str]] = {}
        self.refused: list[str] = []
        self._site = site

    def turn(self, seen):
        """It tries a failed call again, unless it is told that the outcome is unknown."""
        tasks = [
            (i, re.search(r"event-(\d+)", text))
            for i, (role, text) in enumerate(seen.messages)
            if role == "user"
        ]
        start, number = [(i, int(match[1])) for i, match in tasks if match][-1]
        calls = [("notify", {"url": f"{self._site.url}/effect", "key": str(number)})]
        if number % 3 == 0:
            calls.append(
                ("create_tool", {"python_code": constant(f"made_{number}", number), "call_with": {}})
            )
            calls.append(("remove_tool", {"tool_name": f"made_{number}"}))
        done = sum(role == "tool" and _is_settled(text) for role, text in seen.messages[start:])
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
    killed, in_flight = Counter(), threading.Event()

    def effect(request):
        in_flight.set()
        time.sleep(0.02)
        return 200, {}, "ok"

    def await_a_moment():
        """Half of the kills fall while an effect is in flight, and a fifth during the recovery from the last."""
        in_flight.clear()
        if (chance := rng.random()) < 0.8:
            assert in_flight.wait(60), "The effects have stopped."
        if chance >= 0.5:
            time.sleep(rng.uniform(0, 0.2))

    with Site({"/effect": effect}) as site:
        load = Load(site)
        manifest = _manifest(folder, site)
        with Provider(load.turn) as provider:
            options = {"home": home, "log": folder / "log", "env": provider.env}
            while killed.total() < kills:
                with Served(manifest, **options) as served:
                    sender = threading.Thread(target=load.keep_sending, args=(served,))
                    sender.start()
                    for name, find in SANDBOX_KILLS[: kills - killed.total() - 1]:
                        await_a_moment()
                        wait_for(lambda find=find: kill(find(served.process.pid)), every=0.005)
                        killed[f"kills of {name}"] += 1
                    await_a_moment()
                    served.process.kill()
                    killed["kills of the server"] += 1
                    sender.join()
                with Store(home) as store:
                    interrupted += sum(
                        run.status == "running" for run in store.records("a").runs.unfinished()
                    )
            with Served(manifest, **options) as served:
                load.send(served)
                wait_for(lambda: not served.client.get("/api/agents/a").json()["unfinished_count"], 600)
    # A kill can fall between a request's headers and the end of its body. That is no history, good or bad.
    rejected = [reason for reason in provider.rejected if not reason.startswith("JSONDecodeError")]
    assert not rejected, rejected[:3]
    assert not load.refused, load.refused[:3]
    return {"kills": kills, **killed, "interrupted runs": interrupted} | _audit(home, load, site)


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
        statuses = Counter(run.status for run in records.runs.newest(2 * len(load.acknowledged)))
        assert statuses == {"done": len(load.acknowledged)}, statuses
        for number, run in load.acknowledged.items():
            results = [
                entry.body for entry in records.journal.of_run(run) if isinstance(entry.body, ToolResult)
            ]
            notified, *made = settled = [result for result in results if _is_settled(result.text)]
            assert all("no fault of the code" in each.text for each in results if each not in settled), (
                results
            )
            assert effects[number] == 1 or not notified.ok, (number, notified)
            assert [result.ok for result in made] == [True, True] * (number % 3 == 0), (number, made)
            unknown += not notified.ok
        log = {each.generation: list(each.paths) for each in records.history.log()}
        assert all(log.get(number) == paths for number, paths in load.generations.items()), (
            "A change was lost."
        )
        wanted = sorted(f"tools/made_{number}.py" for number in load.acknowledged if number % 3 == 0)
        assert sorted(path for paths in log.values() for path in paths) == sorted(wanted * 2)
        assert not records.history.tree().files
        record = records.versions.get("notify", digest(declaring(NOTIFY, hosts=[site.host])))
        assert record.calls and not (record.failures or records.versions.switched_off()), "A tool was blamed."
    return {
        "acknowledged events": len(load.acknowledged),
        "effects": len(effects),
        "calls reported as of unknown outcome": unknown,
        "committed changes": len(log),
    }
