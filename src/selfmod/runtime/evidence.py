"""A run's record as plain files, made from the store alone."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from datetime import datetime
from difflib import SequenceMatcher
from pathlib import Path

from selfmod.core.approvals import Approval
from selfmod.core.errors import ConfigError, NotFound
from selfmod.core.journal import Aside, JournalEntry, Reload, Use
from selfmod.core.messages import Json, Reply, ToolResult
from selfmod.core.runs import Run
from selfmod.core.tree import Generation, diff
from selfmod.features.base import Toolbox
from selfmod.features.program.source import PROGRAM
from selfmod.runtime.new_folder import write_folder
from selfmod.store import Records
from selfmod.store.journal import KINDS

_MESSAGES = ("user", "note", "reply", "result")
_COSTS = ("model_calls", "tool_calls", "irreversible_calls", "input_tokens", "output_tokens", "dollars")

Row = dict[str, Json]
Files = dict[str, str | None]


def write_evidence(toolbox: Toolbox, folder: Path, run_id: str | None = None) -> Row:
    """Write the bundle of a run and its sparks, by default of the latest task or objective. Returns its summary."""
    records = toolbox.services.records
    runs = _with_sparks(records, _find(records, run_id))
    user = runs[0].user
    entries = sorted((each for run in runs for each in records.journal.of_run(run.id)), key=lambda e: e.id)
    generations = _generations(records, runs, entries)
    asked = records.approvals.of_runs([run.id for run in runs])
    before, after, interleaved = _changes(toolbox, generations, user)

    rows = _journal_rows(records, entries, generations)
    made = [_generation_row(each, rows) for each in generations]
    waited = [_approval_row(each) for each in asked]
    events = _in_order(rows, [*waited, *made])
    changing = {name for name, tool in toolbox.all_meta.items() if tool.effect == "changes"}
    summary = {
        "agent": records.name,
        "run": asdict(runs[0]),
        "sparks": [asdict(run) for run in runs[1:]],
        "models": sorted({e.body.model for e in entries if isinstance(e.body, Reply | Aside)} - {""}),
        "generations": made,
        "changed": sorted(after),
        "interleaved": interleaved,
        "refusals": [row for row in rows if row.get("ok") is False and row["name"] in changing],
        "reloads": [row for row in rows if row["event"] == "reload"],
        "approvals": waited,
        "cost": {name: sum(getattr(run, name) for run in runs) for name in _COSTS},
    }
    files = {
        "summary.json": _json(summary, indent=2),
        "changes.patch": diff(before, after),
        "conversation.jsonl": "".join(_json(row) for row in rows if row["event"] in _MESSAGES),
        "events.jsonl": "".join(map(_json, events)),
    }
    if PROGRAM in after:
        files["program.diff"] = toolbox.layout.diff({}, {PROGRAM: after[PROGRAM]})
    files |= {f"before/{path}": text for path, text in before.items() if text is not None}
    write_folder(folder, files, ("before",))
    return summary


def _find(records: Records, run_id: str | None) -> Run:
    if run_id is not None:
        if run := records.runs.get(run_id.encode(errors="replace").decode()):
            return run
        raise NotFound(f"{records.name} has no run {run_id}. Leave out --run for the latest.")
    limit = 16
    while True:
        newest = records.runs.newest(limit)
        if run := next((run for run in newest if run.kind in ("task", "objective")), None):
            return run
        if len(newest) < limit:
            raise ConfigError(f"{records.name} has had no task or objective yet. Name another agent with -a.")
        limit *= 16


def _with_sparks(records: Records, run: Run) -> list[Run]:
    """The run, its sparks and the runs in which they reported."""
    found = {run.id: run}
    for each in records.runs.family(run.root or run.id):
        if each.parent in found:
            found[each.id] = each
    return list(found.values())


def _generations(records: Records, runs: Sequence[Run], entries: Sequence[JournalEntry]) -> list[Generation]:
    """Those that the runs made, and the host's reverts of their programs, which name no run."""
    ids = {run.id for run in runs}
    reloaded = {each.body.generation for each in entries if isinstance(each.body, Reload)}
    found, program_is_ours = [], False
    for each in records.history.log():
        reverts_ours = program_is_ours and each.author == "host" and each.generation in reloaded
        if ours := each.run in ids or (each.run is None and reverts_ours):
            found.append(each)
        if PROGRAM in each.paths:
            program_is_ours = ours
    return found


