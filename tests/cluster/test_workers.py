import asyncio
import json
import signal
import threading
import time
from collections import Counter

import pytest

from tests.cluster.chaos import chaos
from tests.cluster.fleet import Fleet
from tests.server.crashing import NOTIFY
from tests.support.agents import ADD, declaring, selfmod
from tests.support.provider import Fail, Turn
from tests.support.served import HOOK, frames, signed, wait_for
from tests.support.services import Temporal
from tests.support.site import Site
from tests.support.wheels import offline, wheel

pytestmark = pytest.mark.cluster


def obeys(seen):
    """A task that is a JSON list is a call to make. Any other text, and any result, is said back."""
    role, text = seen.messages[-1]
    return Turn(calls=[tuple(json.loads(text))]) if role == "user" and text.startswith('["') else text


def task(served, text, agent="a", **more):
    text = text if isinstance(text, str) else json.dumps(text)
    return served.client.post(f"/api/agents/{agent}/tasks", json={"task": text, **more})


async def histories(address, queue):
    from temporalio.client import Client

    client = await Client.connect(address)
    found = [each async for each in client.list_workflows(f"TaskQueue = '{queue}'")]
    whole = [await client.get_workflow_handle(each.id, run_id=each.run_id).fetch_history() for each in found]
    return b"".join(event.SerializeToString() for history in whole for event in history.events)


def test_any_server_takes_tasks_approvals_and_streams_and_temporal_sees_no_text(fleet, temporal):
    fleet = fleet(obeys)
    manifest = fleet.agent("a", approval="always", secrets={"KEY": {"value": "hunter2-hunter2"}})
    fleet.workers(2)
    one, other = fleet.server(), fleet.server()

    words = "Private \0 words hunter2-hunter2 " + "é" * 9000
    with other.client.stream("GET", "/api/events") as feed:
        lines = feed.iter_lines()
        next(lines)
        streamed = frames(task(one, words, user="annabel", conversation="diary", mode="stream").text)
        assert next(line for line in lines if line.startswith("event: text"))
    answer = streamed[-1]["run"]["answer"]
    assert [each["type"] for each in streamed] == ["started", "text", "text", "finished"]
    assert "".join(each.get("text", "") for each in streamed) == answer
    assert (answer[:16], answer[-9000:], "hunter2" in answer) == (words[:16], words[-9000:], False)

    waiting = task(one, ["create_tool", {"python_code": ADD, "call_with": {"a": 70000, "b": 7}}]).json()
    assert waiting["status"] == "waiting"
    assert other.client.post(f"/api/agents/a/approvals/{waiting['approval']}/approve").status_code == 200
    fleet.settle(10)
    assert one.client.get(f"/api/agents/a/runs/{waiting['id']}").text.count("70007") >= 1
    assert fleet.command("run", "-a", manifest, '["add", {"a": 2, "b": 3}]').stdout == "5\n"
    assert "cannot work" in fleet.command("run", "-a", manifest, "--grant-host", "127.0.0.1:9", "Hi").stderr
    assert one.client.post("/api/agents", json={"name": "b"}).status_code == 409

    history = asyncio.run(histories(temporal.address, fleet.queue))
    assert b"take_turn" in history
    assert [
        word
        for word in (b"Private", b"hunter2", b"annabel", b"diary", b"70007", b"def add")
        if word in history
    ] == []


def test_a_change_and_its_packages_are_live_on_the_other_workers(fleet, tmp_path, monkeypatch):
    fleet = fleet(obeys)
    offline(monkeypatch, tmp_path / "index")
    wheel(tmp_path / "index", "greeting", "1", {"greeting": "WORD = 'hello'"})
    fleet.agent("a", grants={"packages": ["greeting"]})
    first, served = fleet.worker(), fleet.server()
    code = declaring("import greeting\ndef greet():\n    return greeting.WORD\n", packages=["greeting"])
    second = fleet.worker()
    second.send_signal(signal.SIGSTOP)
    assert "is ready" in task(served, ["create_tool", {"python_code": code}]).json()["answer"]
    second.send_signal(signal.SIGCONT)
    first.terminate()
    assert first.wait() == 0
    assert task(served, ["greet", {}]).json()["answer"] == "hello"
    assert fleet.provider.requests[-1].organization == second.label


