import asyncio
import json

from selfmod.server.feed import MAX_BACKLOG_BYTES, Reader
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
        await api.hub.process("b").ask("Hi.")
        run = await api.process.ask("Hi.")
        seen = [each for each in await read_until(lines, type="finished") if each["type"] != "stored"]
        assert [(each["type"], each["run_id"]) for each in seen] == [
            (t, run.id) for t in ("started", "text", "finished")
        ]
        await asyncio.to_thread(selfmod, "rollback", "-a", "a", check=True)
        await read_until(lines, type="generation", agent="a", generation=2)
        await read_until(lines, type="stored", elsewhere=True)
    await until(lambda: not api.hub.feed.readers)


async def test_a_reader_that_falls_behind_is_dropped():
    reader = Reader(None)
    for _ in range(100):
        reader.put("x" * (MAX_BACKLOG_BYTES // 10))
        assert reader.backlog <= MAX_BACKLOG_BYTES * 1.1
    assert [each["type"] for each in frames("".join([text async for text in reader.frames()]))] == ["dropped"]
