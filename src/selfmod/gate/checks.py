"""Decides what to try for a patch, and tries it in fresh sandboxes."""

import json
from dataclasses import dataclass, field
from itertools import chain

from selfmod.authority.outside import OUT_OF_REACH, page
from selfmod.core.cases import CallCase, digest
from selfmod.core.errors import Refusal
from selfmod.core.events import Checked, Emit, ignore
from selfmod.core.examples import Example
from selfmod.core.names import tool_at, tool_path
from selfmod.core.text import clip
from selfmod.core.tree import Check, Patch
from selfmod.gate import regression
from selfmod.gate.catalog import Bundle, Catalog
from selfmod.gate.kit import Kit
from selfmod.gate.lint import lint
from selfmod.gate.trying import Case, doctest_report, failed_examples, failures

EARLIER_VERSIONS = 20


@dataclass(frozen=True)
class Trial:
    """All that the checks of one tool depend on: while it stays equal, their results hold.

    A tool that is not `changed` imports one that is. `earlier` are the doctests that `live` may hold it to.
    So are those in `private`, which the patch's user may not see.
    """

    candidate: Bundle
    changed: bool
    live: Bundle | None
    earlier: tuple[Example, ...]
    private: tuple[Example, ...] = ()
    faults: tuple[str, ...] = ()


def plan(kit: Kit, patch: Patch, before: Catalog, after: Catalog) -> list[Trial]:
    """Undoing runs no agent code, so that it works however broken that code is."""
    if patch.kind != "change":
        return []
    changed = [name for path in patch.edits if (name := tool_at(path)) and name in after.made]
    trials = [_trial_of_change(kit, after.bundle(name), before, after, patch.user) for name in changed]
    for name in after.dependants(changed):
        # One that is switched off for want of a grant cannot be tried, and its packages may not be installed.
        if not kit.lacking((live := before.bundle(name)).needs):
            trials.append(Trial(after.bundle(name), False, live, live.examples))
    return trials


def _trial_of_change(kit: Kit, candidate: Bundle, before: Catalog, after: Catalog, user: str | None) -> Trial:
    name, path = candidate.name, tool_path(candidate.name)
    versions = kit.records.history.versions(path, EARLIER_VERSIONS)
    texts = [version.text for version in versions if version.text is not None]
    live = None
    if name in before.made:
        live = before.bundle(name)
    elif (
        texts
        and versions[0].author != "owner"
        and versions[0].generation > kit.records.history.last_rollback()
    ):
        # Removing a tool and making it again is no way round its cases.
        live = kit.catalog_of(before.tree.edited({path: texts[0]})).bundle(name)
    if live and kit.lacking(live.needs).packages:
        live = None
    faults = lint(name, after.made[name], after.sources, candidate.needs, kit.granted().packages)
    # Every user can read the live version. A past one is its writer's, even if an undo brought it back for a time.
    readable = {before.made.get(name)} | {
        version.text
        for version in versions
        if version.kind == "change" and (version.author == "owner" or (user and version.user == user))
    }
    shown = [text for text in texts if text in readable]
    hidden = [text for text in texts if text not in readable]
    examples = regression.earlier_examples(candidate, live, shown + hidden) if live else []
    earlier, private = tuple(chain(*examples[: len(shown)])), tuple(chain(*examples[len(shown) :]))
    return Trial(candidate, True, live, earlier, private, tuple(faults))


def owner_cases(kit: Kit, name: str) -> list[CallCase]:
    return [
        CallCase(
            f"owner-{n}", c.args, json.dumps(c.returns), None, [page(*r) for r in c.replies.items()], c.raises
        )
        for n, c in enumerate(kit.config.checks.get(name, ()), start=1)
    ]


def fingerprint(kit: Kit, bundle: Bundle) -> str | None:
    """Stands for "this code passed the owner's checks as they are now". None if the owner has none for it."""
    cases = owner_cases(kit, bundle.name)
    return digest(bundle.digest, [vars(case) for case in cases]) if cases else None


