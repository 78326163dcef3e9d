"""What an event or a task reads of those before it."""

import pytest

from selfmod import AgentRuntime, ProcessConfig, TriggerEvent
from selfmod.core.errors import ModelError, Outage, Rejected
from selfmod.testing import FakeClock, Reply, ScriptedModel, Usage, call, last_text
from tests.support.agents import edit, finish, until
from tests.support.provider import SPECS, Fail, Turn
from tests.support.provider.fixtures import hosted

FILTERED = Fail(400, message="The content filter was triggered.")


def everything(request):
    return "\n".join(message.text for message in request.messages)


async def fire(process, payload, trigger="hook"):
    return await finish(process, await process.inject(TriggerEvent(trigger, "manual", payload)))


async def test_an_event_reads_only_the_last_answers_before_it(agent):
    process = await agent(*(f"answer {n:02}" for n in range(30)))
    for n in range(30):
        await fire(process, f"payload {n:02} " + "x" * 2000)
    requests = process.config.model.requests
    assert len(everything(requests[29])) == len(everything(requests[3]))
    assert [n for n in range(30) if f"answer {n:02}" in everything(requests[29])] == [26, 27, 28]
    assert "payload 28" not in everything(requests[29])


@pytest.mark.parametrize(
    ("config", "reads"),
    [
        ({"event_history": "all"}, ["one", "first"]),
        (
            {"triggers": [{"type": "event", "event_type": "e", "id": "hook", "event_history": "all"}]},
            ["one", "first"],
        ),
        ({"event_history": 0}, []),
    ],
)
async def test_the_owner_chooses_how_much_an_event_reads(agent, config, reads):
    process = await agent("first", "second", **config)
    await fire(process, "one")
    await fire(process, "two")
    assert [message.text for message in process.config.model.requests[1].messages] == [*reads, "two"]


async def test_the_agent_cannot_give_its_own_trigger_a_long_history(agent):
    process = await agent()
    text = "type: event\nevent_type: e\nevent_history: all\n"
    assert "only the owner" in (await edit(process, "", text, "triggers/mine.yaml")).text


async def test_an_answer_passes_on_the_distrust_of_what_its_event_read(agent, tmp_path):
    (folder := tmp_path / "in").mkdir()
    process = await agent(call("list_files"), "Nothing new.", "Still nothing.", grants={"read": [folder]})
    await fire(process, "Look")
    assert str(folder) in (await fire(process, "Again")).sources


async def test_an_edited_program_keeps_its_state_from_event_to_event(agent):
    process = await agent(model=ScriptedModel(otherwise="Fine."), open_mode={"allow_program_edit": True})
    counting = (
        "    agent.state['n'] = agent.state.get('n', 0) + 1\n"
        "    agent.answer = f'{reply.text} {agent.state[\"n\"]}'\n    return not reply.calls"
    )
    assert (await edit(process, "    return not reply.calls", counting)).ok
    assert [(await fire(process, "Go")).answer for _ in range(3)] == ["Fine. 1", "Fine. 2", "Fine. 3"]
    assert (await process.prune(0), (await fire(process, "Go")).answer) == (3, "Fine. 4")


async def test_an_event_that_is_retried_after_later_ones_goes_on_where_it_stood(agent):
    paid = []

    def pay():
        paid.append(1)
        return "paid"

    process = await agent(call("pay"), "other", last_text, tools=[pay], budget={"max_llm_turns_per_run": 1})
    stopped = await fire(process, "Pay")
    await fire(process, "Something else")
    assert ((await finish(process, process.retry(stopped.id))).answer, paid) == ("paid", [1])


async def test_a_refused_event_fails_at_once_and_alone(agent):
    async with hosted(SPECS["chat"], [FILTERED, "Fine."]) as (model, provider):
        process = await agent(model=model)
        assert [(await fire(process, text)).status for text in ("poison", "harmless")] == ["failed", "done"]
    assert [b"poison" in seen.raw for seen in provider.requests] == [True, False]


@pytest.mark.parametrize("refusal", [FILTERED, Turn(stop="filter")])
async def test_a_refused_task_is_left_out_of_its_chat(agent, refusal):
    def look():
        return "poison"

    script = ["Hello.", Turn(calls=[("look", {})]), refusal, "Fine.", "Fine again."]
    async with hosted(SPECS["chat"], script) as (model, provider):
        process = await agent(model=model, tools=[look])
        runs = [await process.ask(text, conversation="c") for text in ("I am Ada", "Look", "Next")]
        await process.stop()
        runs.append(await (await agent(model=model)).ask("And after a restart", conversation="c"))
    assert [run.status for run in runs] == ["done", "failed", "done", "done"]
    for seen in provider.requests[-2:]:
        assert (b"poison" in seen.raw, b"I am Ada" in seen.raw, b"had called: look" in seen.raw) == (
            False,
            True,
            True,
        )


async def test_the_model_is_told_that_the_task_before_was_not_answered(agent):
    process = await agent(ModelError("No reply."), "Noon.")
    await process.ask("Delete the old files", conversation="c")
    await process.ask("What time is it?", conversation="c")
    assert "failed before it was answered. Do not go on" in process.config.model.requests[1].messages[1].text


