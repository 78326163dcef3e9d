"""What Temporal runs. Only an agent's name, ids and numbers of seconds pass through here."""

from contextlib import suppress
from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy

HEARTBEAT_TIMEOUT = timedelta(seconds=6)
ROUNDS = 20  # No worker caches a workflow, so each task replays its history. That stays short.

_FOREVER = RetryPolicy(initial_interval=timedelta(seconds=0.2), maximum_interval=timedelta(seconds=3))


class _Repeating:
    """Repeats an activity, which says in how many seconds it is due again, or None if it never is."""

    def __init__(self) -> None:
        self._woken = False

    @workflow.signal
    def wake(self) -> None:
        self._woken = True

    async def _repeat(self, agent: str, subject: str) -> None:
        for _ in range(ROUNDS):
            self._woken = False
            seconds = await self._once(agent, subject)
            if seconds is None and not self._woken:
                return
            if seconds:
                with suppress(TimeoutError):
                    await workflow.wait_condition(lambda: self._woken, timeout=seconds)
        workflow.continue_as_new(args=[agent, subject])

    async def _once(self, agent: str, subject: str) -> float | None:
        raise NotImplementedError


@workflow.defn
class Conversation(_Repeating):
    """There is one for a conversation, so one worker has it at a time. Each activity carries a whole run."""

    @workflow.run
    async def run(self, agent: str, conversation: str) -> None:
        await self._repeat(agent, conversation)

    async def _once(self, agent: str, subject: str) -> float | None:
        seconds: float | None = await workflow.execute_activity(
            "take_turn",
            args=[agent, subject],
            start_to_close_timeout=timedelta(days=365),
            heartbeat_timeout=HEARTBEAT_TIMEOUT,
            retry_policy=_FOREVER,
        )
        return seconds


@workflow.defn
class Schedule(_Repeating):
    """Its timer is Temporal's. Its times are worked out as on one machine, so clock changes are treated alike."""

    @workflow.run
    async def run(self, agent: str, trigger: str) -> None:
        await self._repeat(agent, trigger)

    async def _once(self, agent: str, subject: str) -> float | None:
        # A local activity takes no slot, so long runs cannot hold up a schedule.
        seconds: float | None = await workflow.execute_local_activity(
            "tick", args=[agent, subject], start_to_close_timeout=timedelta(seconds=60), retry_policy=_FOREVER
        )
        return seconds
