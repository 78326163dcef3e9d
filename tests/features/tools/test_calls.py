"""What a call comes to when its worker is killed, or when it fails after an effect."""

import asyncio
import os
import signal
import threading

import pytest

from selfmod import pure
from selfmod.testing import call, last_text
from tests.support.agents import ADD, create, declaring, edit, info, install, until, update
from tests.support.processes import kill, sandbox_parents, sandbox_workers
from tests.support.site import Site

PAY = """
import os, time
from urllib.request import urlopen
def pay(url: str, then: str = ""):
    urlopen(url, data=b"10").read()
    exec(then)
    return "paid"
"""
VICTIMS = pytest.mark.parametrize("victims", [sandbox_parents, sandbox_workers])


class Killer:
    """`tick` is a pure function of the owner's, which kills part of the sandbox at each call in `at`."""

    def __init__(self, victims, how=signal.SIGKILL):
        self.calls, self.at = 0, ()

        @pure
        async def tick():
            self.calls += 1
            if self.calls in self.at:
                assert kill(victims(os.getpid()), how)
                await asyncio.sleep(0.05)

        self.tick = tick

    def strike(self, *calls):
        self.calls, self.at = 0, calls


def ticking(body):
    return f"from tools.tick import tick\ndef half(n: int):\n    tick()\n    return {body}\n"


@VICTIMS
async def test_a_kill_after_an_effect_is_an_unknown_outcome_and_no_strike(agent, victims):
    def paid(request):
        kill(victims(os.getpid()))
        return 200, {}, ""

    with Site({"/": paid}) as site:
        process = await agent(
            [call("pay", url=site.url) for _ in range(3)], last_text, grants={"hosts": [site.host]}
        )
        await install(process, declaring(PAY.replace("exec(then)", "time.sleep(9)"), hosts=[site.host]))
        answer = (await process.ask("Go")).answer
    assert answer.startswith(
        f"Outcome unknown: this call was interrupted after it had begun (POST {site.url}"
    )
    assert "again" not in answer
    assert (len(site.requests), len(process.log()), info(process, "pay").failures) == (3, 1, 0)


async def test_a_call_that_fails_after_an_effect_says_so(agent):
    with Site({"/": "ok"}) as site:
        process = await agent(grants={"hosts": [site.host]}, sandbox={"seconds": 1})
        await install(process, declaring(PAY, hosts=[site.host]))
        assert (await process.call("pay", {"url": site.url})).ok
        for then in ("time.sleep(9)", "bytearray(1 << 40)", "os._exit(1)", "print('x' * 2_000_000)"):
            result = await process.call("pay", {"url": site.url, "then": then})
            assert result.text.startswith("Outcome unknown"), then
        result = await process.call("pay", {"url": site.url, "then": "{}['id']"})
        assert f"KeyError: 'id'\nBefore it failed, it had begun this: POST {site.url}" in result.text
        assert "begun" not in (await process.call("pay", {"url": "nonsense"})).text


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
async def test_a_call_with_no_effect_is_made_again_a_few_times(agent, how):
    killer = Killer(sandbox_workers, how)
    process = await agent(tools=[killer.tick])
    await install(process, ticking("n // 2"))
    killer.strike(1, 2)
    assert (await process.call("half", {"n": 4})).text == "2"
    killer.strike(*range(100))
    assert "no fault of the code" in (await process.call("half", {"n": 4})).text
    tool = info(process, "half")
    assert (killer.calls, tool.calls, tool.failures) == (5, 1, 0)


async def test_a_kill_while_a_tool_loads_does_not_switch_it_off(agent):
    killer = Killer(sandbox_workers)
    process = await agent(tools=[killer.tick])
    source = "from tools.tick import tick\ntry:\n    tick()\nexcept PermissionError:\n    pass\n" + ADD
    await install(process, source)
    killer.strike(1)
    assert (await process.call("add", {"a": 1, "b": 2})).text == "3"
    assert not info(process, "add").off


async def test_a_kill_during_the_checks_is_no_verdict(agent):
    killer = Killer(sandbox_workers)
    process = await agent(tools=[killer.tick])
    tested = ticking("n // 2").replace("    tick()", '    """\n    >>> half(4)\n    2\n    """\n    tick()')
    killer.strike(1)
    assert (await create(process, tested.replace("half", "other"))).ok

    await install(process, ticking("n >> 1"))
    await process.call("half", {"n": 8})
    killer.strike(2)  # As the live version replays the call that the new one has failed.
    assert "this change breaks half" in (await update(process, "half", ticking("n // 3"))).text


async def test_code_cannot_pass_its_own_death_off_as_a_kill(agent):
    process = await agent()
    await install(process, "import os\ndef die(how: int):\n    os.kill(os.getpid(), how)")
    for how in (signal.SIGKILL, signal.SIGTERM):
        assert "PermissionError" in (await process.call("die", {"how": int(how)})).text


@VICTIMS
async def test_a_kill_does_not_revert_an_edited_program_or_repeat_its_calls(agent, victims):
    sent = []

    async def send():
        sent.append(kill(victims(os.getpid())))
        await asyncio.sleep(0.05)
        return "sent"

    process = await agent(call("send"), last_text, tools=[send], open_mode={"allow_program_edit": True})
    assert (await edit(process, "COMPACT_AT = 0.75", "COMPACT_AT = 0.7")).ok
    run = await process.ask("Go")
    assert (run.status, run.answer, len(sent), len(process.log())) == ("done", "sent", 1, 1)


async def test_hanging_calls_hold_up_neither_another_user_nor_another_agent(agent):
    entered, release = [], asyncio.Event()

    @pure
    async def hang():
        entered.append(1)
        await release.wait()

    process, other = await agent(tools=[hang]), await agent(name="other")
    await install(process, ADD, "from tools.hang import hang\ndef stuck():\n    hang()")
    await install(other, ADD)
    hanging = [asyncio.create_task(process.call("stuck", user="hog")) for _ in range(20)]
    try:
        await until(lambda: len(entered) == 16)
        async with asyncio.timeout(20):
            assert (await process.call("add", {"a": 1, "b": 2}, user="ann")).text == "3"
            assert (await other.call("add", {"a": 1, "b": 2}, user="hog")).text == "3"
        assert len(entered) == 16
    finally:
        release.set()
        results = await asyncio.gather(*hanging)
    assert all(result.ok for result in results)


async def test_slow_functions_of_the_owner_s_do_not_wait_for_each_other(agent):
    together = threading.Barrier(40, timeout=10)

    def meet():
        together.wait()

    process = await agent(tools=[meet])
    results = await asyncio.gather(*(process.call("meet", user=f"u{n}") for n in range(40)))
    assert all(result.ok for result in results)
