"""The program: the agent's own loop, which it may edit, and objectives that go on through its reloads."""

from collections.abc import Collection, Mapping, Sequence
from typing import Annotated

from selfmod.core.config import ExecutionMode
from selfmod.core.digest import digest
from selfmod.core.erasure import Traces
from selfmod.core.errors import Refusal
from selfmod.core.tree import Edits, Patch
from selfmod.features.base import Caller, Feature
from selfmod.features.meta_tool import meta_tool, says
from selfmod.features.program.checks import ProgramTrial
from selfmod.features.program.source import INTERFACE, PROGRAM, interface, shipped
from selfmod.gate.checks import Trial
from selfmod.gate.files import Change

LOOK_BACK = 50


class ProgramFeature(Feature):
    files = (PROGRAM,)
    needed_now = True

    def owner(self, path: str, text: str) -> str | None:
        return None

    def shipped(self) -> Mapping[str, str]:
        return {PROGRAM: shipped()}

    def enforce(self, change: Change) -> None:
        if PROGRAM not in change.patch.edits:
            return
        if not self.config.open_mode.allow_program_edit:
            raise Refusal("the owner has not set allow_program_edit, so program.py cannot be changed.")
        text = change.patch.edits[PROGRAM]
        if text is not None and (fault := self.records.versions.get(PROGRAM, digest(text)).off):
            raise Refusal(f"this very program has failed in real use ({fault}). Mend it first.")

    def trials(self, change: Change) -> Sequence[Trial]:
        if not (source := change.patch.edits.get(PROGRAM)):
            return ()
        # A program that is imported in strict mode must still be fit for open mode.
        opened = self.config.model_copy(update={"execution_mode": ExecutionMode.OPEN})
        offered = [
            t.spec
            for t in self.toolbox.all_meta.values()
            if t.listed and t.permitted(opened) and t.suits("task")
        ]
        return [ProgramTrial(self.services, source, offered)]

    def traces(self, path: str, texts: Collection[str]) -> Traces:
        return Traces(PROGRAM)

    def readable(self, user: str) -> dict[str, str]:
        files = {PROGRAM: self.edited() or shipped(), INTERFACE: interface()}
        return files if self.config.open_mode.allow_program_edit else {}

    def written(self, path: str, text: str | None, user: str) -> Edits:
        return {path: None if text == shipped() else text}

    @meta_tool("acts", lambda config: True, only_for="objective", needs_run=True)
    async def checkpoint(
        self,
        caller: Caller,
        next: Annotated[str, says("The next piece of work, or empty if none is left.", 2000)],
    ) -> str:
        """Note what comes next in your objective. Call it before you end a turn with work left, and you get another
        turn.
        """
        assert caller.current
        caller.current.set_checkpoint(next.strip())
        goes_on = bool(next.strip())
        return (
            "Noted. You get another turn after this one."
            if goes_on
            else "Noted. The objective ends with this turn."
        )

    def edited(self) -> str | None:
        """The edited program, if there is one and the owner permits it."""
        return (
            self.records.history.tree().files.get(PROGRAM)
            if self.config.open_mode.allow_program_edit
            else None
        )

    def way_back(self, source: str, fault: str) -> Patch | None:
        """Mark `source` as failed, and give the patch that restores the newest program which has not, if one is due."""
        self.records.versions.set(PROGRAM, digest(source), off=fault)
        versions = self.records.history.versions(PROGRAM, LOOK_BACK)
        if not self.config.is_open or versions[0].text != source:
            return None
        sound = (
            v.text
            for v in versions
            if v.text is None or not self.records.versions.get(PROGRAM, digest(v.text)).off
        )
        reason = f"Revert generation {versions[0].generation}: {PROGRAM} failed in real use ({fault})"
        return Patch({PROGRAM: next(sound, None)}, versions[0].generation, "host", reason, "revert")