def test_a_paused_worker_that_wakes_writes_nothing_and_causes_no_effect(fleet, tmp_path):
    paused = threading.Event()

    def turn(seen):
        if seen.messages[-1][0] == "tool":
            return "Done."
        if not paused.is_set():
            workers[seen.organization].send_signal(signal.SIGSTOP)
            paused.set()
        return Turn(calls=[("notify", {"url": site.url, "key": seen.organization})])

    with Site({"/": "ok"}) as site:
        fleet = fleet(turn)
        (tmp_path / "notify.py").write_text(declaring(NOTIFY, hosts=[site.host]))
        fleet.agent("a", tools=[str(tmp_path / "notify.py")], grants={"hosts": [site.host]})
        workers = {each.label: each for each in fleet.workers(2)}
        assert task(fleet.server(), "Go").json()["status"] == "done"
        sleeper, other = (fleet.provider.requests[n].organization for n in (0, 1))
        tables = "SELECT runs::text, spending::text, (SELECT count(*) FROM journal) FROM runs, spending"
        stored = fleet.query(tables)
        workers[sleeper].send_signal(signal.SIGCONT)
        time.sleep(3)
        workers[sleeper].terminate()
        assert workers[sleeper].wait() == 0
    assert (fleet.query(tables), [request.body.decode() for request in site.requests]) == (stored, [other])


def test_caps_and_budgets_hold_across_workers(fleet):
    at_work, peaks, lock = Counter(), Counter(), threading.Lock()

    def turn(seen):
        with lock:
            at_work[seen.system] += 1
            peaks[seen.system] = max(peaks[seen.system], at_work[seen.system])
        time.sleep(0.3)
        with lock:
            at_work[seen.system] -= 1
        return obeys(seen)

    fleet = fleet(turn)
    fleet.agent("few", instructions="few", concurrency=2)
    fleet.agent("poor", instructions="poor", budget={"max_llm_turns_per_day": 5})
    fleet.agent(
        "slow",
        open_mode={"self_prompt_rate_limit": 3, "max_custom_tools": 2},
        memory={"max_memories": 4, "recall": 0},
    )
    served = fleet.server()
    for n in range(9):
        task(served, "Hi", "few", mode="queue")
        task(served, "Hi", "poor", mode="queue")
        task(
            served, ["self_prompt", {"action": "add", "label": f"L{n}", "content": "x"}], "slow", mode="queue"
        )
        task(served, ["create_tool", {"python_code": f"def t{n}():\n    return {n}"}], "slow", mode="queue")
        task(served, ["store_memory", {"content": f"Fact {n}"}], "slow", mode="queue")
    fleet.workers(3, "--slots", 3)
    fleet.settle()
    assert len({seen.organization for seen in fleet.provider.requests}) > 1
    assert (peaks["few"] <= 2, sum(seen.system == "poor" for seen in fleet.provider.requests)) == (True, 5)
    folders = "SELECT split_part(path, '/', 1), count(*) FROM files GROUP BY 1 ORDER BY 1"
    assert (fleet.query(folders), fleet.query("SELECT count(*) FROM memories")) == (
        [("prompts", 3), ("tools", 2)],
        [(4,)],
    )


def test_schedules_sparks_and_the_owners_orders(fleet):
    hold = threading.Event()

    def turn(seen):
        if seen.messages[-1][1] == "Hang.":
            hold.wait(60)
        return obeys(seen)

    fleet = fleet(turn)
    fleet.callback(hold.set)
    fleet.agent("clock", triggers=[{"type": "cron", "cron_expression": "* * * * * */2"}])
    fleet.agent("a")
    fleet.workers(2)
    served = fleet.server()

    def status(run):
        return fleet.query(f"SELECT status FROM runs WHERE id = '{run['id']}'")[0][0]

    task(served, ["spark", {"task": "Aside."}])
    wait_for(lambda: fleet.query("SELECT 1 FROM runs WHERE kind = 'report' AND status = 'done'"))

    hung = task(served, "Hang.", mode="queue").json()
    wait_for(lambda: status(hung) == "running")
    served.client.post(f"/api/agents/a/runs/{hung['id']}/stop").raise_for_status()
    wait_for(lambda: status(hung) == "stopped", 10)

    served.client.post("/api/agents/a/suspend").raise_for_status()
    held = task(served, "Later.", mode="queue").json()
    time.sleep(2)
    assert status(held) == "waiting"
    served.client.post("/api/agents/a/resume").raise_for_status()
    wait_for(lambda: status(held) == "done", 15)

    fires = [text for (text,) in fleet.query("SELECT task FROM runs WHERE agent = 'clock'")]
    assert len(set(fires)) == len(fires) >= 2


