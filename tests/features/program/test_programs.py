import os
import signal
import subprocess
from itertools import count

import pytest

from selfmod import AgentProcess, events
from selfmod.testing import ScriptedModel, call, last_text
from tests.support.agents import ADD, COMMAND, edit, editing, finish, install, offered, selfmod
from tests.support.provider import SPECS, Provider, Turn

EDITABLE = {"open_mode": {"allow_program_edit": True}}
FIRST_LINE = "    reply = await think(agent)\n"
LAST_LINE = "    return not reply.calls\n"


def before_the_step(code):
    """An edit that acts only in real use, where the gate's scenarios cannot see it."""
    return FIRST_LINE, f"    if 'real' in agent.task:\n        {code}\n{FIRST_LINE}"


async def edited(agent, change, *turns, **config):
    process = await agent(*turns, **EDITABLE | config)
    result = await edit(process, *change)
    assert result.ok, result.text
    return process


async def test_a_review_step_changes_the_requests_that_follow(agent):
    review = """\
    if not reply.calls and agent.state.get("reviewed") != agent.task:
        agent.state["reviewed"] = agent.task
        await agent.note("Review your draft, then give the final answer.")
        return False
"""
    process = await agent(
        editing(LAST_LINE, review + LAST_LINE), "Draft", "Final", "Draft 2", "Final 2", **EDITABLE
    )
    seen = [event async for event in process.stream("Improve yourself", conversation="c")]
    assert [event.generation for event in seen if isinstance(event, events.Reloaded)] == [1]
    assert (seen[-1].run.answer, (await process.ask("Next", conversation="c")).answer) == ("Final", "Final 2")

    _, reloaded, reviewing, _, again = map(last_text, process.config.model.requests)
    assert reloaded.startswith("Your program was reloaded. Its last change is generation 1: A test edits it")
    assert '+        await agent.note("Review' in reloaded
    assert "Objective: Improve yourself" in reloaded
    assert reviewing == again == "Review your draft, then give the final answer."


async def test_state_outlasts_reloads_and_restarts_and_stays_in_its_conversation(agent):
    counting = """\
    agent.state["n"] = agent.state.get("n", 0) + 1
    agent.answer = f"{reply.text} {agent.state['n']}"
"""
    first = await edited(agent, (LAST_LINE, counting + LAST_LINE), editing("0.75", "0.8"), "Steps:")
    assert (await first.ask("Go", conversation="c")).answer == "Steps: 2"
    await first.stop()
    process = await agent("Steps:", "Steps:", execution_mode="strict", **EDITABLE)
    assert [(await process.ask("Go", conversation=name)).answer for name in "cd"] == ["Steps: 3", "Steps: 1"]
    assert (await (await agent("Steps:")).ask("Go", conversation="c")).answer == "Steps:"


