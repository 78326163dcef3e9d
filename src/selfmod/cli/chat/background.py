"""Shows what happens for this user while they are not waiting for it."""

from collections.abc import Iterator
from contextlib import aclosing, contextmanager

from selfmod.cli.run_display import RunDisplay
from selfmod.cli.terminal import note, warn
from selfmod.core.events import Event, Finished, Started, Text
from selfmod.core.runs import Run
from selfmod.runtime.process import AgentProcess


class Background:
    """`foreground` is the id of the run that is shown by someone else."""

    def __init__(self, process: AgentProcess, user: str) -> None:
        self.foreground: str | None = None
        self._process = process
        self._user = user
        self._working: dict[str, tuple[Run, RunDisplay]] = {}
        self._held: list[tuple[Run, Event]] | None = None
        self._last: str | None = None

    async def listen(self) -> None:
        async with aclosing(self._process.events()) as stream:
            async for run, event in stream:
                if run.user != self._user or run.id == self.foreground:
                    continue
                if self._held is None:
                    self._show(run, event)
                else:
                    self._held.append((run, event))

    @contextmanager
    def held(self) -> Iterator[None]:
        """Keep events back, so that none lands in the middle of an answer or a question."""
        held = self._held = []
        try:
            yield
        finally:
            self._held = self._last = None
            for run, event in held:
                self._show(run, event)

    def summary(self) -> str:
        return ", ".join(sorted({run.kind for run, _ in self._working.values()}))

    def _show(self, run: Run, event: Event) -> None:
        try:
            self._print(run, event)
        except Exception as error:  # One event that cannot be shown must not silence the later ones.
            warn(f"Cannot show an event of the run {run.id}: {error}")

    def _print(self, run: Run, event: Event) -> None:
        if run.id not in self._working:
            self._working[run.id] = run, RunDisplay(answer=run.kind != "spark", animate=False)
        watch, ended = self._working[run.id][1], isinstance(event, Finished)
        if ended:
            del self._working[run.id]
        # A spark speaks through its report.
        if isinstance(event, Started) or (run.kind == "spark" and not (ended and run.status == "waiting")):
            return
        if self._last != run.id and not (isinstance(event, Text) and self._last in self._working):
            self._last = run.id
            title = "a spark has reported" if run.kind == "report" else " ".join(run.task[:70].split())
            note(f"◆ {run.kind.capitalize()}: {title}", "magenta")
        reason = run.wait.reason if ended and run.wait else None
        if reason == "paused":
            watch.close()
            note("Paused. /resume carries on, and /stop ends it.", "yellow")
            return
        watch.take(event)
        if reason == "approval":
            note("/pending shows it; /approve or /reject decides.", "yellow")
        elif ended and run.status == "done" and run.kind == "objective":
            note("✓ The objective is done.", "green")
