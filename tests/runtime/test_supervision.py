import asyncio
import json

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from selfmod import AgentRuntime, Busy, ProcessConfig, SelfmodError, TriggerEvent
from selfmod.core.errors import Ended
from selfmod.testing import FakeClock, Reply, ScriptedModel, Usage, call, last_text
from tests.support.agents import finish, selfmod, until


def event(text, trigger="t"):
    return TriggerEvent(trigger, "manual", text)


async def test_an_event_that_keeps_failing_is_set_aside_and_can_be_retried(agent):
    clock, done = FakeClock(), []

    def act():
        done.append(1)

    process = await agent(
        call("act"), *[SelfmodError("Down")] * 4, "Second", "First", clock=clock, tools=[act]
    )
    first, second = [await process.inject(event(text)) for text in ("first", "second")]
    for attempts in (1, 2, 3):
        await until(lambda attempts=attempts: process.run(first.id).attempts == attempts)
        clock.advance(minutes=1)
        await anext(process.follow(first))
    assert (await finish(process, second)).answer == "Second"
    assert [(run.id, run.error) for run in process.set_aside()] == [(first.id, "Down")]
    assert (await finish(process, process.retry(first.id))).answer == "First"
    assert (done, process.set_aside()) == ([1], [])


async def test_a_flood_meets_back_pressure_and_a_stuck_agent_holds_up_no_other(agent):
    stuck = await agent(
        model=ScriptedModel(otherwise=lambda _: asyncio.sleep(600)), max_queue=3, concurrency=1
    )
    await stuck.inject(event("x"))
    await until(lambda: stuck.config.model.requests)
    for number in range(3):
        await stuck.inject(event("x", str(number)))
    with pytest.raises(Busy, match="max_queue"):
        await stuck.inject(event("x"))
    assert (await (await agent("Fine", name="other")).ask("Well?")).answer == "Fine"
    assert (stuck.status()["queue_size"], len(stuck.config.model.requests)) == (3, 1)


async def test_draining_finishes_what_is_in_progress_and_keeps_the_rest(agent):
    async def slowly(request):
        await asyncio.sleep(0.1)
        return "Done"

    process = await agent(slowly)
    runs = [await process.inject(event(text)) for text in "ab"]
    await until(lambda: process.config.model.requests)
    await process.stop(drain=60)
    assert [process.run(run.id).status for run in runs] == ["done", "queued"]


async def test_a_runtime_sees_what_other_commands_do():
    async with AgentRuntime() as runtime:
        model = ScriptedModel(otherwise=last_text)
        config = ProcessConfig(
            model=model, execution_mode="open", trusted=["trigger send"], budget={"max_llm_turns_per_run": 1}
        )
        model.turns = [call("add_trigger", trigger_type="message", topic="a")]
        process = await runtime.add_process("default", config)
        run_id = (await asyncio.to_thread(selfmod, "send", "Hello")).stdout.strip()
        await until(process.set_aside)
        assert run_id in (await asyncio.to_thread(selfmod, "runs", "--set-aside")).stdout
        await asyncio.to_thread(selfmod, "retry", run_id)
        await until(lambda: process.run(run_id).status == "done")
        await asyncio.to_thread(selfmod, "rollback")
        assert process.triggers() == []


async def test_a_mission_is_judged_and_then_its_triggers_rest(agent):
    mission = {"objective": "Count to two", "success_criteria": "Two is said", "eval_every": 2}
    settings = {"mission": mission, "triggers": [{"type": "webhook", "webhook_path": "a"}]}
    process = await agent(
        "Zero", "One", "Achieved: not yet", "One", "Two", "**Achieved.** It said two", **settings
    )
    for state in ("active", "active", "active", "achieved"):
        await process.ask("Count")
        assert process.mission().state == state
    requests = process.config.model.requests
    assert "## Mission\nCount to two" in requests[0].system
    assert "Criteria: Two is said" in last_text(requests[-1])

    process = await agent(**settings)
    assert json.loads((await process.call("check_mission")).text)["verdict"] == "**Achieved.** It said two"
    assert json.loads((await process.call("check_mission", user="other")).text)["verdict"] == ""
    with pytest.raises(Ended, match="achieved"):
        process.deliver("a", {}, b"", authorized=True)


async def test_a_mission_runs_out_of_turns_or_time(agent):
    clock = FakeClock()
    counted = await agent("Hi", SelfmodError("No judge"), mission={"objective": "a", "max_invocations": 1})
    timed = await agent(mission={"objective": "b", "timeout_hours": 1}, clock=clock)
    assert (await counted.ask("Hi")).answer == "Hi"
    clock.advance(hours=1)
    assert (counted.mission().state, timed.mission().state) == ("exhausted", "expired")


async def test_spans_follow_the_genai_conventions(agent):
    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    trace.set_tracer_provider(provider)
    await (await agent(call("missing", text="private"), Reply("private", usage=Usage(7, 2)))).ask("private")
    provider.shutdown()
    _, tool, chat, run = spans = exporter.get_finished_spans()
    assert [span.name for span in spans] == [
        "chat scripted",
        "execute_tool missing",
        "chat scripted",
        "invoke_agent test",
    ]
    assert (chat.attributes["gen_ai.usage.input_tokens"], tool.attributes["error.type"]) == (7, "tool_error")
    assert {span.parent.span_id for span in spans[:3]} == {run.context.span_id}
    assert "private" not in "".join(span.to_json() for span in spans)
