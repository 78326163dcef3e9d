"""After a kill, a cut stream or a compaction, a strict provider still accepts the history."""

import json
import os
import signal
import subprocess

import pytest

from selfmod import events
from selfmod.core.errors import StoreError
from selfmod.store.journal import Journal
from selfmod.store.runs import Runs
from selfmod.testing import ToolResult, call, last_text
from tests.support.agents import ADD, COMMAND, NAP, finish, install, selfmod
from tests.support.provider import SPECS, Provider, Turn

each_format = pytest.mark.parametrize("spec", SPECS.values(), ids=SPECS)


def point_at(provider, monkeypatch):
    for name, value in provider.env.items():
        monkeypatch.setenv(name, value)


@pytest.mark.parametrize(
    ("spec", "how"),
    [
        *(
            pytest.param(spec, signal.SIGKILL, marks=[] if name == "chat" else pytest.mark.slow)
            for name, spec in SPECS.items()
        ),
        (SPECS["chat"], signal.SIGINT),
    ],
)
async def test_a_kill_during_the_second_of_three_calls(agent, spec, how):
    await install(await agent(name="default"), NAP, "import os\ndef noise():\n    return os.urandom(8).hex()")
    calls = [("noise", {}), ("nap", {"seconds": 2}), ("noise", {})]
    with Provider([Turn(calls=calls, thinking="Hmm"), "All done"]) as provider:
        command = [*COMMAND, "run", "Go", "--model", spec]
        with subprocess.Popen(
            command, env=os.environ | provider.env, stderr=subprocess.PIPE, text=True
        ) as child:
            results = (line.split()[1] for line in child.stderr if line.startswith("←"))
            finished = {next(results), next(results)}
            child.send_signal(how)
            child.stderr.read()
        assert child.returncode == (130 if how == signal.SIGINT else -how)
        resumed = selfmod("resume", "--json", "--model", spec, env=provider.env)

    (run,) = json.loads(resumed.stdout)
    assert (run["answer"], run["model_calls"], provider.rejected) == ("All done", 2, [])
    first, second, third = [text for role, text in provider.requests[-1].messages if role == "tool"]
    assert ({first, third}, second) == (finished, "slept 2")


@each_format
async def test_a_stream_cut_in_mid_call(agent, monkeypatch, spec):
    create = [("create_tool", {"python_code": ADD, "call_with": {"a": 1, "b": 2}})]
    with Provider([Turn(calls=create, cut=True), Turn(calls=create), "3"]) as provider:
        point_at(provider, monkeypatch)
        process = await agent(model=spec)
        seen = [event async for event in process.stream("Go")]
    assert (seen[-1].run.answer, len(process.log()), provider.rejected) == ("3", 1, [])
    assert sum(isinstance(event, events.Retrying) for event in seen) == 1
    assert [role for role, _ in provider.requests[-1].messages] == ["user", "assistant", "tool"]


@each_format
@pytest.mark.parametrize("declared", [6000, None], ids=["estimated", "provider-objects"])
async def test_a_long_run_is_compacted(agent, monkeypatch, spec, declared):
    steps = iter(range(12))

    def script(seen):
        if not seen.tools:
            return "The gist."
        step = next(steps, None)
        return "Finished" if step is None else Turn(calls=[("pad", {"n": step}), ("pad", {"n": -step})])

    with Provider(script, window=6000) as provider:
        point_at(provider, monkeypatch)
        process = await agent(model=spec, context_window=declared)
        await install(process, "def pad(n: int):\n    return f'{n} ' + 'word ' * 300")
        run = await process.ask("The one task", conversation="c")
        last = provider.requests[-1].messages
        await process.stop()
        restarted = await agent(model=spec, context_window=declared)
        assert (await restarted.ask("More", conversation="c")).answer == "Finished"

    assert (run.answer, run.tool_calls) == ("Finished", 24)
    assert "The gist." in last[0][1]
    assert any("The one task" in text for role, text in last if role == "user")
    assert "The gist." in provider.requests[-1].messages[0][1]
    assert bool(provider.rejected) == (declared is None)
    assert all("context" in reason.lower() or "too long" in reason for reason in provider.rejected)


async def test_a_task_that_cannot_fit_fails_and_leaves_no_trace(agent):
    process = await agent(lambda request: str(len(request.messages)), context_window=2000)
    assert "name a model with a larger context" in (await process.ask("x" * 50_000, conversation="c")).error
    assert (await process.ask("Short", conversation="c")).answer == "1"


async def crash_at(agent, monkeypatch, owner, method, when, *turns):
    """The run that is left when the first write that `when` picks does not reach the disk."""
    original = getattr(owner, method)

    def failing(self, *arguments, **options):
        if when(*arguments):
            raise StoreError("The disk is full.")
        return original(self, *arguments, **options)

    process = await agent(*turns)
    with monkeypatch.context() as patch:
        patch.setattr(owner, method, failing)
        with pytest.raises(StoreError, match="disk is full"):
            await process.ask("Go")
    await process.stop()
    (run,) = process.unfinished()
    return run


async def test_a_change_whose_result_was_lost_is_not_made_twice(agent, monkeypatch):
    await install(await agent(), ADD)
    lost = lambda run, body, *_: isinstance(body, ToolResult)  # noqa: E731
    run = await crash_at(agent, monkeypatch, Journal, "append", lost, call("remove_tool", tool_name="add"))
    process = await agent(last_text)
    assert (await finish(process, run)).answer == "add is removed (generation 2)."
    assert len(process.log()) == 2


async def test_an_answer_that_was_journaled_is_not_asked_for_again(agent, monkeypatch):
    run = await crash_at(agent, monkeypatch, Runs, "save", lambda run: True, "The answer")
    assert (await finish(await agent(), run)).answer == "The answer"
