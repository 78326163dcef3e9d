import re

import pytest

from selfmod.core.errors import ContextOverflow
from selfmod.testing import Reply, ScriptedModel, ToolResult, call
from tests.support.agents import install


@pytest.mark.parametrize(("task", "instructions"), [(11_000, 0), (10, 16_000)])
async def test_a_result_is_read_before_it_is_summarized(agent, task, instructions):
    def until_it_sees_a_result(request):
        return "Seen" if isinstance(request.messages[-1], ToolResult) else call("big")

    model = ScriptedModel(otherwise=until_it_sees_a_result, window=8192)
    process = await agent(model=model, instructions="i" * instructions)
    await install(process, "def big():\n    return 'x' * 9000")
    run = await process.ask("t" * task)
    assert (run.answer, run.model_calls) == ("Seen", 2)


async def test_long_instructions_do_not_cost_a_summary_on_every_turn(agent):
    process = await agent(model=ScriptedModel(otherwise="Fine", window=8192), instructions="i" * 18_000)
    assert [(await process.ask("Hi", conversation="c")).model_calls for _ in range(5)] == [1] * 5


def facts_in(request):
    return sorted(set(re.findall(r"F\d+", " ".join(message.text for message in request.messages))))


def summarizer(*first):
    """Its summaries are `first`, and then keep every fact."""
    waiting = list(first)

    def turn(request):
        return "Noted" if request.tools else waiting.pop(0) if waiting else " ".join(facts_in(request))

    return ScriptedModel(otherwise=turn, window=8192)


async def tell(process, count, words=300):
    """Each fact is in the middle of its message."""
    filler = "word " * (words // 2)
    return [await process.ask(f"{filler}F{n} {filler}", conversation="c") for n in range(count)]


@pytest.mark.parametrize("bad", ["", call("list_capabilities")])
async def test_a_blank_summary_is_asked_for_again(agent, bad):
    model = summarizer(bad)
    runs = await tell(await agent(model=model), 20)
    assert ({run.status for run in runs}, len(facts_in(model.requests[-1]))) == ({"done"}, 20)
    assert len(model.requests[-1].messages) < 20


async def test_a_cut_summary_is_finished(agent):
    model = summarizer(Reply("The gist is", ending="length"), "is this")
    process = await agent(model=model)
    while len(model.requests) < 2 or model.requests[-2].tools:
        await process.ask("word " * 300, conversation="c")
    assert model.requests[-1].messages[0].text.endswith("The gist is this")


async def test_a_long_summary_is_shortened_by_the_model(agent):
    await tell(await agent(model=ScriptedModel(otherwise="Noted")), 10)
    model = summarizer("so " * 1500 + " ".join(f"F{n}" for n in range(10)) + " so" * 1500)
    await (await agent(model=model)).ask("Hi", conversation="c")
    assert len(facts_in(model.requests[-1])) == 10
    assert "so so" not in model.requests[-1].messages[0].text


@pytest.mark.parametrize(
    ("bad", "reason"), [("", "was empty"), ("so " * 3000, "could not summarize")], ids=["blank", "long"]
)
async def test_with_no_usable_summary_a_run_goes_on_while_the_messages_fit(agent, bad, reason):
    def turn(request):
        if request.messages[-1].text == "Too much":
            raise ContextOverflow("Too long.")
        return "Noted" if request.tools else bad

    await tell(await agent(model=ScriptedModel(otherwise="Noted")), 10)
    process = await agent(model=(model := ScriptedModel(otherwise=turn, window=8192)))
    runs = [await process.ask("Hi", conversation="c") for _ in range(2)]
    assert [(run.status, run.model_calls) for run in runs] == [("done", 4), ("done", 1)]
    assert len(facts_in(model.requests[-1])) == 10
    assert reason in (await process.ask("Too much", conversation="c")).error


async def test_a_summary_of_the_length_asked_for_fits_in_any_script(agent):
    def turn(request):
        limit = re.search(r"Use ([\d,]+) characters", request.messages[-1].text)
        return "語" * int(limit[1].replace(",", "")) if limit else "Noted"

    model = ScriptedModel(otherwise=turn, window=4096)
    assert {run.status for run in await tell(await agent(model=model), 8)} == {"done"}
    assert "語" in model.requests[-1].messages[0].text


async def test_a_long_conversation_moves_to_a_small_model_whole_and_keeps_its_progress(agent):
    await tell(await agent(model=ScriptedModel(otherwise="Noted", window=10**6)), 20, words=2000)
    small = summarizer()
    process = await agent(model=small, budget={"max_llm_turns_per_run": 14})
    runs = [await process.ask("Hi", conversation="c") for _ in range(2)]
    assert ([run.status for run in runs], len(facts_in(small.requests[-1]))) == (["stopped", "done"], 20)
