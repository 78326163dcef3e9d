"""`done` means that the task got a whole answer."""

import asyncio

import pytest

from selfmod import events
from selfmod.core.errors import ContextOverflow
from selfmod.testing import Note, Reply, ScriptedModel, Usage, call
from tests.support.agents import edit, finish, until

WRITTEN = '<tool_call>{"name": "store_memory", "arguments": {"content": "Likes tea"}}</tool_call>'
MARKER = "[TRIGGER:self_prompt:add:Tone|Be brief]"
EDITABLE = {"open_mode": {"allow_program_edit": True}}
LAST_LINE = "    return not reply.calls\n"


def cut(text):
    return Reply(text, ending="length", usage=Usage(10, 5))


async def watch(process, task="Go", **options):
    """The run, and the text that its user is left with."""
    shown = ""
    async for event in process.stream(task, **options):
        if isinstance(event, events.Text | events.Retrying):
            shown = shown + event.text if isinstance(event, events.Text) else ""
    return event.run, shown


@pytest.mark.parametrize(
    ("bad", "reason"),
    [
        ("", "was empty"),
        (" \n\u200b<|im_end|>", "was empty"),
        ("<think>Let me see.</think>\n", "was empty"),
        (WRITTEN, "tool call written as text"),
    ],
)
async def test_a_reply_that_is_no_answer_is_asked_for_again_and_then_fails(agent, bad, reason):
    process = await agent(call("list_capabilities"), bad, "Here.", *[Reply(bad, usage=Usage(10, 5))] * 3)
    run, shown = await watch(process)
    told = process.config.model.requests[-1].messages[-1]
    assert (run.status, run.answer, shown, run.model_calls) == ("done", "Here.", "Here.", 3)
    assert isinstance(told, Note)
    assert reason in told.text

    run = await process.ask("Again")
    assert (run.status, run.answer, run.model_calls, run.tokens) == ("failed", "", 3, 45)
    assert reason in run.error


async def test_attempts_stop_at_the_budget(agent):
    run = await (await agent("", "", "Late", budget={"max_llm_turns_per_run": 2})).ask("Go")
    assert (run.status, run.model_calls) == ("stopped", 2)


@pytest.mark.parametrize(
    ("first", "rest"),
    [
        ("It is a lo", "is a long way."),
        ("It is a", "a long way."),
        ("It is a ", "is a long way."),
        ("It is a", "long way."),
        ("It is a", "... is a long way."),
        ("It is a", "...long way."),
        ("It is a lo", "It is a long way."),
    ],
)
async def test_a_cut_answer_is_continued(agent, first, rest):
    process = await agent(cut(first), Reply("", usage=Usage(1, 1)), Reply(rest, usage=Usage(20, 4)), "Yes")
    run, shown = await watch(process, conversation="c")
    assert (run.answer, shown, run.tokens) == ("It is a long way.", "It is a long way.", 41)
    await process.ask("Sure?", conversation="c")
    texts = [message.text for message in process.config.model.requests[-1].messages]
    assert texts == ["Go", "It is a long way.", "Sure?"]


STEP = "Step 3 is to take the big red box from the top shelf in the garage and put"


@pytest.mark.parametrize(
    ("first", "rest", "whole"),
    [
        (f"Intro. {STEP}", f"{STEP} it down.", f"Intro. {STEP} it down."),
        ("```py\nx = 1\ny = of", "```py\ny = offset\n```", "```py\nx = 1\ny = offset\n```"),
        ("```py\nx = 1\n", "```py\ny = 2\n```", "```py\nx = 1\ny = 2\n```"),
        ("```py\nx = 1\n", "```\nDone.", "```py\nx = 1\n```\nDone."),
        ("We ate the", "egg.", "We ate the egg."),
        ("It holds 15", "00.", "It holds 1500."),
        ("我们去", "商店", "我们去商店"),
    ],
)
async def test_a_continuation_is_joined_where_it_meets_the_answer(agent, first, rest, whole):
    run, shown = await watch(await agent(cut(first), rest))
    assert (run.answer, shown) == (whole, whole)


