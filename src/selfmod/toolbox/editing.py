"""The meta-tools with which an agent reads and edits any file of its tree."""

from collections.abc import Sequence
from difflib import SequenceMatcher

from selfmod.core.errors import Refusal
from selfmod.core.messages import Json
from selfmod.core.names import tool_path
from selfmod.core.prompts import INSTRUCTIONS, entry_user
from selfmod.core.text import clip, did_you_mean
from selfmod.core.wiring import user_of
from selfmod.programs.source import INTERFACE, PROGRAM, interface, shipped
from selfmod.toolbox.making import REASON, SUPERSEDES
from selfmod.toolbox.tool import Caller, meta_tool, text

_EDIT = {
    "path": text(limit=1000),
    "old_text": text("Text that occurs exactly once. Empty to create the file.", 200_000),
    "new_text": text(limit=200_000),
}


def _files(caller: Caller) -> dict[str, str]:
    """What this caller may read. Another user's entries are not among them."""
    kit, limits = caller.kit, caller.kit.config.open_mode
    files = {
        path: source
        for path, source in kit.records.history.tree().files.items()
        if entry_user(path) in (None, caller.user)
        and path != PROGRAM
        and user_of(path, source) in (None, caller.user)
    }
    files |= {tool_path(n): text for n, text in kit.owned.sources.items() if n not in kit.owned.functions}
    if limits.allow_identity_change and kit.instructions():
        files.setdefault(INSTRUCTIONS, kit.instructions() + "\n")
    if limits.allow_program_edit:
        files |= {PROGRAM: kit.records.history.tree().files.get(PROGRAM, shipped()), INTERFACE: interface()}
    return files


@meta_tool(
    "Read a file of yours: tools/NAME.py, an entry under prompts/, and, if you may edit it, your loop in program.py "
    "and its interface in agent.py. With no path, list them.",
    optional={"path": text(), "first_line": {"type": "integer", "minimum": 1}},
    permitted=lambda config: config.is_open,
)
async def read_source(caller: Caller, path: str = "", first_line: int = 1) -> str:
    files, path = _files(caller), path.removeprefix("./")
    if path in files:
        return files[path].split("\n", int(first_line) - 1)[-1]
    if listed := sorted(each for each in files if each.startswith(path.strip("./"))):
        return "\n".join(listed)
    raise Refusal(
        f"you have no file {clip(path, 200)}.{did_you_mean(path, files)}"
        if path
        else "you have no files yet."
    )


@meta_tool(
    "Replace text in a file of yours. The change is checked first, and is live from your next step. A file that is "
    "left empty is removed.",
    _EDIT | {"reason": REASON},
    {
        "more_edits": {
            "type": "array",
            "items": {
                "type": "object",
                "properties": _EDIT,
                "required": list(_EDIT),
                "additionalProperties": False,
            },
            "maxItems": 50,
            "description": "Further edits, to any files. All are applied in order, and land together or not at all.",
        },
        "supersedes": SUPERSEDES,
    },
    permitted=lambda config: config.is_open,
    changes=True,
)
async def edit_source(
    caller: Caller,
    reason: str,
    more_edits: Sequence[dict[str, Json]] = (),
    supersedes: Sequence[str] = (),
    **first: str,
) -> str:
    generation = caller.committed()
    if generation is None:
        before = _files(caller)
        after = dict(before)
        for edit in (first, *more_edits):
            path = edit["path"].removeprefix("./")
            if path == INTERFACE or entry_user(path) not in (None, caller.user):
                raise Refusal(f"{clip(path, 200)} is not yours to change.")
            if path == PROGRAM and path not in before:
                raise Refusal("the owner has not set allow_program_edit, so program.py cannot be changed.")
            after[path] = _replaced(path, after, edit["old_text"], edit["new_text"].replace("\r\n", "\n"))
        edits = {path: _stored(path, text) for path, text in after.items() if text != before.get(path, "")}
        if not edits:
            raise Refusal("these edits change nothing.")
        generation = await caller.submit(edits, reason, supersedes)
    return f"{', '.join(generation.paths)} changed (generation {generation.generation})."


def _stored(path: str, text: str) -> str | None:
    return None if not text.strip() or (path == PROGRAM and text == shipped()) else text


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