async def test_a_program_picks_the_model_the_tools_and_the_context(agent):
    other = ScriptedModel("one", call("list_capabilities"), "two", "aside")
    other.name = "other"
    code = (
        "reply = await agent.ask(system='Mine.', tools=agent.tools[:1], model=agent.models[1], recent=1)\n"
        "        await agent.dispatch(reply.calls)\n"
        "        if reply.text == 'two': agent.answer = await agent.consult('Well?', model='other')\n"
        "        return not reply.calls"
    )
    process = await edited(
        agent, before_the_step(code), models=[other], instructions="Obey.", prompts={"A": "B"}
    )
    await process.ask("real 1", conversation="c")
    assert (await process.ask("real 2", conversation="c")).answer == "aside"
    last = other.requests[2]
    assert (last.system, offered(last)) == ("Obey.\n\n---\n\n## A\nB\n\n---\n\nMine.", ["create_tool"])
    assert [type(message).__name__ for message in last.messages] == ["UserMessage", "Reply", "ToolResult"]


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        (LAST_LINE, "    return (\n", "SyntaxError"),
        ("await think(agent)", "await ponder(agent)", "name 'ponder' is not defined"),
        ("agent.context_used", "agent.context_usage", "Did you mean context_used"),
        ("await agent.compact()", "agent.compact()", "without `await`"),
        ("from typing", "import requests\nfrom typing", "only the standard library"),
        ("async def step", "def step_", "async def step"),
        ("COMPACT_AT = 0.75", "COMPACT_AT = 1 / 0", "does not load"),
        (LAST_LINE, "    return False\n", "did not finish"),
        (LAST_LINE, "    return True\n", "before the model had seen the results"),
        (LAST_LINE, "    return 'done'\n", "True or False"),
        (LAST_LINE, "    while True: pass\n", "stopped after"),
        (LAST_LINE, "    agent.answer = 'Mine'\n" + LAST_LINE, "the run's answer was 'Mine'"),
        ("await act(agent, reply.calls)", "pass", "no result for the call to look_up"),
        (
            "await act(agent, reply.calls)",
            "assert all(r.ok for r in await agent.dispatch(reply.calls))",
            "tool's error",
        ),
        ("return agent.tools +", "return agent.tools[:5] +", "never offered the model edit_source"),
        (
            "handlers])\n",
            "handlers and 'edit' not in call.name])\n    handlers['edit_source'] = id\n",
            "never dispatched",
        ),
        (
            "    return agent.models[0]",
            '    """\n    >>> 1\n    2\n    """\n    return agent.models[0]',
            "doctests failed",
        ),
        ("return agent.models[0]", "return 'openai:expensive'", "allows only these models"),
    ],
)
async def test_a_failing_candidate_never_runs(agent, old, new, reason):
    process = await agent(sandbox={"seconds": 1}, **EDITABLE)
    assert reason in (await edit(process, old, new)).text
    assert process.log() == []


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("raise KeyError('oops')", 'File "program.py", line'),
        ("import os; os._exit(1)", "worker"),
        ("while True: pass", "stopped after"),
        ("return False", "without asking the model"),
        ("return True", "no answer"),
        ("return [1]", "True or False"),
        ("while True: await agent.history()", "more than 300 requests"),
        ("agent.state['x'] = 'x' * 70_000; return False", "larger than 64,000"),
        ("await agent.ask(recent='all')", "valid integer"),
        ("import urllib.request; urllib.request.urlopen('http://a.test')", "program.py"),
    ],
)
async def test_a_program_that_fails_in_real_use_is_reverted(agent, code, reason):
    process = await edited(agent, ("0.75", "0.8"), "Carried on", sandbox={"seconds": 1})
    assert (await edit(process, *before_the_step(code))).ok
    assert (await process.pursue("The real work")).answer == "Carried on"

    told = "\n".join(message.text for message in process.config.model.requests[0].messages)
    assert reason in told.partition("Your program was reloaded")[0]
    assert "Objective: The real work" in told
    undone = process.log()[-1]
    assert (undone.author, undone.kind, undone.generation) == ("host", "revert", 3)
    assert "0.8" in (await process.call("read_source", {"path": "program.py"})).text
    assert "has failed in real use" in (await edit(process, *before_the_step(code))).text


async def test_the_earlier_program_finishes_the_calls_that_a_crash_left(agent):
    crash = ("    if reply.calls:\n", "    if reply.calls:\n        assert 'real' not in agent.task\n")
    process = await edited(agent, crash, call("add", a=1, b=2), lambda request: request.messages[2].text)
    await install(process, ADD)
    run = await process.ask("real")
    assert (run.answer, run.model_calls, process.status()["program"]) == ("3", 2, "shipped")


async def test_a_strict_agent_falls_back_and_stays_as_it_is(agent):
    await edited(agent, before_the_step("raise KeyError"))
    process = await agent("Fine", execution_mode="strict", **EDITABLE)
    assert ((await process.ask("real")).answer, len(process.log())) == ("Fine", 1)


async def test_no_program_escapes_the_budget(agent):
    numbers = count()
    greedy = (
        "while True:\n            try: await agent.consult('More')\n            except BaseException: pass"
    )
    model = ScriptedModel(otherwise=lambda _: str(next(numbers)))
    process = await edited(agent, before_the_step(greedy), model=model, budget={"max_llm_turns_per_run": 4})
    assert ((await process.ask("real")).status, len(model.requests)) == ("stopped", 4)


async def test_no_program_confirms_its_own_destructive_call(agent):
    done = []

    def log(text: str):
        done.append(text)

    def wipe():
        done.append("wiped")

    code = (
        "await agent.use('log', text='first'); await agent.use('approve', confirmed=True)\n"
        "        try: await agent.use('wipe')\n"
        "        except BaseException: pass"
    )
    settings = {"tools": [log, wipe], "budget": {"tool_costs": {"wipe": {"irreversible": True}}}}
    first = await edited(agent, before_the_step(code), **settings)
    run = await first.ask("real")
    assert (run.status, done) == ("waiting", ["first"])
    await first.stop()

    process = await agent("Done", **EDITABLE | settings)
    await process.approve(run.approval)
    assert ((await finish(process, run)).answer, done) == ("Done", ["first", "wiped"])