@dataclass
class Examination:
    """Runs trials and gathers what they find. The first failing check raises `Refusal`."""

    kit: Kit
    user: str | None = None
    supersedes: tuple[str, ...] = ()
    emit: Emit = ignore
    checks: list[Check] = field(default_factory=list)
    superseded: dict[str, str] = field(default_factory=dict)
    passed: dict[str, tuple[Bundle, dict[str, object]]] = field(default_factory=dict)

    def read(self, trial: Trial) -> None:
        """The checks that run no code."""
        if trial.changed:
            self._found(trial.candidate, "names", "\n".join(trial.faults))

    async def run(self, trial: Trial) -> None:
        candidate = trial.candidate
        standing: dict[str, object] = {
            "verified": fingerprint(self.kit, candidate),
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
            await self._kept(trial, "recorded calls", list(self.kit.records.cases.of(candidate.name)))
        self.passed[candidate.name] = (candidate, standing)

    async def owner_checks(self, bundle: Bundle) -> None:
        """What the owner expects is not told: code could be written to give just that."""
        if cases := owner_cases(self.kit, bundle.name):
            lines = [
                f"{regression.shown_call(bundle.name, case)} gave {clip(got.strip(), 1000)}"
                for case, got in list((await failures(self.kit, bundle, cases)).items())[: regression.SHOWN]
                if isinstance(case, CallCase)
            ]
            intro = f"{bundle.name} fails the owner's checks, which cannot be superseded. These results are wrong:"
            self._found(
                bundle, "owner's checks", "\n".join([intro, *lines]) if lines else "", f"{len(cases)} passed"
            )

    async def _own_doctests(self, bundle: Bundle) -> bool:
        """Whether any ran."""
        path = tool_path(bundle.name)
        async with self.kit.trial_worker(bundle, "") as worker:
            loaded = await worker.load(bundle.code)
            self._found(bundle, "load", loaded.error and f"{path} does not load:\n{loaded.error}")
            if not bundle.examples:
                return False
            failed = await failed_examples(self.kit, worker, bundle, bundle.examples)
        signs = (OUT_OF_REACH, *("PermissionError", "FileNotFoundError") * bool(bundle.needs.folders))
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

    async def _still_loads(self, trial: Trial) -> bool:
        """False for a dependant that was broken already, which is no reason to refuse the change."""
        assert trial.live is not None
        async with self.kit.trial_worker(trial.candidate, "") as worker:
            error = (await worker.load(trial.candidate.code)).error
        if error:
            async with self.kit.trial_worker(trial.live, "") as worker:
                if (await worker.load(trial.live.code)).fault:
                    return False
        self._found(
            trial.candidate, "load", error and f"{trial.candidate.name} would no longer load:\n{error}"
        )
        return True

    async def _kept(self, trial: Trial, check: str, cases: list[Case], private: bool = False) -> None:
        assert trial.live is not None
        name, held = trial.candidate.name, []
        for case in cases:
            if (case_id := regression.id_of(case, name)) in self.supersedes:
                self.superseded[case_id] = regression.describe(case, name, None, private)
            else:
                held.append(case)
        if held:
            failed, unsteady = await regression.regressions(self.kit, trial.candidate, trial.live, held)
            self.kit.records.cases.drop(
                [case.id for case in unsteady if isinstance(case, CallCase) and case.returns]
            )
            count = sum(not getattr(case, "setup", False) for case in held) - len(unsteady)
            self._found(
                trial.candidate,
                check,
                regression.report(name, failed, self.user, private) if failed else "",
                f"{count} passed",
            )

    def _found(self, bundle: Bundle, name: str, fault: str, detail: str = "") -> None:
        self.found(tool_path(bundle.name), name, fault, detail)

    def found(self, path: str, name: str, fault: str, detail: str = "") -> None:
        check = Check(path, name, not fault, self.kit.secrets.redact(fault or detail))
        self.emit(Checked(check))
        if fault:
            raise Refusal(check.detail)
        self.checks.append(check)