def _changes(
    toolbox: Toolbox, generations: Iterable[Generation], user: str
) -> tuple[Files, Files, list[str]]:
    """The changed files before and after, and those that someone else also changed along the way."""
    before: Files = {}
    after: Files = {}
    interleaved = set()
    for each in generations:
        found, left = toolbox.services.records.history.before_and_after(each.generation)
        for path, new in left.items():
            if not toolbox.layout.is_visible(path, new or found[path] or "", user):
                continue
            old, so_far = found[path], after.get(path, found[path])
            before.setdefault(path, old)
            if old != so_far:
                interleaved.add(path)
            after[path] = _replayed(old, new, so_far) if old and new and so_far and old != so_far else new
    changed = [path for path in after if after[path] != before[path]]
    return {p: before[p] for p in changed}, {p: after[p] for p in changed}, sorted(interleaved)


def _replayed(old: str, new: str, onto: str) -> str:
    """`onto`, with the edit that turned `old` into `new`. Where they disagree about a line, `new` wins."""
    lines = old.split("\n")

    def hunks(text: str) -> list[tuple[int, int, list[str]]]:
        other = text.split("\n")
        steps = SequenceMatcher(None, lines, other, autojunk=False).get_opcodes()
        return [(start, end, other[i:j]) for tag, start, end, i, j in steps if tag != "equal"]

    ours = hunks(new)
    clear = [h for h in hunks(onto) if not any(h[:2] == o[:2] or (h[0] < o[1] and o[0] < h[1]) for o in ours)]
    for start, end, replacement in sorted(ours + clear, reverse=True):
        lines[start:end] = replacement
    return "\n".join(lines)


def _journal_rows(
    records: Records, entries: Sequence[JournalEntry], generations: Sequence[Generation]
) -> list[Row]:
    rows: list[Row] = []
    calls: dict[tuple[str, str], tuple[JournalEntry, Row]] = {}
    authors = {each.run for each in generations}

    def made(entry: JournalEntry, call_id: str) -> int | None:
        found = (
            records.history.made_by(entry.run, call_id, entry.generation) if entry.run in authors else None
        )
        return found.generation if found else None

    for entry in entries:
        body = entry.body
        row: Row = {"event": KINDS[type(body)], "id": entry.id, "time": entry.time, "run": entry.run}
        row |= {"generation": entry.generation} | asdict(body)
        if isinstance(body, Reply):
            del row["native"]
            for call in row["calls"]:
                call |= {"generation": entry.generation, "result": None, "made": made(entry, call["id"])}
                calls[entry.run, call["id"]] = (entry, call)
        elif isinstance(body, ToolResult) and (entry.run, body.call_id) in calls:
            reply, call = calls.pop((entry.run, body.call_id))
            call["result"] = entry.id
            row |= {"reply": reply.id, "generation": reply.generation, "made": call["made"]}
        elif isinstance(body, Use):
            row["made"] = made(entry, body.call_id)
        rows.append(row)
    return rows


def _generation_row(generation: Generation, rows: Sequence[Row]) -> Row:
    call = next((each["call_id"] for each in rows if each.get("made") == generation.generation), None)
    return {"event": "generation", **asdict(generation), "call_id": call}


def _approval_row(approval: Approval) -> Row:
    row = asdict(approval)
    del row["patch"]  # Its diff says the same.
    return {"event": "approval"} | row


def _in_order(rows: Sequence[Row], others: Sequence[Row]) -> list[Row]:
    """The journal keeps its own order. Times can tie, so a generation also goes before whatever shows it."""

    def place(other: Row) -> int:
        number = other.get("generation")
        for index, row in enumerate(rows):
            if row["time"] > other["time"] or (
                number and max(row["generation"], row.get("made") or 0) >= number
            ):
                return index
        return len(rows)

    placed = [(place(other), 0, other) for other in sorted(others, key=lambda other: other["time"])]
    placed += [(index, 1, row) for index, row in enumerate(rows)]
    return [row for _, _, row in sorted(placed, key=lambda each: each[:2])]


def _json(value: Row, indent: int | None = None) -> str:
    def plain(other: Json) -> Json:
        if isinstance(other, datetime):
            return other.isoformat()
        return sorted(other, key=str) if isinstance(other, set | frozenset) else str(other)

    return json.dumps(value, indent=indent, default=plain) + "\n"