async def test_a_written_call_is_found_across_a_cut(agent):
    process = await agent(cut('{"name": "store_me'), 'mory", "arguments": {}}', "Here.")
    run, shown = await watch(process)
    assert (run.answer, shown) == ("Here.", "Here.")


async def test_an_answer_that_never_ends_is_kept_and_marked(agent):
    process = await agent(*map(cut, ["One", " two", " three", " four"]), "Short")
    run = await process.ask("Count", conversation="c")
    assert (run.status, run.tokens) == ("failed", 60)
    assert run.answer.startswith("One two three four\n\n[The answer is cut off")
    await process.ask("Well?", conversation="c")
    assert "One two three four" in process.config.model.requests[-1].messages[1].text


async def test_a_cut_answer_outlasts_a_spent_budget(agent):
    run = await (await agent(cut("One"), budget={"max_llm_turns_per_run": 1})).ask("Count")
    assert run.status == "stopped"
    assert run.answer.startswith("One\n\n[The answer is cut off")


async def test_an_answer_that_outgrows_the_context_starts_again(agent):
    run, shown = await watch(await agent(cut("One"), ContextOverflow("Too long."), "Whole"))
    assert (run.answer, shown) == ("Whole", "Whole")


async def test_a_secret_across_a_cut_is_redacted(agent):
    secrets = {"key": {"value": "sk-0123456789abcdef", "hosts": ["example.com"]}}
    run, shown = await watch(await agent(cut("It is sk-01234"), "56789abcdef.", secrets=secrets))
    assert (run.status, shown) == ("done", run.answer)
    assert "01234" not in shown


async def test_a_restart_between_attempts_keeps_their_cost(agent):
    first = await agent(Reply("", usage=Usage(10, 5)), lambda _: asyncio.Event().wait())
    run = first.start_objective("Go")
    await until(lambda: len(first.config.model.requests) == 2 or first.run(run.id).status == "done")
    await first.stop()
    run = await finish(await agent(Reply("Here.", usage=Usage(1, 1))), run)
    assert (run.answer, run.tokens) == ("Here.", 17)


async def test_markers_alone_are_acted_on_and_are_no_answer(agent):
    process = await agent(MARKER, "Will do.", *["[TRIGGER:self_prompt:list]"] * 3)
    assert (await process.ask("Be brief")).answer == "Will do."
    assert "Be brief" in (await process.call("self_prompt", {"action": "list"})).text
    run = await process.ask("And?")
    assert (run.status, "only markers" in run.error) == ("failed", True)


async def test_an_edited_program_gets_whole_replies(agent):
    process = await agent("", "Draft", " ", "Checked", **EDITABLE)
    change = "    if not reply.calls:\n        agent.answer = reply.text + await agent.consult('Check it')\n"
    assert (await edit(process, LAST_LINE, change + LAST_LINE)).ok
    assert (await process.ask("Go")).answer == "DraftChecked"


async def test_a_program_that_blanks_the_answer_is_reverted(agent):
    process = await agent(model=ScriptedModel(otherwise="Here."), **EDITABLE)
    assert (
        await edit(
            process, LAST_LINE, f"    if 'real' in agent.task:\n        agent.answer = ' '\n{LAST_LINE}"
        )
    ).ok
    assert ((await process.ask("For real")).answer, len(process.log())) == ("Here.", 2)


async def test_the_judge_of_a_mission_is_asked_again(agent):
    process = await agent("Done it.", "", "ACHIEVED", mission={"objective": "Do it", "eval_every": 1})
    await process.ask("Go")
    assert process.mission().state != "active"


async def test_usage_that_is_not_reported_is_estimated_and_binds(agent):
    turns = [call("check_budget"), call("list_capabilities"), "Done"]
    run = await (await agent(*turns, budget={"max_tokens_per_run": 1000})).ask("word " * 1000)
    assert (run.status, run.model_calls) == ("stopped", 1)
    assert run.input_tokens > 1000 > run.output_tokens > 0
