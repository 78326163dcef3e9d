"""A reflection: a short run in which the agent reads a record of its work and edits its own entries."""

import secrets
from collections.abc import Sequence

from selfmod.core.errors import ConfigError
from selfmod.core.model_phrases import REFLECT
from selfmod.core.runs import RunRecord, exchange
from selfmod.features.base import Toolbox
from selfmod.runtime.reflection.findings import Finding, ended_tasks

MAX_RUNS = 20
MAX_RECORD_CHARS = 6000


def reflection(toolbox: Toolbox, user: str, focus: str = "", findings: Sequence[Finding] = ()) -> RunRecord:
    """On `findings`, or else on the user's latest tasks. It is as untrusted as the conversations that it reads."""
    if not (toolbox.services.config.is_open and toolbox.services.config.open_mode.allow_self_prompts):
        raise ConfigError("A reflection needs execution_mode: open, and allow_self_prompts.")
    runs = [run for finding in findings for run in finding.runs] if findings else _latest(toolbox, user)
    sections = {
        "Focus": [focus] if focus else [],
        "Findings": [f"- {finding.text}" for finding in findings],
        "Recent tasks": [] if findings else list(map(exchange, runs)),
    }
    record = "\n\n".join(f"{title}:\n" + "\n".join(lines) for title, lines in sections.items() if lines)
    run_id = secrets.token_hex(8)
    return RunRecord(
        run_id,
        user,
        f"reflection:{run_id}",
        f"{REFLECT}\n\n{record or 'There are no tasks yet.'}",
        toolbox.services.clock.now(),
        kind="reflection",
        sources=tuple(dict.fromkeys(source for run in runs for source in run.sources)),
        findings=tuple(finding.key for finding in findings),
    )


def _latest(toolbox: Toolbox, user: str) -> list[RunRecord]:
    """As many as even a small model can read."""
    kept, size = list[RunRecord](), 0
    for run in reversed(ended_tasks(toolbox, user, MAX_RUNS)):
        size += len(exchange(run))
        if size > MAX_RECORD_CHARS:
            break
        kept.insert(0, run)
    return kept
