"""Shows a run's events as they happen."""

import json
import sys
from collections.abc import AsyncIterator
from difflib import unified_diff
from pathlib import Path
from typing import TYPE_CHECKING

from selfmod.cli.terminal import console, note, say, say_code, warn
from selfmod.core import events
from selfmod.core.messages import Json, ToolCall
from selfmod.core.runs import Run
from selfmod.core.text import clip
from selfmod.runtime.process import AgentProcess

if TYPE_CHECKING:
    from rich.live import Live

    from selfmod.cli.markdown import Reply


class RunDisplay:
    """The answer goes to stdout, unless `answer` is off, and all else to stderr.

    Without `animate` it writes only whole lines and redraws none, as it must above a prompt.
    """

    def __init__(self, answer: bool = True, animate: bool = True) -> None:
        self.run: Run | None = None
        self._answer = answer
        self._animate = animate
        self._text: list[str] = []
        self._draft = ""
        self._open_line = False
        self._reply: Reply | None = None
        self._live: Live | None = None
        # Nobody knows that a reply is the answer until it ends, so only a terminal gets it piece by piece.
        if answer and sys.stdout.isatty():
            from selfmod.cli import markdown

            self._reply = markdown.Reply()

    async def show(self, stream: AsyncIterator[events.Event]) -> Run:
        try:
            async for event in stream:
                self.take(event)
        finally:
            self.close()
        assert self.run is not None
        return self.run

    def take(self, event: events.Event) -> None:
        if not isinstance(event, events.Text | events.Draft):
            self.close()
        self._show(event)
        # A download draws its own bar, and a draft is its own sign of life.
        downloads = isinstance(event, events.Progress) and "download" in event.text.lower()
        if not downloads and not isinstance(event, events.Draft | events.Finished):
            self._spin()

    def close(self) -> None:
        """Finish whatever is half written."""
        self._end_reply()
        self._end_line()

    def _show(self, event: events.Event) -> None:
        match event:
            case events.Started(run):
                self.run = run
            case events.Text(text):
                self._text.append(text)
                if self._reply and text:
                    self._end_line()
                    self._reply.feed(text)
            case events.Draft(text) if text and self._animate:
                self._end_reply()
                self._draft += text
                note(text, "cyan", end="")
                self._open_line = not text.endswith("\n")
            case events.Retrying(reason):
                self._text, self._draft = [], ""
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
                    if run.answer and self._answer and not self._reply:  # One that was cut, and says so.
                        say(run.answer)
                    warn(f"{run.status.capitalize()}: {run.error}")
                elif self._answer and not self._reply:
                    say(run.answer)

    def _called(self, call: ToolCall) -> None:
        if not self._reply and (text := "".join(self._text).strip()):
            note(text)
        try:
            arguments = dict(json.loads(call.arguments))
            code = str(arguments.pop("python_code", ""))
            diff = _edits_as_diff(arguments) if call.name == "edit_source" else ""
            shown = ", ".join(
                f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in arguments.items()
            )
        except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
            code, diff, shown = "", "", call.arguments
        note(f"→ {clip(call.name, 100)}({clip(shown, 500)})", "bold")
        if diff:
            say_code(clip(diff, 20_000), "diff", stderr=True)
        # Of code that was shown as it was written, only the lines that were mended since.
        drafted = {line.strip() for line in self._draft.splitlines()}
        if fresh := "\n".join(line for line in code.splitlines() if line.strip() not in drafted):
            say_code(clip(fresh, 20_000), "python", stderr=True)
        self._text, self._draft = [], ""

    def _spin(self) -> None:
        if self._reply and self._animate and not self._live and not self._open_line:
            from rich import live

            self._live = live.Live(
                self._reply,
                console=console(),
                transient=True,
                refresh_per_second=10,
                redirect_stdout=False,
                redirect_stderr=False,
            )
            self._live.start()

    def _end_reply(self) -> None:
        if self._reply:
            self._reply.end()
        if self._live:
            self._live.stop()
            self._live = None

    def _end_line(self) -> None:
        if self._open_line:
            note("")
            self._open_line = False


def _edits_as_diff(arguments: dict[str, Json]) -> str:
    """Takes the edits out of `arguments`. Their place in the file is not known yet, so there are no line numbers."""
    lines = []
    for edit in [arguments, *(arguments.pop("more_edits", None) or ())]:
        old, new = (clip(str(edit.pop(key)), 20_000).splitlines() for key in ("old_text", "new_text"))
        hunks = list(unified_diff(old, new, lineterm=""))[3:]
        lines += [f"@@ {edit['path']} @@", *("@@" if line.startswith("@@") else line for line in hunks)]
    return "\n".join(lines)


async def show_with_sparks(process: AgentProcess, stream: AsyncIterator[events.Event], answers: bool) -> Run:
    """Show a run, then its sparks and the agent's answers to their reports. Returns the last to answer."""
    run = await RunDisplay(answers).show(stream)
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
        finished = await RunDisplay(answers and other.kind == "report").show(process.follow(other))
        run = finished if other.kind == "report" or finished.status == "waiting" else run
    return run
