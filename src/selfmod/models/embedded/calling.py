"""Choosing among the offered tools, and filling in a tool's arguments."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace

from selfmod.core.messages import Json, ToolSpec
from selfmod.models.embedded import matching, prompts, source, values
from selfmod.models.embedded.asker import Asker
from selfmod.models.embedded.engine import GrammarError, Prompt, Turn
from selfmod.models.embedded.history import Attempt
from selfmod.models.embedded.writer import Unwritable, Writer

_SHOWN_TOOLS = 8
_SHOWN_TASK = 400


def _first_sentence(text: str) -> str:
    return re.split(r"(?<=\.)\s", " ".join(text.split()), maxsplit=1)[0][:120]


def _gist(task: str) -> str:
    """What to do with a long text is said before it or after it."""
    half = _SHOWN_TASK // 2
    return task if len(task) <= _SHOWN_TASK else f"{task[:half]} ... {task[-half:]}"


async def classify(asker: Asker, task: str) -> str:
    """`TALK`, `COMPUTE` or `ACT`. The prompt names no tools, so it stays cached and none can distract."""
    turns: list[Turn] = [*prompts.ROUTE, ("user", prompts.ROUTE_MESSAGE.format(task=_gist(task)))]
    grammar = values.choice_grammar([prompts.TALK, prompts.COMPUTE, prompts.ACT])
    return (await asker.ask(Prompt(turns, prompts.ROUTE_OPENING, grammar))).text


async def pick(asker: Asker, task: str, tools: Sequence[ToolSpec]) -> ToolSpec | None:
    shown = {tool.name: tool for tool in matching.most_relevant(task, tools, _SHOWN_TOOLS)}
    if not shown:
        return None
    menu = "\n".join(f"{name}: {_first_sentence(matching.summary(tool))}" for name, tool in shown.items())
    turns: list[Turn] = [*prompts.PICK, ("user", prompts.PICK_REQUEST.format(menu=menu, task=_gist(task)))]
    grammar = values.choice_grammar([*shown, prompts.NO_TOOL])
    return shown.get((await asker.ask(Prompt(turns, prompts.PICK_OPENING, grammar))).text)


async def fill(asker: Asker, task: str, tool: ToolSpec, failed: Attempt | None = None) -> dict[str, Json]:
    """Arguments for `tool`. Raises `Unwritable`."""
    properties: dict[str, Json] = tool.parameters.get("properties", {})
    if not properties and not tool.parameters.get("additionalProperties"):
        return {}
    annotations = {name: kind for name, schema in properties.items() if (kind := source.annotation(schema))}
    if matching.is_own(tool) and len(annotations) == len(properties):
        # The same prompt as when the tool was written gives arguments in the same form.
        sketch = source.Sketch(tool.name, annotations, matching.summary(tool))
        writer = Writer(asker, task, failed.problem if failed else "")
        return await writer.arguments(sketch, f"{sketch.header}\n    ...\n")
    request = prompts.FILL_REQUEST.format(
        task=task,
        name=tool.name,
        description=tool.description[:400],
        parameters="\n".join(_describe(name, schema) for name, schema in properties.items()),
    )
    if failed:
        request += prompts.FILL_AGAIN.format(arguments=failed.call.arguments, problem=failed.problem)
    prompt = Prompt([*prompts.FILL_EXAMPLES, ("user", request)], max_tokens=200 + len(task) // 2)
    try:
        filled = await asker.ask(replace(prompt, grammar=values.json_grammar(tool.parameters)))
    except GrammarError:
        filled = await asker.ask(replace(prompt, grammar=values.json_grammar({"type": "object"})))
    try:
        arguments: dict[str, Json] = json.loads(filled.text)
    except ValueError as error:
        raise Unwritable(f"The arguments for {tool.name} were too long.") from error
    return arguments


def _describe(name: str, schema: Json) -> str:
    details = schema if isinstance(schema, dict) else {}
    kind = " or ".join(map(str, details.get("enum", []))) or details.get("type", "any")
    return f"- {name} ({kind}) {_first_sentence(details.get('description', ''))}".rstrip()
