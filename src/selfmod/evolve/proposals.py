"""Has the maker study failures in a copy of the agent. What it changes there is a candidate."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from selfmod.core.errors import ModelError
from selfmod.core.events import ignore
from selfmod.core.messages import Json
from selfmod.core.model import Model
from selfmod.core.model_phrases import ATTEMPT, FOR_EMBEDDED, IMPROVE
from selfmod.core.text import clip, one_line
from selfmod.evolve.report import Candidate
from selfmod.evolve.scores import Outcome
from selfmod.evolve.tasks import Task
from selfmod.evolve.trials import Trials

MAX_EXAMPLES = 24
MAX_BRIEF_CHARS = 60_000
_CASE = re.compile(r"(?:call|doctest)-[0-9a-f]{8,10}")


@dataclass(frozen=True)
class Proposal:
    """With no `edits`, `reason` is what the maker said."""

    edits: dict[str, str | None]
    reason: str
    sources: Sequence[str] = ()
    supersedes: Sequence[str] = ()


async def propose(
    trials: Trials,
    maker: Model,
    files: Mapping[str, str],
    examples: Sequence[tuple[Task, Outcome | None]],
    earlier: Sequence[Candidate],
) -> Proposal:
    """`examples` are training tasks, failures first. Nothing else about the owner's tasks reaches the maker."""
    # A fifth of the context, at three characters a token.
    room = min(MAX_BRIEF_CHARS, await maker.context_window(ignore) * 3 // 5)
    hint = trials.model.name.startswith("local:") and maker.name != trials.model.name
    brief = _brief(f"{IMPROVE} {FOR_EMBEDDED}" if hint else IMPROVE, examples, earlier, room)
    pages = {url: text for task, _ in examples for url, text in task.replies.items()}
    async with trials.copy(files, maker) as copy:
        history = copy._toolbox.services.records.history
        start = history.tree()
        run = await trials.ask(copy, brief, pages)
        replies = copy._toolbox.services.records.journal.of_run(run.id, "reply")
        made, edits = history.made_in([run.id]), start.edits_to(history.tree())
    if not edits and run.status == "failed":
        raise ModelError(f"The maker, {maker.name}, failed: {run.error}")
    reasons = dict.fromkeys(each.reason for each in made if edits.keys() & each.paths)
    # Taken from its calls, since the live agent has cases that the copy lacks.
    calls = (call.arguments for each in replies for call in getattr(each.body, "calls", ()))
    superseded = sorted({case for text in calls for case in _CASE.findall(text.partition('"supersedes"')[2])})
    return Proposal(edits, clip("; ".join(reasons) or run.answer or run.error, 500), run.sources, superseded)


def _brief(
    order: str, examples: Sequence[tuple[Task, Outcome | None]], earlier: Sequence[Candidate], room: int
) -> str:
    lines = [order, "", f"{ATTEMPT}{len(earlier) + 1}."]
    lines += [
        f"Earlier: {one_line(each.reason)} Result: {one_line(each.verdict, room // 15)}"
        for each in earlier[-5:]
        if each.paths
    ]
    for task, outcome in examples[:MAX_EXAMPLES]:
        shown: dict[str, Json] = {
            "task": clip(task.task, room // 4),
            "expected": clip(task.answer, room // 8),
        }
        if task.kind not in ("exact", "numeric"):
            shown["match"] = task.kind
        if outcome and outcome.right:
            shown["right"] = True
        elif outcome:
            shown["got"] = clip(outcome.reply or outcome.error, room // 40)
        line = json.dumps(shown, ensure_ascii=False)
        if len(line) <= room - sum(map(len, lines)) or task is examples[0][0]:
            lines.append(line)
    return "\n".join(lines)
