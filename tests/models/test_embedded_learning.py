"""What the steering keeps for later, with scripted completions and the real meta-tools."""

import pytest

from selfmod import AgentProcess, ProcessConfig
from selfmod.core.events import ignore
from selfmod.core.messages import Reply, Request, ToolCall, ToolResult, ToolSpec, UserMessage
from selfmod.core.model_phrases import OWN_ENTRIES, REFLECT, REFUSED
from selfmod.models.embedded import learning, prompts
from selfmod.models.embedded.asker import Asker
from selfmod.models.embedded.engine import Completion
from selfmod.models.embedded.steering import Steering
from selfmod.testing import ScriptedModel

TOOLS = [ToolSpec(name, "", {}) for name in ("self_prompt", "store_memory", "spark")]


class Completions:
    def __init__(self, *texts):
        self.texts = list(texts)

    async def complete(self, prompt, emit, on_piece=None):
        self.last = prompt
        return Completion(self.texts.pop(0))

    async def move(self, request):
        return await Steering(Asker(self, ignore), request).next_move()

    def agent(self, home):
        async def reply(request):
            move = await self.move(request)
            return Reply(move) if isinstance(move, str) else Reply(calls=(move,))

        self.model = ScriptedModel(otherwise=reply)
        return AgentProcess("learner", ProcessConfig(model=self.model, execution_mode="open"), home=home)

    @property
    def entries(self):
        return learning.own_entries(self.model.requests[-1].system)


async def test_a_preference_is_added_and_then_replaced(tmp_path):
    script = Completions(prompts.TALK, "name", prompts.TALK, "Name")
    async with script.agent(tmp_path) as agent:
        for message in ("Call me Sam.", "Call me Max."):
            assert (await agent.ask(message)).answer == prompts.SAVED
    assert script.entries == {"name": prompts.ENTRY.format(message="Call me Max.")}


async def test_a_fact_is_stored_and_answers_a_question(tmp_path):
    script = Completions(prompts.ACT, prompts.FACT, prompts.COMPUTE, "It is 4417.")
    async with script.agent(tmp_path) as agent:
        assert (await agent.ask("Remember that my locker number is 4417.")).answer == prompts.REMEMBERED
        assert (await agent.ask("What is my locker number?")).answer == "It is 4417."
    assert "my locker number is 4417" in script.last.turns[-1][1]
    assert not script.entries


async def test_a_reflection_saves_the_newest_wish_once(tmp_path):
    script = Completions(*[prompts.TALK, prompts.CHAT, "Oh."] * 2)
    async with script.agent(tmp_path) as agent:
        await agent.ask("Tea suits me.")
        await agent.ask("Coffee is better.")
        script.texts = [prompts.PREFERENCE, "drink"] * 2
        assert "drink is added" in (await agent.reflect()).answer
        script.texts = [prompts.PREFERENCE, "drink"]
        assert (await agent.reflect()).answer == prompts.NOTHING_TO_CHANGE
    assert script.entries == {"drink": prompts.ENTRY.format(message="Coffee is better.")}


async def test_the_model_decides_on_a_doubted_entry():
    record = f'{REFLECT}\n\nFindings:\n- The entry "maps" ("No maps.") may be stale: it is 99 days old.'
    request = Request(f"{OWN_ENTRIES}\n\n## maps\n> No maps.", [UserMessage(record)], TOOLS)
    assert (
        await Completions(prompts.REMOVE).move(request)
    ).arguments == '{"action": "remove", "label": "maps"}'
    assert await Completions(prompts.KEEP).move(request) == prompts.NOTHING_TO_CHANGE


async def test_a_quoted_correction_is_saved():
    record = f'{REFLECT}\n\nFindings:\n- The user corrected you 2 times: "No."; "No, I prefer metres."'
    call = await Completions("units").move(Request("", [UserMessage(record)], TOOLS))
    assert "I prefer metres" in call.arguments


async def test_a_refusal_is_reported():
    call = ToolCall("1", "self_prompt", '{"content": "Sam"}')
    refusal = ToolResult("1", "self_prompt", f"{REFUSED}no room.", False)
    request = Request("", [UserMessage("Call me Sam."), Reply(calls=(call,)), refusal], TOOLS)
    assert await Completions().move(request) == prompts.NOT_SAVED.format(problem="no room.")


@pytest.mark.parametrize(
    "task", ['Reverse "I always prefer tea".', "I like 12, but is it prime?", "Halve ten."]
)
async def test_a_computing_task_goes_straight_to_the_writer(task):
    script = Completions(prompts.COMPUTE)
    with pytest.raises(IndexError):
        await script.move(Request("", [UserMessage(task)], TOOLS))
    assert script.last.turns[0] == ("system", prompts.WRITE_SYSTEM)


@pytest.mark.parametrize(
    ("task", "name", "expected"),
    [
        ("What does a spark plug do?", "spark", False),
        ("Start a spark to count sheep.", "spark", True),
        ("Forget it, my memory is bad.", "forget_memory", False),
        ("Forget memory 3.", "forget_memory", True),
    ],
)
def test_a_tool_that_acts_on_the_agent_must_be_named(task, name, expected):
    assert learning.is_within_reach(task, ToolSpec(name, "", {})) is expected
