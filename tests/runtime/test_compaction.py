import pytest

from selfmod.testing import ScriptedModel, ToolResult, call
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


@pytest.mark.parametrize("summary", ["The gist", ""])
async def test_a_long_conversation_moves_to_a_small_model(agent, summary):
    large = await agent(model=ScriptedModel(otherwise="Noted", window=10**6))
    for number in range(120):
        await large.ask(f"Fact {number}. " + "word " * 1200, conversation="c")
    small = ScriptedModel(otherwise=lambda request: "Hello" if request.tools else summary, window=8192)
    run = await (await agent(model=small)).ask("Hi", conversation="c")
    assert run.answer == "Hello"
    assert run.model_calls < 10
    assert (summary or "Fact 0.") in small.requests[-1].messages[0].text
