"""`read_source` and `edit_source`: the meta-tools with which an agent reads and edits any file of its tree."""

from collections.abc import Sequence
from difflib import SequenceMatcher
from typing import Annotated, cast

from pydantic import Field, with_config
from typing_extensions import TypedDict

from selfmod.core.errors import Refusal
from selfmod.core.text import clip, did_you_mean
from selfmod.core.tree import Edits
from selfmod.features.base import Caller, Feature
from selfmod.features.meta_tool import Reason, Supersedes, meta_tool, says

FilePath = Annotated[str, says("", 1000)]
OldText = Annotated[str, says("Text that occurs exactly once. Empty to create the file.", 200_000)]
NewText = Annotated[str, says("", 200_000)]


@with_config(extra="forbid")
class Edit(TypedDict):
    path: FilePath
    old_text: OldText
    new_text: NewText


class SourceFeature(Feature):
    @meta_tool("reads")
    async def read_source(
        self, caller: Caller, path: str = "", first_line: Annotated[int, Field(ge=1)] = 1
    ) -> str:
        """Read a file of yours: tools/NAME.py, an entry under prompts/, and, if you may edit it, your loop in
        program.py and its interface in agent.py. With no path, list them.
        """
        files, path = self._files(caller.user), path.removeprefix("./")
        if path in files:
            return files[path].split("\n", int(first_line) - 1)[-1]
        if listed := sorted(each for each in files if each.startswith(path.strip("./"))):
            return "\n".join(listed)
        raise Refusal(
            f"you have no file {clip(path, 200)}.{did_you_mean(path, files)}"
            if path
            else "you have no files yet."
        )

    @meta_tool("changes")
    async def edit_source(
        self,
        caller: Caller,
        path: FilePath,
        old_text: OldText,
        new_text: NewText,
        reason: Reason,
        more_edits: Annotated[
            Sequence[Edit],
            says(
                "Further edits, to any files. All are applied in order, and land together or not at all.", 50
            ),
        ] = (),
        supersedes: Supersedes = (),
    ) -> str:
        """Replace text in a file of yours. The change is checked first, and is live from your next step. A file that
        is left empty is removed.
        """
        wanted = [Edit(path=path, old_text=old_text, new_text=new_text), *more_edits]
        generation = caller.committed() or await caller.submit(
            self._edits(caller.user, wanted), reason, supersedes
        )
        paths = sorted({edit["path"].removeprefix("./") for edit in wanted})
        return f"{', '.join(paths)} changed (generation {generation.generation})."

    def _files(self, user: str) -> dict[str, str]:
        return {path: text for each in self.toolbox.features for path, text in each.readable(user).items()}

    def _edits(self, user: str, wanted: Sequence[Edit]) -> Edits:
        before = self._files(user)
        after, edits = dict(before), dict[str, str | None]()
        for edit in wanted:
            path = edit["path"].removeprefix("./")
            if path in before and not self.toolbox.layout.find(path):
                raise Refusal(f"{path} is not yours to change.")
            after[path] = _replaced(path, after, edit["old_text"], edit["new_text"].replace("\r\n", "\n"))
        for path, text in after.items():
            if text != before.get(path, ""):
                edits |= cast(Feature, self.toolbox.layout.kind_of(path)).written(
                    path, text if text.strip() else None, user
                )
        if not edits:
            raise Refusal("these edits change nothing.")
        return edits


def _replaced(path: str, files: dict[str, str], old: str, new: str) -> str:
    source, old = files.get(path, ""), old.replace("\r\n", "\n")
    if not old and not source:
        return new
    if not source:
        raise Refusal(f"you have no file {clip(path, 200)}.{did_you_mean(path, files)}")
    if not old:
        raise Refusal(f"{path} exists, so old_text must say which part of it to replace.")
    first = source.find(old)
    second = source.find(old, first + 1)
    if first < 0:
        raise Refusal(f"old_text is not in {path}. The nearest lines are:\n{_nearest(source, old)}")
    if second >= 0:
        places = "\n...\n".join(_lines(source, source.count("\n", 0, at) - 1, 3) for at in (first, second))
        raise Refusal(
            f"old_text occurs more than once in {path}. Include more of the lines around it:\n{places}"
        )
    return source.replace(old, new)


def _nearest(source: str, old: str) -> str:
    wanted = old.split("\n")
    offset = max(range(len(wanted)), key=lambda index: len(wanted[index].strip()))
    matcher, lines = SequenceMatcher(b=wanted[offset].strip()[:200]), source.split("\n")

    def likeness(index: int, exact: bool) -> float:
        matcher.set_seq1(lines[index].strip()[:200])
        return matcher.ratio() if exact else matcher.quick_ratio()

    likely = sorted(range(len(lines)), key=lambda index: -likeness(index, exact=False))[:20]
    return _lines(
        source,
        max(likely, key=lambda index: likeness(index, exact=True)) - offset - 1,
        min(len(wanted), 20) + 2,
    )


def _lines(source: str, start: int, count: int) -> str:
    start = max(0, start)
    return "\n".join(
        f"{n}: {line[:300]}" for n, line in enumerate(source.split("\n")[start : start + count], start + 1)
    )