def test_a_suspended_agent_frees_its_slots_and_waiting_runs_say_so(fleet):
    def turn(seen):
        time.sleep(0.1)
        return (
            Turn(calls=[("search_memory", {"query": str(len(seen.messages))})])
            if seen.system == "busy"
            else "Hi"
        )

    fleet = fleet(turn)
    busy = fleet.agent("busy", instructions="busy", budget={"max_llm_turns_per_run": 9999})
    poor = fleet.agent("poor", budget={"max_llm_turns_per_day": 1, "on_exceeded": "pause"})
    fleet.worker("--slots", 1)
    served = fleet.server()
    looping, queued = (
        task(served, "Go", "busy", conversation="c", mode="queue").json()["id"] for _ in range(2)
    )
    wait_for(lambda: fleet.provider.requests)
    served.client.post("/api/agents/busy/suspend").raise_for_status()
    statuses = [task(served, "Hi", "poor", conversation="c").json()["status"] for _ in range(2)]
    asked = len(fleet.provider.requests)
    assert (
        statuses,
        "An earlier task waits" in fleet.command("run", "-a", poor, "-c", "c", "Hi").stderr,
    ) == (["done", "waiting"], True)
    assert len(fleet.provider.requests) == asked

    fleet.command("pause", "-a", busy, looping)
    fleet.command("resume", "-a", busy, "--discard")
    # The next run is marked once a worker comes to it.
    statuses = "SELECT id, status FROM runs WHERE agent = 'busy' ORDER BY position"
    wait_for(lambda: fleet.query(statuses) == [(looping, "stopped"), (queued, "waiting")])


def test_schedules_go_on_when_temporal_has_lost_its_state(tmp_path, postgres):
    with Temporal() as forgetful, Fleet(tmp_path, postgres, forgetful, obeys) as fleet:
        fleet.agent("clock", triggers=[{"type": "cron", "cron_expression": "* * * * * *"}])
        assert (
            "TEMPORAL_NAMESPACE" in selfmod("worker", env=fleet.env | {"TEMPORAL_NAMESPACE": "nope"}).stderr
        )
        fleet.worker()
        wait_for(lambda: fleet.provider.requests)
        forgetful.stop()
        ((fired,),) = fleet.query("SELECT count(*) FROM runs")
        forgetful.start()
        wait_for(lambda: fleet.query("SELECT count(*) FROM runs")[0][0] > fired + 1, every=0.2)


def test_no_event_is_dropped_while_a_service_is_down(fleet, postgres, temporal):
    fleet = fleet(obeys)
    fleet.agent("a", triggers=[HOOK])
    worker, served = fleet.worker(), fleet.server()

    def deliver(key):
        return served.client.post("/hooks/a/in", content=b"1", headers=signed(b"1", key)).status_code

    temporal.stop()
    try:
        assert deliver("stored for later") == 202
        postgres.stop()
        assert deliver("refused") == 503
        time.sleep(1)
    finally:
        postgres.start()
        temporal.start()
    wait_for(lambda: deliver("after") == 202, 5)  # After a failure, a server waits a moment to connect again.
    fleet.settle()
    assert (fleet.query("SELECT status FROM runs"), worker.poll()) == ([("done",)] * 2, None)


def test_nothing_is_lost_repeated_or_reordered_under_harm(tmp_path, postgres, temporal):
    figures = chaos(tmp_path, postgres, temporal)
    print(figures)
    assert figures["effects"] > 950


def test_events_wait_out_an_outage_on_workers(fleet):
    down = threading.Event()
    down.set()
    fleet = fleet(lambda seen: Fail(401) if down.is_set() else "Done.")
    fleet.agent("a")
    fleet.workers(1)
    served = fleet.server()
    for text in "abc":
        served.client.post("/api/agents/a/events", json={"payload": text}).raise_for_status()

    def states():
        return [tuple(row) for row in fleet.query("SELECT status, wait_reason FROM runs ORDER BY position")]

    wait_for(lambda: states() == [("waiting", "outage"), ("queued", None), ("queued", None)])
    down.clear()
    wait_for(lambda: states() == [("done", None)] * 3)
