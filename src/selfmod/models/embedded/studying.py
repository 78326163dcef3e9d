"""The embedded model as the maker in `improve`. It samples short functions, and the gate tries each on the examples."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from selfmod.core.messages import Json, ToolSpec
from selfmod.core.model_phrases import ANSWERS, ATTEMPT
from selfmod.core.search_terms import key_words
from selfmod.models.embedded import prompts, source, task_templates
from selfmod.models.embedded.asker import Asker
from selfmod.models.embedded.engine import Prompt, Turn
from selfmod.models.embedded.history import CREATE, UPDATE, Attempt
from selfmod.models.embedded.learning import SELF_PROMPT, arguments_of
from selfmod.models.embedded.solving import Example, Solver
from selfmod.models.embedded.writer import AFTER_CODE

MAX_TRIES = 5
MAX_TRIED_CHARS = 6500  # More would fill the context, and set off a summary.
ENTRY_ATTEMPT = 3
SHOWN = 4
_STYLES = ("line", "plain", "described", "lists", "planned")
_BODY_TOKENS = 220


@dataclass(frozen=True)
class Brief:
    attempt: int
    failures: list[str]
    answers: dict[str, str]


def read_brief(text: str) -> Brief:
    """An example that was cut short, or whose answer is a pattern or a description, is of no use in a test."""
    rows = []
    for line in text.split("\n"):
        match _parsed(line):
            case {"task": str(), "expected": str()} as row if (
                "characters left out]" not in row["task"] + row["expected"]
            ):
                rows += [row] if row.get("match", "contains") == "contains" else []
    attempt = re.search(rf"{ATTEMPT}(\d{{1,6}})", text)
    failures = [row["task"] for row in rows if "got" in row]
    return Brief(int(attempt[1]) if attempt else 1, failures, {row["task"]: row["expected"] for row in rows})


def _parsed(line: str) -> Json:
    try:
        return json.loads(line)
    except (ValueError, RecursionError):
        return None


async def next_try(
    asker: Asker, text: str, offered: Mapping[str, ToolSpec], attempts: Sequence[Attempt]
) -> tuple[str, dict[str, Json]] | None:
    """A meta-tool and its arguments, or None once a change has passed or the tries are used up."""
    brief = read_brief(text)
    spent = sum(len(each.call.arguments) + len(each.result.text) for each in attempts)
    if not brief.failures or any(each.result.ok for each in attempts) or spent > MAX_TRIED_CHARS:
        return None
    kin = task_templates.kin_of(
        brief.failures[(brief.attempt - 1) % len(brief.failures)], list(brief.answers)
    )
    template = task_templates.template_of(kin) if CREATE in offered else None
    if brief.attempt == (ENTRY_ATTEMPT if template else 1) and SELF_PROMPT in offered and not attempts:
        return SELF_PROMPT, _entry(brief)
    if template is None:
        return None
    ordered = sorted(kin, key=lambda task: (task not in brief.failures, len(task)))
    examples = [
        Example(task_templates.values_in(template, task) or {}, brief.answers[task]) for task in ordered
    ]
    old = next((name for name, tool in offered.items() if task_templates.template_in(tool) == template), None)
    name = old or _name(template, offered)
    tried = {arguments_of(each).get("python_code") for each in attempts}
    for turn in range(len(attempts), MAX_TRIES):
        style = _STYLES[turn % len(_STYLES)]
        solver = Solver(examples, as_lists=style == "lists")
        code = await _sample(asker, template, solver, style, 0.7 if brief.attempt > 1 else 0)
        if code and (module := solver.module(name, ANSWERS + template, code)) not in tried:
            arguments = {"tool_name": name, "python_code": module}
            return (
                (UPDATE, arguments | {"reason": f"Mend {name} for tasks that it failed"})
                if old
                else (CREATE, arguments)
            )
    return None


def _name(template: str, taken: Mapping[str, ToolSpec]) -> str:
    words = [word for word in key_words(re.sub(r"<\w+>", " ", template)) if word.isascii() and word.isalpha()]
    stem = "_".join(["answer", *words[:4]])[:56]
    return next(name for n in range(1, len(taken) + 2) if (name := stem + f"_{n}" * (n > 1)) not in taken)


def _entry(brief: Brief) -> dict[str, Json]:
    """Worked examples teach the form of an answer, which helps where no function could."""
    shown = "\n\n".join(f"{task}\n{brief.answers[task]}" for task in sorted(brief.answers, key=len)[:3])
    return {
        "action": "add",
        "label": prompts.FORM_LABEL,
        "content": prompts.FORM_ENTRY.format(examples=shown),
    }


async def _sample(asker: Asker, template: str, solver: Solver, style: str, temperature: float) -> str | None:
    """Left alone, the model writes long and wrong code. Each style leads it to short code in another way."""
    system: Turn = ("system", prompts.WRITE_SYSTEM)
    calls, head, plan = "\n".join(solver.shown()[:SHOWN]), f"def solve({solver.parameters}):", ""
    form = prompts.STUDY_LINE if style == "line" else prompts.STUDY_PLAIN
    request, summary = form.format(template=template, names=", ".join(solver.names), calls=calls), template

    async def sentence(question: str, opening: str) -> str:
        prompt = Prompt([system, ("user", question)], opening, None, [".", "\n"], 40, temperature)
        return f"{opening} {(await asker.ask(prompt)).text.rstrip(': ')}."

    if style == "described":
        summary = await sentence(
            prompts.STUDY_DESCRIBE.format(template=template, calls=calls), prompts.DESCRIBE_OPENING
        )
        request = prompts.STUDY_DESCRIBED.format(summary=summary, calls="\n".join(solver.shown()[:2]))
    elif style == "planned":
        plan = await sentence(request, prompts.PLAN_OPENING) + "\n\n"
    start = "\n    return" if style == "line" else f'\n    """{summary}"""\n   '
    stop = [*AFTER_CODE, "\nassert"]
    opening = plan + prompts.CODE_OPENING + head + start
    body = await asker.ask(
        Prompt([system, ("user", request)], opening, None, stop, _BODY_TOKENS, temperature)
    )
    try:
        code = source.with_imports(
            source.without_demo(f"{head}\n    {'return ' * (style == 'line')}{body.text}")
        )
        return code if body.whole and not source.flaw(code, "solve") else None
    except (SyntaxError, ValueError):
        return None
