import asyncio
import json

from selfmod import Run
from selfmod.server.live_events import MAX_BACKLOG_BYTES, Reader
from selfmod.server.sse import frame
from tests.support.agents import entry, selfmod, until
from tests.support.served import frames


async def read_until(lines, **wanted):
    seen = []
    async with asyncio.timeout(60):
        while not (seen and wanted.items() <= seen[-1].items()):
            if (line := await anext(lines)).startswith("data: "):
                seen.append(json.loads(line[6:]))
    return seen


async def test_live_events_show_runs_and_the_changes_of_other_processes(serve):
    api = await serve(otherwise="Hello.", others={"b": {}})
    await entry(api.process, "add", "tone", "Be brief.")
    async with api.stream("GET", f"{api.url}/api/events?agent=a") as reply:
        lines = reply.aiter_lines()
        await read_until(lines, type="ready")
        await api.state.runtime.get_process("b").ask("Hi.")
        run = await api.process.ask("Hi.")
        seen = [each for each in await read_until(lines, type="finished") if each["type"] != "stored"]
        assert [(each["type"], each["run_id"]) for each in seen] == [
            (t, run.id) for t in ("started", "text", "finished")
        ]
        await asyncio.to_thread(selfmod, "rollback", "-a", "a", check=True)
        await read_until(lines, type="generation", agent="a", generation=2)
        await read_until(lines, type="stored", elsewhere=True)
    await until(lambda: not api.state.live_events.readers)


async def test_a_reader_that_falls_behind_is_dropped():
    reader = Reader(None)
    for _ in range(100):
        reader.put(frame("text", text="x" * (MAX_BACKLOG_BYTES // 20)))
        assert reader.backlog <= MAX_BACKLOG_BYTES * 1.1
    sent = b"".join([chunk async for chunk in reader.frames()])
    assert [each["type"] for each in frames(sent.decode())] == ["dropped"]


async def test_quiet_streams_are_kept_alive(serve, monkeypatch):
    monkeypatch.setattr("fastapi.routing._PING_INTERVAL", 0.01)
    monkeypatch.setattr("selfmod.server.live_events.KEEP_ALIVE_SECONDS", 0.01)
    api = await serve()
    await api.process.suspend()
    chat = {"model": "a", "stream": True, "messages": [{"role": "user", "content": "Hi."}]}
    for method, path, body in [
        ("GET", f"{api.url}/api/events", None),
        ("POST", "/tasks", {"task": "Hi.", "mode": "stream"}),
        ("POST", f"{api.url}/v1/chat/completions", chat),
    ]:
        async with asyncio.timeout(30), api.stream(method, path, json=body) as reply:
            assert reply.headers["content-type"].startswith("text/event-stream")
            assert reply.headers["x-accel-buffering"] == "no"
            assert await anext(line async for line in reply.aiter_lines() if line.startswith(":")) == ": ping"


async def test_a_failure_within_a_stream_is_its_last_frame_and_told_only_to_the_owner(serve):
    api = await serve()
    await api.process.suspend()
    task = {"task": "Hi.", "mode": "stream"}
    async with (
        api.stream("POST", "/tasks", json=task) as owners,
        api.chat.stream("POST", "/tasks", json=task) as chats,
    ):
        await api.process.stop()
        full, vague = [frames((await reply.aread()).decode())[-1] for reply in (owners, chats)]
    assert full["type"] == vague["type"] == "error"
    assert (
        vague["error"]["message"] == "The server cannot do this now. Try later." != full["error"]["message"]
    )


async def test_a_run_is_sent_with_only_its_public_fields(serve):
    api = await serve(otherwise="Hello.")
    async with api.stream("GET", f"{api.url}/api/events") as reply:
        lines = reply.aiter_lines()
        await read_until(lines, type="ready")
        sent = frames((await api.post("/tasks", json={"task": "Hi.", "mode": "stream"})).text)
        sent += await read_until(lines, type="finished")
    run = sent[0]["run"]
    sent += frames((await api.get(f"/runs/{run['id']}/events")).text)
    sent += (await api.get(f"/conversations/{run['conversation']}")).json()["items"]
    runs = [each["run"] for each in sent if "run" in each] + (await api.get("/runs")).json()["items"]
    assert [tuple(each) for each in runs] == [Run.__match_args__] * 8
