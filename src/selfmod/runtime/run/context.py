"""One run in progress: what it asks of the model, journaled and within its budget."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any

from selfmod.authority.budget import Counted
from selfmod.core.errors import ContextOverflow, Outage, Rejected, SandboxError, SelfmodError, Stop, Waiting
from selfmod.core.events import Emit
from selfmod.core.journal import Body, Contact
from selfmod.core.messages import Note, Reply, ToolResult, ToolSpec, Usage, UserMessage
from selfmod.core.model import Model
from selfmod.core.runs import CANCELLED, RunRecord, Status, Wait, WaitReason
from selfmod.core.text import clip, well_formed
from selfmod.core.tokens import chars_within, tokens_of
from selfmod.features.base import META_ONLY, Toolbox
from selfmod.features.library import LibraryFeature
from selfmod.features.prompts import markers
from selfmod.features.sparks import report_of, spark_of
from selfmod.features.tools.paths import tool_at
from selfmod.runtime.run.conversation import Conversation
from selfmod.sandbox import WorkerLost

MAX_NEW_TOOLS = 20
RETRY_AFTER = (2, 10, 60)
SHORTEST_OUTAGE, LONGEST_OUTAGE = timedelta(seconds=5), timedelta(minutes=2)  # Between two tries.


@dataclass
class RunHooks:
    """What a run needs from the process around it. `preferred_model` comes from the command line."""

    launch: Callable[[RunRecord], None]
    open_model: Callable[[str | Model], Model]
    send: Callable[[RunRecord, str, str, str], list[str]]
    preferred_model: str | None


class RunContext:
    def __init__(
        self, run: RunRecord, conversation: Conversation, toolbox: Toolbox, emit: Emit, hooks: RunHooks
    ) -> None:
        self._run = run
        self.waited = run.wait
        self.conversation = conversation
        self.toolbox = toolbox
        self.services = toolbox.services
        self.emit = emit
        self.interrupted_reply: Reply | None = None
        self.fixed_tokens = 0
        self.answer = ""
        self._hooks = hooks
        self._records = toolbox.services.records
        self._relevant: list[str] | None = None
        self._made: tuple[int, list[str]] = (0, [])
        conversation.catch_up()

    @property
    def run(self) -> RunRecord:
        return self._run

    def update(self, **changes: Any) -> None:
        """The run is stored with its next journal entry."""
        self._run = replace(self._run, **changes)

    async def begin(self, prelude: Callable[[], Awaitable[None]]) -> None:
        """Journal the task, after whatever `prelude` journals, or pick up where a crash or a wait left it."""
        self._models = self.services.models(self._hooks.preferred_model or self.run.options.get("model"))
        self.models = list(self._models)
        model = self.model(self.models[0])
        self.window = self.services.config.context_window or await model.context_window(self.emit)
        started = self.conversation.run == self.run.id
        self.update(status="running", error="", wait=None)
        if not started:
            # Nobody is there to shorten these.
            if self.run.kind in ("report", "reflection") or self.run.trigger:
                self.update(task=clip(self.run.task, chars_within(self.window // 2, self.run.task)))
            if (size := tokens_of(self.run.task)) > 2 * self.window:
                raise ContextOverflow(
                    f"The task is about {size:,} tokens, and {model.name} reads {self.window:,}. "
                    "Shorten it, or name a model with a larger context."
                )
            self.charge("runs")
            for source in self.run.sources:
                self.contact(None, "receive the task", source, effect=False)
            await prelude()
            self.update(generation=self._records.history.head())
            self.journal(UserMessage(self.run.task))
            return
        if self.run.spent_earlier and not self.run.spent("model_calls"):
            self.conversation.forget_steps()  # Or a run that was stopped for repeating itself could not be retried.
        self._records.runs.save(self.run)
        self.recover()

    def recover(self) -> None:
        """A step that was cut short after its reply gets that reply again."""
        last = self.conversation.last_reply
        if last and last.run == self.run.id and isinstance(last.body, Reply):
            self.answer = markers.split(last.body.text, self.conversation.quotes).visible
            unsettled = self.conversation.unanswered() or self.conversation.messages[-1] is last.body
            self.interrupted_reply = last.body if unsettled else None

    def obey(self) -> None:
        """Raise if the owner has stopped or paused the run, or suspended its agent."""
        order, suspended = self._records.runs.orders(self.run.id)
        if order:
            raise Waiting("The run is paused.", reason="paused") if order == "pause" else Stop(CANCELLED)
        if suspended:
            raise Waiting(
                f"{self._records.name} is suspended. `selfmod resume` lets it go on.", reason="suspended"
            )

    async def survey(self) -> None:
        """Choose from a large library. The choice holds for the run, so that its requests share their start."""
        library, user = self.toolbox[LibraryFeature], self.run.user
        await self.toolbox.refresh()
        if self.run.kind in META_ONLY or not library.is_large(user):
            return
        if self._relevant is None:
            self._relevant = await library.shortlist(
                user, self.run.task, self.conversation.called_earlier(self.toolbox.all_meta)
            )
        if self._made[0] != (head := self._records.history.head()):
            paths = (path for each in self._records.history.made_in([self.run.id]) for path in each.paths)
            self._made = (head, [place[1] for path in paths if (place := tool_at(path))][-MAX_NEW_TOOLS:])

    def look(self) -> list[ToolSpec]:
        """The tools of the current generation. Changes that this step proposes are based on it."""
        self.update(generation=self._records.history.head())
        return self.toolbox[LibraryFeature].offer(
            self.run.user, self.run.kind, [*(self._relevant or ()), *self._made[1]]
        )

    def set_checkpoint(self, text: str) -> None:
        self.update(checkpoint=text, more=bool(text))

    def charge(self, what: Counted) -> None:
        self._run = self.services.budget.charge(self.run, what)

    def refund(self, what: Counted) -> None:
        self._run = self.services.budget.refund(self.run, what)

    def spend(self, usage: Usage) -> None:
        self._run = self.services.budget.spent(self.run, usage)

    def notes(self) -> list[str]:
        return [message.text for message in self.conversation.messages if isinstance(message, Note)]

    def require_room(self, what: Counted) -> None:
        self.services.budget.require_room(self.run, what)

    def sources(self) -> tuple[str, ...]:
        return tuple(self.conversation.sources)

    def contact(self, call: str | None, action: str, source: str | None, effect: bool) -> None:
        untrusted = source if source and not self.services.trusts(source) else None
        self.journal(Contact(call, self.services.secrets.redact(action), effect, untrusted))

    def spark(self, task: str, call: str) -> str:
        spark = spark_of(self.services, self.run, task, call, self.sources())
        self.update(root=spark.root)
        self._records.runs.save(self.run)
        self._hooks.launch(spark)
        return spark.id

    def send(self, to: str, text: str, call: str) -> list[str]:
        self.update(root=self.run.root or self.run.id, sources=self.sources())
        self._records.runs.save(self.run)
        return self._hooks.send(self.run, to, text, call)

    def journal(self, body: Body) -> None:
        """It reaches the disk before an effect, and with the result of one. All else goes along with the next flush."""
        effect = (
            body.effect
            if isinstance(body, Contact)
            else getattr(body, "call_id", None) in self.conversation.begun
        )
        self.conversation.take(
            self._records.journal.append(self.run, body, self.services.clock.now(), flush=effect)
        )

    def wait(self, waiting: Waiting) -> RunRecord:
        wait = Wait(waiting.reason, self._waiting_since(waiting.reason), waiting.until)
        self.update(approval=waiting.approval or self.run.approval)
        return self._save("waiting", str(waiting), wait)

    def fail(self, error: Exception) -> RunRecord:
        """An event waits out an outage. After another passing failure it goes on from where it stood, a few times."""
        run, now = self.run, self.services.clock.now()
        text = str(error) if isinstance(error, SelfmodError) else f"{type(error).__name__}: {error}"
        if run.trigger and isinstance(error, Outage | SandboxError) and not isinstance(error, WorkerLost):
            pause = min(max(SHORTEST_OUTAGE, (now - self._waiting_since("outage")) / 2), LONGEST_OUTAGE)
            return self.wait(Waiting(f"{text} It will be tried again.", reason="outage", until=now + pause))
        if (
            run.trigger
            and run.attempts < len(RETRY_AFTER)
            and not isinstance(error, Rejected | ContextOverflow)
        ):
            self.update(attempts=run.attempts + 1)
            until = now + timedelta(seconds=RETRY_AFTER[run.attempts])
            return self.wait(Waiting(f"{text} It will be tried again.", reason="retry", until=until))
        self.update(refused=isinstance(error, Rejected))
        return self.finish("failed", text)

    def _waiting_since(self, reason: WaitReason) -> datetime:
        now = self.services.clock.now()
        return min(now, self.waited.since) if self.waited and self.waited.reason == reason else now

    def finish(self, status: Status, error: str = "") -> RunRecord:
        """End the run. Calls that it leaves open get a result, since providers insist on one for each."""
        for call in self.conversation.unanswered():
            unknown = " Outcome unknown." if call.id in self.conversation.begun else ""
            self.journal(
                ToolResult(call.id, call.name, f"The run ended before this call finished.{unknown}", False)
            )
        if status != "done":
            self._records.approvals.close_calls_of(self.run.id)
        else:
            self.update(answer=self.answer, steps=self.run.steps + 1)
        return self._save(status, error)

    def _save(self, status: Status, error: str, wait: Wait | None = None) -> RunRecord:
        error = self.services.secrets.redact(well_formed(error))
        self.update(status=status, error=error, wait=wait, generation=self._records.history.head())
        self.update(sources=tuple(dict.fromkeys(self.run.sources + self.sources())))
        # The report is stored first, so that no crash can lose it.
        if (
            self.run.kind == "spark"
            and status != "waiting"
            and (report := report_of(self.services, self.run))
        ):
            self._hooks.launch(report)
        # Nobody waits for an event's answer, so a power cut may as well have its last steps taken again.
        self._records.runs.save(self.run, flush=not (self.run.trigger and status == "done"))
        return self.run

    def model(self, name: str) -> Model:
        return self._hooks.open_model(self._models.get(name, name))
