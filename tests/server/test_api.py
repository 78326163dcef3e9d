import asyncio

from selfmod.core.errors import Rejected
from selfmod.testing import Reply, call, last_text
from tests.support.agents import ADD, create, entry, finish, until
from tests.support.served import HOOK, SECRET, frames


async def test_a_task_is_waited_for_streamed_or_queued(serve):
    api = await serve(Reply("One.", native="signed reasoning"), call("check_budget"), "Two.", "Three.")
    run = (await api.post("/tasks", json={"task": "Go.", "user": "ann"})).json()
    assert (run["status"], run["answer"], run["user"]) == ("done", "One.", "ann")
    journal = await api.get(f"/runs/{run['id']}/journal")
    assert [each["kind"] for each in journal.json()["items"]] == ["user", "reply"]
    assert "signed reasoning" not in journal.text

    events = frames((await api.post("/tasks", json={"task": "Go.", "mode": "stream"})).text)
    assert [each["type"] for each in events] == [
        "started",
        "tool_called",
        "tool_returned",
        "text",
        "finished",
    ]

    queued = await api.post("/objectives", json={"task": "Go.", "mode": "queue"})
    assert (queued.status_code, queued.json()["kind"]) == (202, "objective")
    assert (
        frames((await api.get(f"/runs/{queued.json()['id']}/events")).text)[-1]["run"]["answer"] == "Three."
    )

    first = (await api.get("/runs?limit=2")).json()
    rest = (await api.get(f"/runs?limit=2&cursor={first['next']}")).json()
    assert [each["answer"] for each in first["items"] + rest["items"]] == ["Three.", "Two.", "One."]
    assert rest["next"] is None
    assert 'selfmod_runs_total{status="done"} 3.0' in (await api.get(f"{api.url}/metrics")).text


async def test_a_run_is_paused_resumed_stopped_and_retried(serve):
    api = await serve(otherwise="Done.")
    assert (await api.post("/suspend")).json()["state"] == "suspended"
    held, ended = [
        (await api.post("/events", json={"payload": "Go.", "trigger": t})).json()["id"] for t in "xy"
    ]
    await api.post(f"/runs/{held}/pause")
    await api.post(f"/runs/{ended}/stop")
    await api.post("/resume")
    await until(lambda: [api.process.run(each).status for each in (held, ended)] == ["waiting", "stopped"])
    assert [run["id"] for run in (await api.get("/runs?unfinished=true")).json()["items"]] == [held]
    assert (await api.post(f"/runs/{held}/retry")).status_code == 409
    await api.post(f"/runs/{held}/resume")
    assert (await api.post(f"/runs/{ended}/retry")).status_code == 202
    await until(lambda: {api.process.run(each).status for each in (held, ended)} == {"done"})


async def test_an_event_at_its_limit_is_set_aside(serve):
    api = await serve(otherwise=call("check_budget"), budget={"max_llm_turns_per_run": 1})
    run = (await api.post("/events", json={"payload": "Go."})).json()["id"]
    await finish(api.process, api.process.run(run))
    assert [each["id"] for each in (await api.get("/set-aside")).json()["items"]] == [run]


async def test_tools_and_their_history(serve):
    api = await serve()
    assert (await api.post("/tools/create_tool/call", json={"arguments": {"python_code": ADD}})).json()["ok"]
    result = await api.post("/tools/add/call", json={"arguments": {"a": 2, "b": 3}})
    assert result.json() == {"ok": True, "text": "5"}
    assert (await api.get("/tools/add")).json() == (await api.get("/tools")).json()["items"][0]
    assert "+def add" in (await api.get("/generations/1")).json()["diff"]
    assert (await api.post("/generations/1/revert")).json()["kind"] == "revert"
    assert (await api.get("/tools/add")).status_code == 404
    assert (await api.post("/rollback", json={"generation": 1, "reason": "Back"})).json()["generation"] == 3
    first = (await api.get("/generations?limit=2")).json()
    rest = (await api.get(f"/generations?limit=2&cursor={first['next']}")).json()
    assert ([each["generation"] for each in first["items"] + rest["items"]], rest["next"]) == (
        [3, 2, 1],
        None,
    )
    (status,) = (await api.get(f"{api.url}/api/agents")).json()["items"]
    assert status.keys() == api.process.status().keys()


async def test_the_owner_decides_and_the_run_goes_on(serve):
    api = await serve(call("create_tool", python_code=ADD), last_text, approval="always")
    run = (await api.post("/tasks", json={"task": "Go."})).json()
    (pending,) = (await api.get("/approvals")).json()
    assert (run["status"], run["approval"]) == ("waiting", pending["id"])
    assert "+def add" in pending["diff"]
    assert (await api.post(f"/approvals/{pending['id']}/approve")).json()["status"] == "approved"
    assert (await api.post(f"/approvals/{pending['id']}/reject")).status_code == 409
    await until(lambda: api.process.run(run["id"]).status == "done")

    await create(api.process, "def one():\n    return 1\n")
    rejected = await api.post(f"/approvals/{api.process.pending()[0].id}/reject", json={"reason": "No."})
    assert (rejected.json()["status"], rejected.json()["verdict"]) == ("rejected", "No.")


