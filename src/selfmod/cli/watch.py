"""Shows a run's events as they happen."""

import json
import sys
from collections.abc import AsyncIterator
from pathlib import Path

from selfmod.cli.terminal import note, say, say_code, warn
from selfmod.core import events
from selfmod.core.messages import ToolCall
from selfmod.core.runs import Run
from selfmod.core.text import clip
from selfmod.runtime.process import AgentProcess


class Watch:
    """The answer goes to stdout, unless `answer` is off, and all else to stderr."""

    def __init__(self, answer: bool = True) -> None:
        self.run: Run | None = None
        self._answer = answer
        # Nobody knows that a reply is the answer until it ends, so only a terminal gets it piece by piece.
        self._live = answer and sys.stdout.isatty()
        self._text = self._draft = ""
        self._open_line: bool | None = None  # Whether the line that has not ended is on stderr.

    async def show(self, stream: AsyncIterator[events.Event]) -> Run:
        try:
            async for event in stream:
                self._show(event)
        finally:
            self._end_line()
        assert self.run is not None
        return self.run

    def _show(self, event: events.Event) -> None:
        if not isinstance(event, events.Text | events.Draft):
            self._end_line()
        match event:
            case events.Started(run):
                self.run = run
            case events.Text(text):
                self._text += text
                if self._live:
                    self._piece(text, "", stderr=False)
            case events.Draft(text):
                self._draft += text
                self._piece(text, "cyan", stderr=True)
            case events.Retrying(reason):
                self._text = self._draft = ""
                note(f"{reason.rstrip('.')}. Trying again.", "yellow")
            case events.Progress(text):
                note(text)
            case events.ToolCalled(call):
                self._called(call)
            case events.Checked(check):
                detail = f": {check.detail}" if check.passed and check.detail else ""
                note(
                    f"  {'✓' if check.passed else '✗'} {Path(check.path).stem}: {check.name}{detail}",
                    "green" if check.passed else "red",
                )
            case events.Changed(generation):
                note(f"  ✓ generation {generation.generation}: {', '.join(generation.paths)}", "green")
            case events.Reloaded(generation):
                note(f"↻ Reloaded the program of generation {generation}", "magenta")
            case events.ToolReturned(result):
                note(f"← {clip(result.text, 1500)}".replace("\n", "\n  "), "dim" if result.ok else "yellow")
            case events.Finished(run):
                self.run = run
                if run.status == "waiting":
                    note(f"Waiting. {run.error}", "yellow")
                elif run.status != "done":
                    warn(f"{run.status.capitalize()}: {run.error}")
                elif self._answer and not (self._live and self._text.strip().endswith(run.answer.strip())):
                    say(run.answer)

    def _called(self, call: ToolCall) -> None:
        if self._text.strip() and not self._live:
            note(self._text.strip())
        try:
            arguments = dict(json.loads(call.arguments))
            code = str(arguments.pop("python_code", ""))
            shown = ", ".join(
                f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in arguments.items()
            )
        except (ValueError, TypeError, RecursionError):
            code, shown = "", call.arguments
        note(f"→ {clip(call.name, 100)}({clip(shown, 500)})", "bold")
        # Of code that was shown as it was written, only the lines that were mended since.
        drafted = {line.strip() for line in self._draft.splitlines()}
        if fresh := "\n".join(line for line in code.splitlines() if line.strip() not in drafted):
            say_code(clip(fresh, 20_000), "python", stderr=True)
        self._text = self._draft = ""

    def _piece(self, text: str, style: str, stderr: bool) -> None:
        if self._open_line not in (None, stderr):
            self._end_line()
        if text:
            say(text, style, end="", stderr=stderr)
            self._open_line = None if text.endswith("\n") else stderr

    def _end_line(self) -> None:
        if self._open_line is not None:
            say(stderr=self._open_line)
            self._open_line = None


async def show_all(process: AgentProcess, stream: AsyncIterator[events.Event], answers: bool) -> Run:
    """Show a run, then its sparks and the agent's answers to their reports. Returns the last to answer."""
    run = await Watch(answers).show(stream)
    shown = {run.id}
    while run.kind != "spark" and run.status != "waiting":
        other = next(
            (each for each in process.family(run) if each.id not in shown and each.parent in shown), None
        )
        if other is None:
            break
        shown.add(other.id)
        if other.kind == "spark":
            note(f"Waiting for the spark {other.id}")
        finished = await Watch(answers and other.kind == "report").show(process.follow(other))
        run = finished if other.kind == "report" or finished.status == "waiting" else run
    return run
