"""How an owner looks at an agent, and decides about its changes."""

from collections.abc import Collection
from datetime import datetime

from selfmod.core.approvals import Approval
from selfmod.core.entries import Entry
from selfmod.core.errors import ConfigError
from selfmod.core.messages import Json, ToolSpec
from selfmod.core.names import require_label, tool_path
from selfmod.core.runs import Run
from selfmod.core.text import clip, did_you_mean, well_formed
from selfmod.core.tree import Generation, Patch
from selfmod.gate.retirement import unused
from selfmod.models import require_spec
from selfmod.programs.source import readable_diff
from selfmod.runtime.lifecycle import Lifecycle
from selfmod.runtime.status import status_of
from selfmod.runtime.triggers import Trigger, Triggers
from selfmod.toolbox.mission import Mission, mission_state
from selfmod.toolbox.standing import ToolInfo, describe


class Oversight(Lifecycle):
    def status(self) -> dict[str, Json]:
        with self.view() as kit:
            return {"name": self.name, "state": self.state} | status_of(kit, self.options.get("model"))

    def tools(self, only: Collection[str] | None = None) -> list[ToolInfo]:
        with self.view() as kit:
            return describe(kit, only)

    def tool_names(self) -> list[str]:
        with self.view() as kit:
            return list(kit.catalog().sources)

    def log(self, limit: int | None = None) -> list[Generation]:
        """The generations, oldest first."""
        with self._records() as records:
            return records.history.log(limit)

    def diff(self, generation: int) -> str:
        with self._records() as records:
            return readable_diff(*records.history.before_and_after(generation))

    def runs(self, limit: int = 20) -> list[Run]:
        """The latest runs and every unfinished one, newest first."""
        with self._records() as records:
            latest = records.runs.newest(limit)
            listed = {run.id for run in latest}
            return latest + [run for run in reversed(records.runs.unfinished()) if run.id not in listed]

    def unfinished(self) -> list[Run]:
        """The runs that were left unfinished, and that no living process is working on."""
        with self._records() as records:
            return [] if records.hands_off else records.runs.abandoned()

    def family(self, run: Run) -> list[Run]:
        """A run's sparks and their reports, and so on, as they are now."""
        with self._records() as records:
            return [each for each in records.runs.family(run.root or run.id) if each.id != run.id]

    def models(self) -> list[str]:
        """The default model, then the others that a program may choose."""
        with self.view() as kit:
            return list(kit.models(self.options.get("model")))

    def choose_model(self, spec: str | None) -> None:
        """Use `spec` from the next run on, across restarts, until the configured model changes. None undoes it."""
        kit = self.kit
        if spec is not None:
            require_spec(require_label("a model", spec, 1000))
        kit.records.model.set(spec, kit.configured_model)
        kit.records.runs.end_waits(("outage",))
        self._open().services.preferred_model = None
        self.options = {key: value for key, value in self.options.items() if key != "model"}

    def pending(self) -> list[Approval]:
        """What waits for the owner, oldest first."""
        with self._records() as records:
            return records.approvals.pending()

    async def approve(self, approval_id: str) -> Approval:
        """Raises `Refusal` if a change no longer passes the gate. Either way, the runs that waited go on."""
        live = self._open()
        try:
            return await live.toolbox.gate.approve(approval_id)
        finally:
            live.inbox.recheck()

    async def reject(self, approval_id: str, reason: str = "") -> Approval:
        """The model is told `reason`, now and whenever it proposes the same change again."""
        live = self._open()
        rejected = live.toolbox.gate.reject(approval_id, reason)
        live.inbox.recheck()
        return rejected

    def unused_tools(self, days: float | None = None) -> dict[str, datetime]:
        """The agent's tools that have long been neither called nor changed, each with when it last was."""
        with self.view() as kit:
            return unused(kit, days)

    async def retire(self, names: Collection[str]) -> Generation:
        """Remove tools of the agent's, as one generation that can be reverted."""
        gate = self.gate
        catalog = gate.kit.catalog()
        for name in names:
            if name not in catalog.made:
                raise ConfigError(
                    f"{self.name} has made no tool named {name}.{did_you_mean(name, catalog.made)}"
                )
        if not names:
            raise ConfigError("Name the tools to retire.")
        reason = f"Retire {clip(', '.join(sorted(names)), 200)}"
        edits = dict.fromkeys(map(tool_path, names))
        return await gate.submit(Patch(edits, catalog.tree.generation, "owner", reason))

    async def revert(self, generation: int, reason: str = "") -> Generation:
        """Undo that change alone, as a new generation."""
        return await self.gate.revert(generation, reason)

    async def rollback(self, generation: int = 0, reason: str = "") -> Generation:
        """Return to that generation's tree, as a new generation."""
        return await self.gate.rollback(generation, reason)

    def generation(self, number: int) -> Generation:
        with self._records() as records:
            return records.history.get(number)

    def run(self, run_id: str) -> Run:
        with self._records() as records:
            if run := records.runs.get(well_formed(run_id)):
                return run
        raise ConfigError(f"{self.name} has no run {run_id}.")

    def journal(self, run_id: str) -> list[Entry]:
        with self._records() as records:
            return records.journal.of_run(self.run(run_id).id)

    def set_aside(self, limit: int = 100) -> list[Run]:
        """The events that kept failing or met a limit, newest first. `retry` queues one again."""
        with self._records() as records:
            return records.runs.set_aside(limit)

    def triggers(self) -> list[Trigger]:
        with self.view() as kit:
            return list(Triggers(kit).all().values())

    def webhook_secret(self, trigger: Trigger) -> str:
        with self.view() as kit:
            return Triggers(kit).secret(trigger)

    def mission(self) -> Mission | None:
        with self.view() as kit:
            return mission_state(kit)

    async def offered(self) -> list[ToolSpec]:
        """Meta-tools, tools, and those of MCP servers. Of a large library, only the owner's."""
        toolbox = self._open().toolbox
        await toolbox.remote.refresh()
        return toolbox.specs("task")

    async def servers(self) -> dict[str, str | None]:
        """Each MCP server, with the reason that it does not answer, if it does not."""
        remote = self._open().toolbox.remote
        await remote.refresh()
        return remote.errors()
