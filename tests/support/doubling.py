"""Tasks of one kind, and scripted models that work on them."""

import json
import re

from selfmod.core.model_phrases import IMPROVE
from selfmod.evolve import Task
from selfmod.testing import Reply, ScriptedModel, ToolResult, Usage, call
from tests.support.agents import offered

DOUBLE = 'def double(n: int) -> int:\n    """Double a number."""\n    return 2 * n\n'


def doubling(count=18):
    return [Task(f"Double {n}.", str(2 * n)) for n in range(70_001, 70_001 + count)]


def as_jsonl(path, tasks):
    path.write_text("".join(json.dumps({"task": t.task, "answer": t.answer}) + "\n" for t in tasks))
    return path


def uses_double(request):
    """It is right just when the tool is."""
    last = request.messages[-1]
    if isinstance(last, ToolResult) or "double" not in offered(request):
        return Reply(last.text if isinstance(last, ToolResult) else "No idea.", usage=Usage(10, 2, 0.001))
    return Reply(calls=(call("double", n=int(re.search(r"\d+", last.text)[0])),), usage=Usage(1, 1))


def user(turn=uses_double):
    return ScriptedModel(otherwise=turn)


def examples_in(request):
    brief = request.messages[0].text
    assert brief.startswith(IMPROVE)
    return [json.loads(line) for line in brief.splitlines() if line.startswith("{")]


def maker(*changes):
    """Makes one change for each candidate. A change is a call, or a function from the request to one."""
    model = ScriptedModel(
        *(turn for change in changes for turn in (change, "Done.")), otherwise="No more ideas."
    )
    model.name = "maker"
    return model
