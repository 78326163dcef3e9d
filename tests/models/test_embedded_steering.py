"""The steering's decisions, with scripted completions in place of a model's."""

import json

from selfmod.core.events import Text, ignore
from selfmod.core.messages import Reply, Request, ToolCall, ToolResult, ToolSpec, Usage, UserMessage
from selfmod.core.model_phrases import CALL_FAILED, REFUSED, RETURNED
from selfmod.models.embedded import prompts
from selfmod.models.embedded.asker import Asker
from selfmod.models.embedded.engine import Completion, GrammarError
from selfmod.models.embedded.steering import MAX_ATTEMPTS, Steering
from selfmod.runtime.run.incomplete_replies import whole_reply

TASK = UserMessage("What is the root of 2.25?")
META = [ToolSpec("create_tool", "", {}), ToolSpec("update_tool", "", {})]
ROOT = ToolSpec(
    "root",
    "Return a root. Asked as: What is the root of <x>?",
    {"type": "object", "properties": {"x": {"type": "number"}}, "required": ["x"]},
)
HEADER = 'def root(x: int) -> float:\n    """Return a root'
WRITING = [HEADER, "return math.sqrt(x)\n", "root(2.25))"]


class Script:
    def __init__(self, steps):
        self.steps = list(steps)

    async def complete(self, prompt, emit, on_piece=None):
        step = self.steps.pop(0)
        if isinstance(step, Exception):
            raise step
        completion = step if isinstance(step, Completion) else Completion(step, usage=Usage(10, 1))
        if on_piece:
            on_piece(completion.text)
        return completion


async def move(messages, tools, *steps):
    script, events = Script(steps), []
    asker = Asker(script, events.append)
    result = await Steering(asker, Request("", messages, tools)).next_move()
    assert not script.steps
    assert asker.usage.input_tokens == 10 * sum(isinstance(step, str) for step in steps)
    if isinstance(result, str):
        assert "".join(event.text for event in events if isinstance(event, Text)) == result
        return result
    return result.name, json.loads(result.arguments)


def created(text, ok):
    call = ToolCall("1", "create_tool", '{"tool_name": "root"}')
    return [Reply(calls=(call,)), ToolResult("1", "create_tool", text, ok)]


async def test_a_tool_is_written_mended_and_called():
    name, arguments = await move([TASK], META, prompts.COMPUTE, *WRITING)
    assert (name, arguments["call_with"]) == ("create_tool", {"x": 2.25})
    assert arguments["python_code"] == (
        f'import math\n\n\ndef root(x: float) -> float:\n    """{ROOT.description}"""\n    return math.sqrt(x)\n'
    )


async def test_code_cut_by_the_token_limit_is_written_again():
    cut = Completion("return x", whole=False)
    _, arguments = await move([TASK], META, prompts.COMPUTE, HEADER, cut, "use math", *WRITING)
    assert "sqrt" in arguments["python_code"]


async def test_an_existing_tool_is_reused_even_in_strict_mode():
    assert await move([TASK], [ROOT], "root(2.25))") == ("root", {"x": 2.25})


async def test_a_follow_up_with_a_new_value_repeats_the_task():
    messages = [TASK, Reply("1.5"), UserMessage("And of 9?"), Reply("3"), UserMessage("What about 16?")]
    assert await move(messages, [*META, ROOT], "root(16))") == ("root", {"x": 16})


async def test_the_result_is_copied_exactly():
    messages = [TASK, *created(f"root is ready{RETURNED}1.5", ok=True)]
    assert await move(messages, [*META, ROOT], "It is RESULT.") == "It is 1.5."
    assert await move(messages, [*META, ROOT], "It is 1.4.") == "1.5"


async def test_a_failed_call_updates_the_new_tool():
    messages = [TASK, *created(f"root is ready{CALL_FAILED}Traceback\nTypeError: no", ok=False)]
    name, arguments = await move(messages, [*META, ROOT], "use math", *WRITING)
    assert (name, arguments["tool_name"], arguments["reason"]) == ("update_tool", "root", "TypeError: no")


async def test_it_gives_up_honestly():
    messages = [TASK, *created(f"{REFUSED}too many tools.", ok=False) * MAX_ATTEMPTS]
    assert await move(messages, META) == prompts.GAVE_UP.format(problem="too many tools.")


async def test_a_schema_beyond_the_grammar_engine_gets_free_json():
    save = ToolSpec("save", "Save a note.", {"type": "object", "properties": {"text": {"not": {}}}})
    steps = [prompts.ACT, GrammarError(), '{"text": "tea"}']
    assert await move([UserMessage("Note: tea")], [save], *steps) == ("save", {"text": "tea"})


async def test_a_cut_reply_says_so_and_is_continued_from_its_last_word():
    class Engine:
        async def complete(self, prompt, emit, on_piece=None):
            return {"": Completion("It is a lo", whole=False), "It is a": Completion("long way.")}[
                prompt.opening
            ]

    async def ask(request, emit):
        asker = Asker(Engine(), emit)
        return Reply(await Steering(asker, request).next_move(), ending=asker.ending)

    assert (await whole_reply(ask, "m", Request("", [TASK]), ignore)).text == "It is a long way."