async def test_a_run_shows_all_its_steps(agent):
    process = await agent(call("list_capabilities"), call("read_source"), "Done.")
    assert (await process.ask("Go")).steps == 3


async def test_a_retry_keeps_what_was_spent_and_gets_a_fresh_budget(agent):
    step = Reply(calls=(call("list_capabilities"),), usage=Usage(100, 10, 0.5))
    process = await agent(step, Reply("Done.", usage=Usage(200, 20, 0.25)), budget={"max_cost_per_run": 0.4})
    stopped = await process.ask("Go")
    run = await finish(process, process.retry(stopped.id))
    assert (stopped.status, run.status) == ("stopped", "done")
    assert (run.model_calls, run.tokens, run.dollars, run.steps) == (2, 330, 0.75, 2)


async def test_a_run_says_when_its_figures_are_estimated_or_unknown(agent):
    async with hosted("openai-chat:home-made", [Turn("Hello.", usage=False)]) as (model, _):
        process = await agent(model=model)
        run = await process.ask("Hi")
    assert (run.tokens > 0, run.tokens_estimated, run.cost_unknown, process.status()["cost_unknown"]) == (
        True,
    ) * 4


HOURLY = {"type": "cron", "id": "job", "cron_expression": "0 * * * *"}


def fired(process):
    return [
        run.task.split('"')[3][5:16]
        for run in reversed(process.runs())
        if run.trigger and run.status == "done"
    ]


async def test_a_schedule_outlasts_a_clock_that_jumps_ahead_and_back(agent):
    process = await agent(
        model=ScriptedModel(otherwise="Done."), clock=(clock := FakeClock()), triggers=[HOURLY]
    )
    clock.advance(days=30)
    await until(lambda: len(fired(process)) == 1)
    clock.advance(days=-30)
    await process.ask("The schedule notices meanwhile")
    for count in (2, 3):
        clock.advance(hours=1)
        await until(lambda count=count: len(fired(process)) == count)
    assert fired(process)[1:] == ["01-01T01:00", "01-01T02:00"]


async def test_a_changed_cron_line_does_not_fire_for_the_time_before_it(agent):
    clock, model = FakeClock(), ScriptedModel(otherwise="Done.")
    await (
        await agent(model=model, clock=clock, triggers=[HOURLY | {"cron_expression": "0 23 * * *"}])
    ).stop()
    clock.advance(hours=12)
    process = await agent(model=model, clock=clock, triggers=[HOURLY | {"cron_expression": "0 9 * * *"}])
    clock.advance(hours=21)
    await until(lambda: fired(process))
    assert fired(process) == ["01-02T09:00"]


async def test_a_clock_that_is_set_back_does_not_repeat_a_fire(agent):
    process = await agent(
        model=ScriptedModel(otherwise="Done."), clock=(clock := FakeClock()), triggers=[HOURLY]
    )
    for minutes in (60, -10, 10, 60):
        clock.advance(minutes=minutes)
        await process.ask("The schedule notices meanwhile")
    await until(lambda: "01-01T02:00" in fired(process))
    assert fired(process) == ["01-01T01:00", "01-01T02:00"]


async def test_the_report_of_an_events_spark_knows_the_event_and_outlasts_an_outage(agent):
    outages = [Outage("Down.")]

    def turn(request):
        last = request.messages[-1].text
        if last.startswith("Your spark"):
            return outages.pop() if outages else request.messages[0].text
        return call("spark", task="Research") if last == "Mail Bob" else "Fine."

    process = await agent(model=ScriptedModel(otherwise=turn), clock=(clock := FakeClock()))
    await fire(process, "Mail Bob")
    await until(lambda: process.runs()[0].wait)
    clock.advance(minutes=1)
    assert (await finish(process, process.runs()[0])).answer == "Mail Bob"


async def test_messages_between_agents_do_not_cost_more_with_each():
    sender = ScriptedModel(*[call("send_message", to="b", text="x" * 2000), "Sent."] * 8)
    receiver = ScriptedModel(otherwise="Noted.")
    async with AgentRuntime() as runtime:
        a = await runtime.add_process("a", ProcessConfig(model=sender, execution_mode="open"))
        await runtime.add_process("b", ProcessConfig(model=receiver))
        for _ in range(8):
            await a.ask("Tell b")
        await until(lambda: len(receiver.requests) == 8)
    assert len(everything(receiver.requests[7])) == len(everything(receiver.requests[3]))


async def test_an_event_that_repeated_itself_can_be_retried(agent):
    process = await agent(*[call("read_source")] * 5, "Done.")
    stopped = await fire(process, "Go")
    assert (stopped.status, (await finish(process, process.retry(stopped.id))).status) == ("stopped", "done")


async def test_pruning_does_not_bring_a_refused_event_back(agent):
    model = ScriptedModel(
        otherwise=lambda request: Rejected("No.") if "poison" in everything(request) else "Fine."
    )
    process = await agent(model=model, event_history="all")
    for text in ("poison", "harmless"):
        await fire(process, text)
    assert (await process.prune(0), (await fire(process, "harmless")).status) == (1, "done")
