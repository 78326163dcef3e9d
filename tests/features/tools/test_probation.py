from selfmod import events
from selfmod.testing import call, last_text
from tests.support.agents import FETCH, declaring, info, install, update
from tests.support.site import Site

GOOD = "def half(n: int):\n    return n // 2\n"
FRAGILE = "def half(n: int):\n    return list(range(100))[n] // 2\n"


async def fail(process, name, *values):
    results = [await process.call(name, {"n": n}) for n in values]
    assert not any(result.ok for result in results)
    return results[-1].text


async def test_a_version_that_crashes_three_times_is_reverted(agent, caplog):
    process = await agent(*(call("half", n=n) for n in (100, 200, 300)), last_text)
    await install(process, GOOD)
    assert (await update(process, "half", FRAGILE)).ok
    seen = [event async for event in process.stream("Go")]

    assert "so it is back at an earlier version (generation 3)" in seen[-1].run.answer
    (undone,) = [event.generation for event in seen if isinstance(event, events.Changed)]
    assert (undone.author, undone.kind) == ("host", "revert")
    assert undone.reason == "Revert generation 2: half failed 3 real calls on probation (last: IndexError)"
    assert undone.reason in caplog.text
    assert (await process.call("half", {"n": 300})).text == "150"
    assert not info(process, "half").probation
    assert "half(n=100)" in (await update(process, "half", FRAGILE)).text


async def test_bad_arguments_do_not_count(agent):
    process = await agent()
    await install(process, "def half(n):\n    return int(n) // 2")
    strict = "def half(n):\n    if n == -1:\n        raise ValueError('negative')\n    return int(n) >> 1"
    assert (await update(process, "half", strict)).ok
    await fail(process, "half", *["abc", None, -1] * 3)
    for _ in range(3):
        assert not (await process.call("half", {"m": 1})).ok
    tool = info(process, "half")
    assert (len(process.log()), tool.probation, tool.calls, tool.failures) == (2, True, 9, 9)
    assert tool.mean_ms > 0


async def test_a_remote_outage_does_not_count(agent):
    with Site({"/": lambda request: (503, {}, "Down")}) as site:
        process = await agent(grants={"hosts": [site.host]})
        code = "import requests\ndef fetch(url: str):\n    return requests.get(url).headers.get('x').upper()"
        await install(process, declaring(FETCH, hosts=[site.host]))
        await update(process, "fetch", declaring(code, hosts=[site.host]))
        for _ in range(3):
            assert "AttributeError" in (await process.call("fetch", {"url": site.url})).text
    for _ in range(3):
        assert "ConnectionError" in (await process.call("fetch", {"url": site.url})).text
    assert len(process.log()) == 2


async def test_a_first_version_that_keeps_crashing_is_removed(agent):
    process = await agent()
    await install(process, "def half(n: int):\n    return n.half()")
    assert "has been removed" in await fail(process, "half", 1, 2, 3)
    assert process.tools() == []


async def test_the_blame_falls_on_the_imported_tool_that_changed(agent):
    process = await agent()
    await install(
        process, GOOD, "from tools.half import half\ndef quarter(n: int):\n    return half(half(n))"
    )
    await update(process, "half", FRAGILE)
    assert "half failed 3 real calls" in await fail(process, "quarter", 100, 200, 300)
    assert (await process.call("quarter", {"n": 400})).text == "100"


async def test_probation_ends_after_ten_successes_and_never_changes_a_strict_agent(agent):
    process = await agent()
    await install(process, GOOD)
    await update(process, "half", FRAGILE)
    await fail(await agent(execution_mode="strict"), "half", 100, 200, 300)
    for n in range(10):
        assert info(process, "half").probation
        await process.call("half", {"n": n})
    await fail(process, "half", 100, 200, 300)
    assert (len(process.log()), info(process, "half").probation) == (2, False)


async def test_a_failed_repair_does_not_escape(agent):
    process = await agent()
    await install(process, GOOD)
    for version in (FRAGILE, FRAGILE + "# Repaired\n"):
        assert (await update(process, "half", version)).ok
    await fail(process, "half", 100)
    assert "half(n=100)" in (await update(process, "half", FRAGILE + "# Really repaired\n")).text
    await fail(process, "half", 200, 300)
    assert info(process, "half").source == GOOD


async def test_a_first_version_that_has_worked_is_kept(agent):
    process = await agent()
    await install(process, "def half(n):\n    return n.real / 2")
    assert (await process.call("half", {"n": 1})).ok
    await fail(process, "half", "a", "b", "c")
    assert len(process.log()) == 1


async def test_calls_through_an_import_end_probation_too(agent):
    process = await agent()
    await install(process, GOOD, "from tools.half import half\ndef other(n: int):\n    return half(n)")
    for n in range(10):
        await process.call("other", {"n": n})
    assert not info(process, "half").probation


async def test_only_real_calls_of_an_imported_tool_count(agent):
    process = await agent()
    user = """
        from tools.div import div
        WARM = div(1, 1)
        def other(n: int | None = None):
            try:
                return 0 if n is None else div(1, n)
            except ZeroDivisionError:
                return 0
    """
    await install(process, 'def div(a: int, b: int):\n    """Divide."""\n    return a / b', user)
    for arguments in [{}] * 7 + [{"n": 0}]:
        assert (await process.call("other", arguments)).ok
    assert info(process, "div").calls == 0
    await process.call("other", {"n": 2})
    assert info(process, "div").calls == 1


async def test_an_undo_restores_probation(agent):
    process = await agent()
    await install(process, GOOD)
    await update(process, "half", FRAGILE)
    await process.rollback(0)
    await process.rollback(2)
    assert info(process, "half").probation
    await process.revert((await process.revert(4)).generation)
    assert info(process, "half").probation
    await fail(process, "half", 100, 200, 300)
    assert info(process, "half").source == GOOD
