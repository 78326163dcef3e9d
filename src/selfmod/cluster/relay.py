"""Tells Temporal of the runs and schedules that the store holds. Telling it twice does no harm."""

import asyncio
import logging
import time
from datetime import UTC, datetime, timedelta

from temporalio.client import Client
from temporalio.service import RPCError, RPCStatusCode

from selfmod.cluster.activities import REFLECTION
from selfmod.core.digest import digest
from selfmod.core.errors import StoreError
from selfmod.features.triggers import Trigger
from selfmod.runtime.running_agent import RunningAgent
from selfmod.runtime.shared_resources import Host
from selfmod.store.temporal_outbox import BATCH, TemporalOutbox

POLL_SECONDS = 0.1
RETRY_SECONDS = 1
SCHEDULE_REMINDER_SECONDS = 600
WITNESS_SECONDS = 5
AT_ONCE = 10
_TIMEOUT = timedelta(seconds=4)

log = logging.getLogger("selfmod")


class Relay:
    def __init__(self, host: Host[RunningAgent], client: Client, queue: str) -> None:
        self._host, self._client, self._queue = host, client, queue
        self._turns = TemporalOutbox(host.store.database)
        self._looked: object = None
        self._places = asyncio.Semaphore(AT_ONCE)
        # One schedule's workflow, and when to look for it. If it is gone, Temporal has lost its state.
        self._witness: tuple[str, float] | None = None
        self._schedules: dict[str, tuple[int | None, float, set[Trigger | str]]] = {}

    async def keep_telling(self) -> None:
        complaint = ""
        while True:
            try:
                full = await self._tell_of_runs()
                await self._tell_of_schedules()
                complaint = ""
                await asyncio.sleep(0 if full else POLL_SECONDS)
            except (StoreError, RPCError) as error:
                if not complaint:
                    complaint = (
                        str(error) if isinstance(error, StoreError) else f"Temporal does not answer: {error}."
                    )
                    log.warning("%s Work goes on when it is back.", complaint)
                await asyncio.sleep(RETRY_SECONDS)

    async def _tell_of_runs(self) -> bool:
        """Returns whether there may be more."""
        if (moment := (self._host.store.database.pulse(), int(time.monotonic()))) == self._looked:
            return (
                False  # While nothing is written, only the clock can make a run due. Once a second is enough.
            )
        self._looked = moment
        news = self._turns.news(self._host.agents, now := datetime.now(UTC))
        if news:
            await self._wake("Conversation", {(each.agent, each.conversation) for each in news})
            self._turns.told(news, now)
        return len(news) == BATCH

    async def _tell_of_schedules(self) -> None:
        """One whose trigger is gone ends at its next tick."""
        if self._witness and time.monotonic() > self._witness[1]:
            self._witness = (self._witness[0], time.monotonic() + WITNESS_SECONDS)
            try:
                await self._client.get_workflow_handle(self._witness[0]).describe(rpc_timeout=_TIMEOUT)
            except RPCError as error:
                if error.status != RPCStatusCode.NOT_FOUND:
                    raise
                self._witness, self._schedules = None, {}
        deadline = time.monotonic() + POLL_SECONDS  # Thousands of agents must not hold up the runs.
        for name, running in list(self._host.agents.items()):
            generation, until, told = self._schedules.get(name, (-1, 0, set()))
            if time.monotonic() > until:
                until, told = time.monotonic() + SCHEDULE_REMINDER_SECONDS, set()
            elif generation == running.generation:
                continue
            generation = running.generation
            wanted: set[Trigger | str] = {
                each for each in running.triggers.active().values() if each.config.type == "cron"
            }
            wanted |= {REFLECTION} if running.reflects else set()
            await self._wake("Schedule", {(name, getattr(each, "id", REFLECTION)) for each in wanted - told})
            self._schedules[name] = (generation, until, wanted)
            if time.monotonic() > deadline:
                return

    async def _wake(self, workflow: str, subjects: set[tuple[str, str]]) -> None:
        async def wake(agent: str, subject: str) -> None:
            async with self._places:
                started = await self._client.start_workflow(
                    workflow,
                    args=[agent, subject],
                    id=f"{self._queue}-{digest(workflow, agent, subject)[:32]}",
                    task_queue=self._queue,
                    task_timeout=_TIMEOUT,
                    start_signal="wake",
                    rpc_timeout=_TIMEOUT,
                )
            if workflow == "Schedule":
                self._witness = (started.id, time.monotonic() + WITNESS_SECONDS)

        for outcome in await asyncio.gather(*(wake(*each) for each in subjects), return_exceptions=True):
            if outcome:
                raise outcome
