"""Decides what to try for a change to tools, and tries it in fresh sandboxes."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain

from selfmod.authority.host_calls import OUT_OF_REACH, page
from selfmod.core.cases import CallCase
from selfmod.core.digest import digest
from selfmod.core.errors import Refusal
from selfmod.core.examples import Example
from selfmod.core.text import clip
from selfmod.core.tree import Patch
from selfmod.features.tools import regression
from selfmod.features.tools.catalog import Bundle, Catalog
from selfmod.features.tools.lint import lint
from selfmod.features.tools.paths import tool_path
from selfmod.features.tools.replay import Case, doctest_report, failed_examples, failures
from selfmod.features.tools.rules import BREAKS_ANOTHERS, impacts, moved_from
from selfmod.features.tools.toolset import ToolSet
from selfmod.gate.checks import Report
from selfmod.gate.files import Change

EARLIER_VERSIONS = 20


@dataclass(frozen=True)
class ToolTrial:
    """The checks of one tool. One that is not `changed` imports one that is, and if it is `hidden`, is another user's.

    `earlier` are the doctests that `live` may hold it to. So are those in `private`, which its author may not see.
    """

    tools: ToolSet
    patch: Patch
    candidate: Bundle
    changed: bool
    live: Bundle | None
    earlier: tuple[Example, ...]
    private: tuple[Example, ...] = ()
    faults: tuple[str, ...] = ()
    hidden: bool = False

    def read(self, report: Report) -> None:
        if self.changed:
            report.found(self.candidate.path, "names", "\n".join(self.faults))

    async def run(self, report: Report) -> None:
        if not self.hidden:
            await Examination(self.tools, report, self.patch.user, self.patch.supersedes).run(self)
            return
        unseen = Report(report.secrets, after_commit=report.after_commit)
        examination = Examination(self.tools, unseen, supersedes=self.patch.supersedes)
        try:
            await examination.run(self)
        except Refusal:
            ids = f" Only if its cases enshrine a bug, name them in supersedes: {json.dumps(examination.failing)}"
            raise Refusal(BREAKS_ANOTHERS + (ids if examination.failing else "")) from None
        report.superseded |= {key: f"{key}: a case of another user's tool" for key in unseen.superseded}


def plan(tools: ToolSet, change: Change) -> list[ToolTrial]:
    trials = []
    for impact in impacts(tools, change):
        before, after = impact.before, impact.after
        written = sorted(impact.written & after.own.keys())
        trials += [_trial_of_change(tools, change, after.bundle(name), before, after) for name in written]
        for name in after.dependants(impact.changed):
            # One that is switched off for want of a grant cannot be tried, and its packages may not be installed.
            if not tools.lacking(live := before.bundle(name)):
                trial = ToolTrial(
                    tools, change.patch, after.bundle(name), False, live, live.examples, hidden=impact.hidden
                )
                trials.append(trial)
    return trials


def _trial_of_change(
    tools: ToolSet, change: Change, candidate: Bundle, before: Catalog, after: Catalog
) -> ToolTrial:
    name, path, user = candidate.name, candidate.path, change.patch.user
    versions = tools.records.history.versions(path, EARLIER_VERSIONS)
    texts = [version.text for version in versions if version.text is not None]
    live = None
    if name in before.own:
        live = before.bundle(name)
    elif (
        texts
        and not moved_from(change, after.own[name])
        and versions[0].author != "owner"
        and versions[0].generation > tools.records.history.last_rollback()
    ):
        # Removing a tool and making it again is no way round its cases.
        live = before.with_tool(name, texts[0]).bundle(name)
    if live and tools.lacking(live).packages:
        live = None
    faults = lint(
        name,
        after.made[name],
        after.sources,
        candidate.needs,
        tools.toolbox.gate.granted(candidate.user).packages,
    )
    # Whoever may change a tool can read its live version. A past one is its writer's.
    readable = {before.own.get(name)} | {
        version.text
        for version in versions
        if version.kind == "change" and (version.author == "owner" or (user and version.user == user))
    }
    shown = [text for text in texts if text in readable]
    hidden = [text for text in texts if text not in readable]
    examples = regression.earlier_examples(candidate, live, shown + hidden) if live else []
    earlier, private = tuple(chain(*examples[: len(shown)])), tuple(chain(*examples[len(shown) :]))
    return ToolTrial(tools, change.patch, candidate, True, live, earlier, private, tuple(faults))


def owner_cases(tools: ToolSet, name: str) -> list[CallCase]:
    return [
        CallCase(
            f"owner-{n}", c.args, json.dumps(c.returns), None, [page(*r) for r in c.replies.items()], c.raises
        )
        for n, c in enumerate(tools.config.checks.get(name, ()), start=1)
    ]


def fingerprint(tools: ToolSet, bundle: Bundle) -> str | None:
    """Stands for "this code passed the owner's checks as they are now". None if the owner has none for it."""
    cases = owner_cases(tools, bundle.name)
    return digest(bundle.digest, [vars(case) for case in cases]) if cases else None


@dataclass
class Examination:
    """Runs a trial. The first failing check raises `Refusal`."""

    tools: ToolSet
    report: Report
    user: str | None = None
    supersedes: tuple[str, ...] = ()
    failing: Sequence[str] = ()

    async def run(self, trial: ToolTrial) -> None:
        candidate = trial.candidate
        standing: dict[str, object] = {
            "verified": fingerprint(self.tools, candidate),
            "off": None,
            "off_for": None,
        }
        if trial.changed:
            standing["tested"] = await self._own_doctests(candidate)
        elif not await self._still_loads(trial):
            return
        await self.owner_checks(candidate)
        if trial.live:
            await self._kept(trial, "earlier doctests" if trial.changed else "doctests", list(trial.earlier))
            # In a worker of their own, so that no error which is shown can quote them.
            await self._kept(trial, "other users' doctests", list(trial.private), private=True)
            await self._kept(trial, "recorded calls", list(self.tools.records.cases.of(candidate.key)))
        self.report.after_commit.append(
            partial(self.tools.records.versions.set, candidate.key, candidate.version, **standing)
        )

    async def owner_checks(self, bundle: Bundle) -> None:
        """What the owner expects is not told: code could be written to give just that."""
        if cases := owner_cases(self.tools, bundle.name):
            lines = [
                f"{regression.shown_call(bundle.name, case)} gave {clip(got.strip(), 1000)}"
                for case, got in list((await failures(self.tools, bundle, cases)).items())[: regression.SHOWN]
                if isinstance(case, CallCase)
            ]
            intro = f"{bundle.name} fails the owner's checks, which cannot be superseded. These results are wrong:"
            self._found(
                bundle, "owner's checks", "\n".join([intro, *lines]) if lines else "", f"{len(cases)} passed"
            )

    async def _own_doctests(self, bundle: Bundle) -> bool:
        """Whether any ran."""
        path = tool_path(bundle.name)
        async with self.tools.trial_worker(bundle, "") as worker:
            loaded = await worker.load(bundle.code)
            self._found(bundle, "load", loaded.error and f"{path} does not load:\n{loaded.error}")
            if not bundle.examples:
                return False
            failed = await failed_examples(self.tools, worker, bundle, bundle.examples)
        signs = (
            [OUT_OF_REACH, "PermissionError", "FileNotFoundError"] if bundle.needs.folders else [OUT_OF_REACH]
        )
        beyond = {
            e.group for e, got in failed.items() if isinstance(e, Example) and any(s in got for s in signs)
        }
        wrong = {e: got for e, got in failed.items() if isinstance(e, Example) and e.group not in beyond}
        skipped = sum(example.group in beyond for example in bundle.examples)
        ran = len(bundle.examples) - skipped
        detail = f"{ran} passed" + (
            f", {skipped} skipped since they need the outside world" if skipped else ""
        )
        self._found(bundle, "doctests", doctest_report(path, len(bundle.examples), wrong), detail)
        return ran > 0

    async def _still_loads(self, trial: ToolTrial) -> bool:
        """False for a dependant that was broken already, which is no reason to refuse the change."""
        assert trial.live is not None
        async with self.tools.trial_worker(trial.candidate, "") as worker:
            error = (await worker.load(trial.candidate.code)).error
        if error:
            async with self.tools.trial_worker(trial.live, "") as worker:
                if (await worker.load(trial.live.code)).fault:
                    return False
        self._found(
            trial.candidate, "load", error and f"{trial.candidate.name} would no longer load:\n{error}"
        )
        return True

    async def _kept(self, trial: ToolTrial, check: str, cases: list[Case], private: bool = False) -> None:
        assert trial.live is not None
        name, held = trial.candidate.name, []
        for case in cases:
            if (case_id := regression.id_of(case, name)) in self.supersedes:
                self.report.superseded[case_id] = regression.describe(case, name, None, private)
            else:
                held.append(case)
        if held:
            failed, unsteady = await regression.regressions(self.tools, trial.candidate, trial.live, held)
            self.tools.records.cases.drop(
                [case.id for case in unsteady if isinstance(case, CallCase) and case.returns]
            )
            self.failing = sorted({regression.id_of(case, name) for case in failed})
            count = sum(not getattr(case, "setup", False) for case in held) - len(unsteady)
            self._found(
                trial.candidate,
                check,
                regression.report(name, failed, self.user, private) if failed else "",
                f"{count} passed",
            )

    def _found(self, bundle: Bundle, name: str, fault: str, detail: str = "") -> None:
        self.report.found(bundle.path, name, fault, detail)