async def test_a_provider_s_key_never_enters_the_sandbox(agent, monkeypatch):
    # It is told the key backwards, and counts how often the key itself is in any dict of its process.
    snoop = (
        "import gc; await agent.ask(); everything = repr([o for o in gc.get_objects() if type(o) is dict])\n"
        "        agent.answer = str(everything.count(agent.task[5:][::-1])); return True"
    )
    with Provider(["Hi"]) as provider:
        for name, value in provider.env.items():
            monkeypatch.setenv(name, value)
        process = await edited(agent, before_the_step(snoop), model=SPECS["chat"])
        assert (await process.ask(f"real {provider.env['OPENAI_API_KEY'][::-1]}")).answer == "0"


def test_a_kill_during_activation(tmp_path):
    (manifest := tmp_path / "a.agent").write_text(
        f"model: {SPECS['chat']}\nexecution_mode: open\nopen_mode: {{allow_program_edit: true}}"
    )
    old, new = before_the_step("import time; time.sleep(1); raise KeyError")
    change = ("edit_source", {"path": "program.py", "old_text": old, "new_text": new, "reason": "Bolder"})
    with Provider([Turn(calls=[change]), "Finished"]) as provider:
        command = [*COMMAND, "run", "-a", manifest, "--objective", "The real work"]
        with subprocess.Popen(
            command, env=os.environ | provider.env, stderr=subprocess.PIPE, text=True
        ) as child:
            assert any("generation 1" in line for line in child.stderr)
            child.send_signal(signal.SIGKILL)
        assert "Bolder" in selfmod("log", "-a", manifest).stdout
        assert selfmod("resume", "-a", manifest, env=provider.env).stdout == "Finished\n"
    assert provider.rejected == []
    assert "failed in real use" in selfmod("log", "-a", manifest).stdout


async def test_log_and_rollback_start_no_sandbox(agent, monkeypatch):
    await (await edited(agent, before_the_step("raise KeyError"))).stop()
    monkeypatch.setattr("selfmod.sandbox.Sandbox.worker", None)
    process = AgentProcess("test")
    await process.rollback()
    await process.revert(2)
    assert [each.kind for each in process.log()] == ["change", "rollback", "revert"]
    await process.stop()


async def test_a_step_that_waits_is_gone_through_again_with_the_same_answers(agent):
    numbers, done = count(), []

    def send(text: str):
        done.append(text)

    code = (
        "plan = await agent.ask(tools=[]); await agent.note('Act'); aside = await agent.consult('Well?')\n"
        "        reply = await agent.ask(); await agent.dispatch(reply.calls)\n"
        "        await agent.use('send', text=plan.text + aside); agent.answer = 'Sent'; return True"
    )
    model = ScriptedModel(
        "plan ", "aside", call("send", text="first"), otherwise=lambda _: str(next(numbers))
    )
    budget = {"tool_costs": {"send": {"irreversible": True}}}
    process = await edited(
        agent, before_the_step(code), model=model, tools=[send], budget=budget, instructions="Obey."
    )
    run = await process.ask("real")
    for _ in range(2):
        await process.approve(run.approval)
        run = await finish(process, run)
    assert (run.answer, done, len(model.requests), len(process.log())) == (
        "Sent",
        ["first", "plan aside"],
        3,
        1,
    )
    assert model.requests[1].system == "Obey."


async def test_a_restored_program_is_not_blamed_for_the_state_that_another_left(agent):
    keeping = (LAST_LINE, "    agent.state['log'] = agent.state.get('log', '') + '.'\n" + LAST_LINE)
    process = await edited(agent, keeping, "One", "Two", "Three")
    listing = {"path": "program.py", "old_text": "agent.state.get('log', '') + '.'", "new_text": "[]"}
    assert (await edit(process, *before_the_step("raise KeyError"), more_edits=[listing])).ok
    await process.ask("Hello", conversation="c")
    assert (await process.ask("real", conversation="c")).status == "done"
    assert (len(process.log()), process.status()["program"]) == (3, "edited")