async def test_prompts_memories_and_erasure(serve):
    api = await serve(otherwise="Nothing to change.")
    await entry(api.process, "add", "a/b", "Be brief.", user="ann")
    (found,) = (await api.get("/prompts")).json()["items"]
    target = {"label": "a/b", "user": "ann", "generation": found["generation"]}
    assert (await api.post("/prompts/edit", json=target | {"content": "Be kind."})).status_code == 200
    assert (await api.post("/prompts/edit", json=target | {"content": "Stale."})).status_code == 409
    await api.post("/prompts/share", json={"label": "a/b", "user": "ann"})
    assert "Be kind." in (await api.get("/prompts/system?user=bob")).json()["text"]
    await api.post("/prompts/remove", json={"label": "a/b"})
    assert (await api.post("/prompts/remove", json={"label": "a/b"})).status_code == 404

    for content in ("Likes tea.", "Likes jazz."):
        await api.process.call("store_memory", {"content": content}, user="ann")
    (tea,) = (await api.get("/memories?user=ann&query=tea")).json()["items"]
    assert (await api.delete(f"/memories/{tea['id']}?user=ann")).status_code == 204
    assert (await api.post("/reflections", json={"user": "ann"})).json()["kind"] == "reflection"
    assert (await api.get("/users")).json()["items"] == ["ann"]
    assert (await api.delete("/users/ann")).json()["kind"] == "erase"
    assert (await api.get("/memories?user=ann")).json()["items"] == []


async def test_events_run_once_and_triggers_show_no_secret(serve):
    mission = {"objective": "Tidy up.", "success_criteria": "It is tidy."}
    api = await serve(
        otherwise="Done.", triggers=[HOOK, {"type": "event", "event_type": "ping"}], mission=mission
    )
    once = {"Idempotency-Key": "k"}
    replies = await asyncio.gather(
        *(api.post("/events", json={"payload": "Go."}, headers=once) for _ in "12")
    )
    assert replies[0].json()["id"] == replies[1].json()["id"]
    for path in ("/publish", f"{api.url}/api/publish"):
        assert len((await api.post(path, json={"type": "ping"}, headers=once)).json()) == 1
    assert len(api.process.runs()) == 2
    triggers = await api.get("/triggers")
    assert triggers.json()[0]["settings"] == {"webhook_path": "/in", "signature_scheme": "generic"}
    assert SECRET not in triggers.text
    assert (await api.get("/mission")).json()["state"] == "active"
    assert (await api.get("/servers")).json() == {}
    assert (await api.put("/model", json={"model": None})).json() == (await api.get("/models")).json()


async def test_bad_requests_get_one_shape_of_error(serve):
    api = await serve()
    api.headers["Content-Type"] = "application/json"
    for status, method, path, body in [
        (404, "GET", f"{api.url}/api/agents/b", None),
        (404, "GET", "/nothing", None),
        (404, "GET", "/runs/x/events", None),
        (404, "GET", f"/generations/{10**30}", None),
        (404, "POST", "/approvals/x/approve", None),
        (404, "POST", "/rollback", '{"generation": 7}'),
        (404, "DELETE", "/memories/1", None),
        (405, "DELETE", "/tasks", None),
        (422, "DELETE", f"/memories/{10**30}", None),
        (422, "GET", "/runs?limit=0", None),
        (422, "POST", "/rollback", "{}"),
        (422, "POST", "/tasks", "{"),
        (422, "POST", "/tasks", '{"task": "Go.", "usr": "ann"}'),
        (422, "POST", "/tasks", r'{"task": "Go.", "user": "\ud800"}'),
        (400, "POST", "/tasks", "[" * 100_000),
        (400, "POST", "/tasks", '{"task": " ", "mode": "stream"}'),
        (400, "PUT", "/model", '{"model": " "}'),
    ]:
        reply = await api.request(method, path, content=body)
        assert (reply.status_code, reply.json()["error"].keys()) == (status, {"type", "message"}), (
            path,
            reply.text,
        )


async def test_values_are_counted_and_the_commas_in_a_text_are_not(serve):
    api = await serve()
    await api.post("/suspend")
    assert (await api.post("/events", json={"payload": '1,"2",[3\n' * 150_000})).status_code == 202
    assert (await api.post("/events", json={"payload": [0] * 200_001})).status_code == 413


async def test_set_aside_events_are_retried_together_and_old_runs_pruned(serve):
    api = await serve(Rejected("No."), Rejected("No."), otherwise="Done.")
    ids = [(await api.post("/events", json={"payload": text})).json()["id"] for text in "ab"]
    await until(lambda: len(api.process.set_aside()) == 2)
    assert (await api.post("/prune", json={"days": 0})).json() == {"removed": 0}
    assert (await api.post("/set-aside/retry")).json() == ids
    await until(lambda: api.process.run(ids[1]).status == "done")
    assert (await api.post("/prune", json={"days": -1})).status_code == 400
    assert (await api.post("/prune", json={"days": 0})).json() == {"removed": 2}
