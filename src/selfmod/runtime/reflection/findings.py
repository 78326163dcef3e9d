"""Looks through the journal for reasons to reflect. It only finds evidence: the model decides what to do."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta
from itertools import combinations

from selfmod.core.digest import digest
from selfmod.core.messages import ToolResult
from selfmod.core.runs import RunRecord
from selfmod.core.search_terms import key_words
from selfmod.core.text import one_line
from selfmod.features.base import Toolbox
from selfmod.features.prompts import PromptsFeature
from selfmod.features.prompts.paths import PromptEntry
from selfmod.features.tools import ToolsFeature
from selfmod.features.tools.paths import tool_path
from selfmod.store.runs import UNFINISHED

RECENT_RUNS = 50
MAX_FINDINGS = 8
CORRECTIONS = 2
FAILURES = 3
PASSING = timedelta(hours=1)

_CORRECTION = re.compile(
    r"^\W*(no|nope|wrong|incorrect|actually|stop|don'?t|do not|please (don'?t|do not|stop))\b"
    r"|\b(i (already |just )?(said|told you|asked for|meant)|(that|this)('s| is) (not|wrong|incorrect)"
    r"|too (long|short|formal|casual|verbose|wordy)|not what i)\b",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Finding:
    """`key` is the same whenever the same thing is found, so that it is raised once."""

    key: str
    text: str
    runs: tuple[RunRecord, ...] = ()


def findings(toolbox: Toolbox, user: str) -> list[Finding]:
    runs = toolbox.services.records.runs
    reflections = runs.latest(user, "reflection", 200)
    settled = [run for run in reflections if run.status != "failed"]
    raised = {key for run in settled for key in run.findings}
    recent = ended_tasks(toolbox, user, RECENT_RUNS)
    results = {run.id: _results(toolbox, run.id) for run in recent}
    entries = toolbox[PromptsFeature].entries.of(toolbox[PromptsFeature].entries.author_for(user))
    every = [
        *_corrections(recent, raised),
        *_failures(recent, results, raised),
        *(found for entry in entries for found in _stale(toolbox, entry, recent, results)),
        *_contradictions(entries),
    ]
    return [finding for finding in every if finding.key not in raised][:MAX_FINDINGS]


def ended_tasks(toolbox: Toolbox, user: str, limit: int) -> list[RunRecord]:
    """Only a run that has ended has a full record of the untrusted texts that it read."""
    return [
        run
        for run in toolbox.services.records.runs.latest(user, "task", limit)
        if run.status not in UNFINISHED and not run.refused
    ]


def _results(toolbox: Toolbox, run_id: str) -> list[ToolResult]:
    bodies = (entry.body for entry in toolbox.services.records.journal.of_run(run_id, "result"))
    return [body for body in bodies if isinstance(body, ToolResult) and body.name not in toolbox.all_meta]


def _since_raised(kind: str, runs: list[RunRecord], raised: set[str]) -> list[RunRecord]:
    """A finding's key names the last run in it. Only the runs after that are new evidence."""
    last = max((index for index, run in enumerate(runs) if f"{kind} {run.id}" in raised), default=-1)
    return runs[last + 1 :]


def _corrections(recent: list[RunRecord], raised: set[str]) -> Iterator[Finding]:
    seen: set[str] = set()
    corrections = []
    for run in recent:
        if run.conversation in seen and _CORRECTION.search(run.task[:500].replace("\u2019", "'")):
            corrections.append(run)
        seen.add(run.conversation)
    if len(fresh := _since_raised("corrections", corrections, raised)) >= CORRECTIONS:
        quotes = "; ".join(f'"{one_line(run.task)}"' for run in fresh[-5:])
        yield Finding(
            f"corrections {fresh[-1].id}",
            f"The user corrected you {len(fresh)} times: {quotes}",
            tuple(fresh),
        )


def _failures(
    recent: list[RunRecord], results: dict[str, list[ToolResult]], raised: set[str]
) -> Iterator[Finding]:
    failed: dict[str, list[RunRecord]] = defaultdict(list)
    last_error = {}
    for run in recent:
        for result in results[run.id]:
            if not result.ok:
                failed[result.name].append(run)
                last_error[result.name] = result.text.strip().rpartition("\n")[2]
    for tool, runs in failed.items():
        if len(fresh := _since_raised(f"failures {digest(tool)[:8]}", runs, raised)) >= FAILURES:
            text = f"Calls to {one_line(tool)} failed {len(fresh)} times, last with: {one_line(last_error[tool])}"
            yield Finding(f"failures {digest(tool)[:8]} {fresh[-1].id}", text, tuple(fresh))


def _stale(
    toolbox: Toolbox, entry: PromptEntry, recent: list[RunRecord], results: dict[str, list[ToolResult]]
) -> Iterator[Finding]:
    assert entry.modified is not None
    key, said = f"stale {entry.generation} {digest(entry.label)[:8]}", _shown(entry)
    age = toolbox.services.clock.now() - entry.modified
    cause = {result.name for result in _results(toolbox, entry.run) if not result.ok} if entry.run else set()
    later = [run for run in recent if run.id != entry.run and run.created_at >= entry.modified]
    named = set(re.findall(r"[A-Za-z]\w{2,63}", f"{entry.label} {entry.content}"))
    for tool in sorted(cause & toolbox[ToolsFeature].tools.catalog(entry.user).sources.keys()):
        successes = sum(result.ok and result.name == tool for run in later for result in results[run.id])
        if successes or age >= PASSING:
            since = (
                f"It has worked {successes} times since."
                if successes
                else "It has not worked or been tried since."
            )
            text = (
                f"{said} may be stale: you wrote it right after {tool} failed, perhaps in an outage. {since}"
            )
            yield Finding(f"{key} failure {bool(successes)}", text)
    missing = named - toolbox[ToolsFeature].tools.catalog(entry.user).sources.keys()
    paths = {tool_path(name, user): name for name in missing for user in (None, entry.user)}
    if gone := toolbox.services.records.history.ever_had(paths):
        yield Finding(
            f"gone {digest(entry.label, min(gone))[:12]}",
            f"{said} may be stale: it names {paths[min(gone)]}, a tool that you no longer have.",
        )
    if age.days >= toolbox.services.config.reflection.stale_after_days:
        yield Finding(f"{key} old", f"{said} may be stale: it is {age.days} days old.")


def _contradictions(entries: list[PromptEntry]) -> Iterator[Finding]:
    """Entries on one subject share most of their words. Whether they disagree is for the model to say."""
    for (first, a), (second, b) in combinations([(e, set(key_words(e.content))) for e in entries], 2):
        if len(a & b) >= max(2, min(len(a), len(b)) / 2):
            key = f"conflict {digest(first.label, second.label, first.created and first.created.isoformat())[:12]}"
            yield Finding(
                key, f"{_shown(first)} may contradict or repeat a newer one. {_shown(second)} is that one."
            )


def _shown(entry: PromptEntry) -> str:
    return f'The entry "{entry.label}" ("{one_line(entry.content)}")'
