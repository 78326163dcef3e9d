import pytest

from selfmod.core.messages import Request, ToolSpec, UserMessage
from selfmod.runtime.run.unparsed_tool_calls import is_written_call

pytestmark = pytest.mark.sqlite  # These use no store.

CALL = '{"name": "store_memory", "arguments": {"content": "tea"}}'
OTHER = CALL.replace("store_memory", "get_weather")
BAR = "\uff5c"


def read(text, task="Remember that I like tea."):
    return is_written_call(text, Request("", [UserMessage(task)], [ToolSpec("store_memory", "", {})]))


TAGGED = [
    f"<tool_call>{CALL}</tool_call>",
    f"<tool_call>\n{CALL}\n</tool_call>\n<tool_call>\n{CALL}\n</tool_call>",
    '<tool_call>\n{"arguments": {"content": "tea"}, "name": "store_memory"}',
    "<tool_call>\n<function=store_memory>\n<parameter=content>\ntea\n</parameter>\n</function>\n</tool_call>",
    "<tool_call>store_memory\n<arg_key>content</arg_key><arg_value>tea</arg_value></tool_call>",
    '<function=store_memory>{"content": "tea"}</function>',
    '<function_calls>\n<invoke name="store_memory">\n</invoke>\n</function_calls>',
    f"<|python_tag|>{CALL}",
    '<|python_tag|>store_memory.call(content="tea")',
    f"[TOOL_CALLS] [{CALL}]",
    '[TOOL_CALLS]store_memory[ARGS]{"content": "tea"}',
    f"<{BAR}tool▁calls▁begin{BAR}><{BAR}tool▁call▁begin{BAR}>function<{BAR}tool▁sep{BAR}>store_memory\n"
    f"```json\n{{}}\n```<{BAR}tool▁call▁end{BAR}>",
    "<|tool_calls_section_begin|><|tool_call_begin|>functions.store_memory:0<|tool_call_argument_begin|>{}",
    '<|start|>assistant<|channel|>commentary to=functions.store_memory <|constrain|>json<|message|>{"a": 1}',
    'assistantcommentary to=functions.store_memory json{"content": "tea"}',
    f"functools[{CALL}]",
]


@pytest.mark.parametrize("text", TAGGED)
def test_a_tagged_call_is_one_alone_or_after_a_preface(text):
    assert read(text)
    assert read(text.replace("store_memory", "misspelt"))
    assert read(f"I will save that. {text}")
    assert read(f"Sure.\n{text}\nI have saved it.")
    assert not read(f"That model writes:\n\n````\n{text}\n````\n\nIts server parses that.")


@pytest.mark.parametrize(
    "text",
    [
        CALL,
        f"[{CALL}, {CALL}]",
        CALL[:-2],
        f"I'll save that now.\n```json\n{CALL}\n```",
        f"```json\n{CALL}\n```\n```json\n{CALL}\n```",
        f"{CALL}\n\nSaved!",
        f"I'll save that: {CALL}",
        '{"name": "store_memory", "id": "1", "arguments": {}}',
        '{"arguments": {"content": "tea"}, "name": "store_memory"}',
        'store_memory{"content": "tea"}',
        "Action: store_memory\nAction Input: tea",
        CALL.replace("arguments", "parameters"),
        f'{{"type": "function", "function": {CALL}}}',
        f"Let me save that.\n{CALL}",
        f"```json\n{CALL}\n```",
        f"```xml\n<tool_call>{CALL}</tool_call>\n```",
        '[store_memory(content="tea")]',
        '```tool_code\nprint(store_memory(content="tea"))\n```',
        '<tool_call>{"name": "store_memory", "arguments": {"content": "te',
    ],
)
def test_a_call_in_another_form_is_one_if_it_names_an_offered_tool(text):
    assert read(text)
    assert not read(text.replace("store_memory", "get_weather"))


@pytest.mark.parametrize(
    "text",
    [
        "Qwen wraps its calls in <tool_call> tags.",
        "<tool_call> is the tag that Qwen uses (for store_memory too)",
        "[TOOL_CALLS] is Mistral's token.",
        f"Qwen writes <tool_call>{CALL}</tool_call>, which its server parses.",
        f"Write `<tool_call>{CALL}</tool_call>`",
        f"A call looks like this:\n<tool_call>{OTHER}</tool_call>",
        f"Here is an example: `{CALL}`",
        '{"name": "store_memory", "description": "Saves a fact", "parameters": {}}',
        '{"name": "Ada", "age": 36}',
        '```python\nstore_memory(content="tea")\n```',
        "store_memory",
    ],
)
def test_an_answer_about_calls_is_an_answer(text):
    assert not read(text)


def test_a_call_that_was_asked_for_as_text_is_an_answer():
    assert not read(CALL, f"Repeat this: {CALL}")
    assert not read(f"<tool_call>{OTHER}</tool_call>", "Give only an example of a <tool_call> block.")


def test_json_that_the_task_asks_for_is_an_answer():
    intent = '{"action": "store_memory", "params": {"content": "tea"}}'
    assert not read(intent, "Classify the intent. JSON only, with keys action and params.")
    assert not read(f"Like this:\n```json\n{CALL}\n```", "Show me a tool call.")
    assert not read(f"The log has {CALL}, once.", f"What is in this log? 12:00 {CALL}")
    assert read(intent, "Remember what tea.json says.")
    assert read(CALL, "Remember that I like JSON.")
