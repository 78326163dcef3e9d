"""Runs cases against one version of a tool, away from the outside world, and says which it fails."""

import json
from collections.abc import Sequence
from itertools import groupby
from typing import TypeAlias

from selfmod.authority.host_calls import Replay
from selfmod.core.cases import CallCase, same_value
from selfmod.core.errors import Refusal
from selfmod.core.examples import Example
from selfmod.core.text import clip
from selfmod.features.tools.catalog import Bundle
from selfmod.features.tools.toolset import ToolSet
from selfmod.sandbox import Outcome, Worker

Case: TypeAlias = Example | CallCase
Failures: TypeAlias = dict[Case, str]
"""What each failing case gave. Cases after one that ended its worker are not tried."""


async def failures(tools: ToolSet, bundle: Bundle, cases: Sequence[Case]) -> Failures:
    found: Failures = {}
    if examples := [case for case in cases if isinstance(case, Example)]:
        async with tools.trial_worker(bundle, "") as worker:
            found |= await failed_examples(tools, worker, bundle, examples)
    calls = sorted((case for case in cases if isinstance(case, CallCase)), key=_user)
    # A worker sees one user's calls only, so that no error shown to one user can quote another's.
    for user, group in groupby(calls, _user):
        async with tools.trial_worker(bundle, user) as worker:
            for case in group:
                outcome, _ = await replay(tools, worker, bundle, case)
                if not _passes(case, outcome):
                    found[case] = outcome.error or outcome.value
                if outcome.fault in ("load", "timeout", "memory", "crash"):
                    return found
    return found


async def failed_examples(
    tools: ToolSet, worker: Worker, bundle: Bundle, examples: Sequence[Example]
) -> Failures:
    failed = await worker.examples(bundle.code, examples, Replay([], tools.functions_of(bundle)))
    return {examples[failure.index]: failure.got for failure in failed}


async def replay(tools: ToolSet, worker: Worker, bundle: Bundle, case: CallCase) -> tuple[Outcome, bool]:
    """The outcome, and whether the recording held all that the code asked for."""
    try:
        arguments = bundle.signature.check(case.arguments)
    except Refusal as refusal:
        return Outcome(fault="arguments", error=str(refusal)), True
    outside = Replay(case.tape, tools.functions_of(bundle))
    return await worker.call(bundle.code, arguments, outside), not outside.missed


def _passes(case: CallCase, outcome: Outcome) -> bool:
    if case.raises:
        return outcome.fault == "exception" and case.raises in outcome.raised
    if case.returns is None:
        return not outcome.fault
    try:
        return not outcome.fault and same_value(json.loads(case.returns), json.loads(outcome.value))
    except RecursionError:
        return False


def _user(case: CallCase) -> str:
    return case.user or ""


def doctest_report(path: str, total: int, failed: dict[Example, str]) -> str:
    lines = [f"{len(failed)} of {total} doctests failed in {path}. Mend the code, or a wrong example."]
    for example, got in list(failed.items())[:3]:
        lines += [
            f">>> {clip(example.source.strip(), 300)}",
            f"Expected: {clip(example.want.strip(), 300) or 'no output'}",
            f"Got: {clip(got.strip(), 1000) or 'no output'}",
        ]
    return "\n".join(lines) if failed else ""
