import asyncio
from datetime import date

import pytest

from selfmod import AgentProcess, ConfigError, ProcessConfig, pure
from selfmod.testing import call, last_text
from tests.support.agents import ADD, FETCH, constant, create, declaring, finish, info, install, until, update
from tests.support.site import Site


def weekday(day: date, upper: bool = False) -> str:
    """Name the day."""
    return f"{day:%A}".upper() if upper else f"{day:%A}"


@pytest.fixture
def add_file(tmp_path):
    (path := tmp_path / "add.py").write_bytes(ADD.replace("\n", "\r\n").encode("utf-8-sig"))
    return path


@pytest.mark.parametrize("name", ["add", "ADD", "weekday"])
async def test_the_agent_cannot_change_remove_or_replace_them(agent, add_file, name):
    process = await agent(tools=[add_file, weekday])
    before = process.tools()
    attempts = (
        update(process, name, constant(name, 0)),
        process.call("remove_tool", {"tool_name": name}),
        create(process, constant(name, 0)),
    )
    for result in await asyncio.gather(*attempts):
        assert f"{name} is the owner's tool" in result.text
    assert (process.tools(), process.log()) == (before, [])


async def test_the_agent_calls_them_and_builds_on_them(agent, add_file):
    process = await agent(call("weekday", day="2030-01-01"), last_text, tools=[add_file, weekday])
    assert (await process.ask("Go")).answer == "Tuesday"
    code = """
        from datetime import date
        from tools.add import add
        from tools.weekday import weekday
        def later(days: int):
            return weekday(date(2030, 1, add(1, days)), upper=True)
    """
    assert (await create(process, code, call_with={"days": 2})).text.endswith("THURSDAY")
    assert "wrong arguments" in (await process.call("weekday", {"day": "soon"})).text

    await update(process, "later", code.replace("days)),", "+days)),"))
    await process.stop()
    async with AgentProcess("test") as unconfigured:
        assert (await unconfigured.revert(2)).generation == 3


async def test_a_function_cannot_be_reached_without_importing_it(agent):
    process = await agent(tools=[weekday])
    code = """
        import sys
        def sly():
            sys.modules["selfmod_guest.host"].ask_host("tool", {"name": "weekday", "arguments": "{}"})
    """
    assert "does not import weekday" in (await create(process, code, call_with={})).text


async def test_the_owner_s_tool_takes_the_place_of_the_agent_s(agent, add_file):
    await install(await agent(), constant("add", "the agent's"))
    process = await agent(tools=[add_file])
    assert (await process.call("add", {"a": 1, "b": 2})).text == "3"
    assert [(tool.author, bool(tool.off)) for tool in process.tools()] == [("owner", False), ("agent", True)]


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (None, "cannot read"),
        ("def bad(:", "SyntaxError"),
        (declaring(FETCH, hosts=["a.test"]), "Add that under grants"),
    ],
)
async def test_a_file_that_cannot_be_used_is_reported_at_the_start(tmp_path, text, reason):
    if text:
        (tmp_path / "bad.py").write_text(text)
    with pytest.raises(ConfigError, match=reason):
        await AgentProcess("test", ProcessConfig(tools=[tmp_path / "bad.py"])).start()


async def test_after_a_crash_only_calls_with_no_effect_run_again(agent):
    begun, release, loop = [], asyncio.Event(), asyncio.get_running_loop()

    async def send():
        begun.append("send")
        await release.wait()

    @pure
    async def think():
        begun.append("think")
        await release.wait()
        return "thought"

    def slow_page(request):
        begun.append("fetch")
        asyncio.run_coroutine_threadsafe(release.wait(), loop).result()
        return 200, {}, ""

    with Site({"/": slow_page}) as site:
        settings = {"tools": [send, think], "grants": {"hosts": [site.host]}}
        first = await agent([call("think"), call("fetch", url=site.url)], call("send"), **settings)
        await install(first, declaring(FETCH, hosts=[site.host]))
        run = (await anext(first.stream("Go"))).run
        await until(lambda: len(begun) == 2)
        other = (await anext(first.stream("Go", user="other"))).run
        await until(lambda: len(begun) == 3)
        await first.stop()
        release.set()
        process = await agent("Done", "Done", **settings)
        await finish(process, run)
        await finish(process, other)
    results = {m.name: m for r in process.config.model.requests for m in r.messages if hasattr(m, "call_id")}
    sent, thought, fetched = results["send"], results["think"], results["fetch"]
    assert sent.text.startswith("Outcome unknown")
    assert fetched.text.startswith(
        f"Outcome unknown: this call was interrupted after it had begun (GET {site.url}"
    )
    assert (thought.text, sorted(begun)) == ("thought", ["fetch", "send", "think", "think"])
    assert info(process, "think").calls == 1
