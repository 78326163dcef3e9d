"""Months of work on a fake clock: is anything lost or done twice, and does anything grow?

python benchmarks/soak.py [DAYS]

One agent has a minutely schedule, a webhook and 200 users. The model is a script, and the settings are the defaults
but for a lower cost for a day. The first and the last day are alike and quiet, so that they can be compared.
"""

import asyncio
import json
import logging
import os
import random
import re
import sqlite3
import sys
import tempfile
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from selfmod import AgentProcess, ProcessConfig
from selfmod.core.errors import Outage, Rejected
from selfmod.testing import FakeClock, Reply, ToolResult, Usage, call
from tests.support.served import HOOK, signed

USERS, MINUTES = 200, 24 * 60
HOOK_EVERY, FLOOD = 5, 1500
DOLLARS_A_TOKEN, DOLLARS_A_DAY = 1e-6, 8


class Script:
    """Records each webhook's number with a tool, and then answers. It keeps no request."""

    name = "script"

    def __init__(self) -> None:
        self.down = False
        self.event_tokens = 0

    async def context_window(self, emit):
        return 128_000

    async def reply(self, request, emit):
        await asyncio.sleep(0)
        text = "\n".join(message.text for message in request.messages)
        if self.down:
            raise Outage("The provider is down.")
        if "forbidden" in text:
            raise Rejected("The content filter was triggered.")
        tokens = len(request.system + text + json.dumps([vars(tool) for tool in request.tools])) // 4
        self.event_tokens += tokens if " trigger " in text else 0
        usage = Usage(tokens, 10, tokens * DOLLARS_A_TOKEN)
        if (number := re.search(r'"number": (\d+)', text)) and not isinstance(
            request.messages[-1], ToolResult
        ):
            return Reply(calls=(call("record", number=int(number[1])),), usage=usage)
        return Reply("All is in order.", usage=usage)

    async def close(self):
        """There is nothing to release."""


class Soak:
    def __init__(self, home: str) -> None:
        self.home, self.clock, self.model, self.random = home, FakeClock(), Script(), random.Random(0)
        self.sent, self.refused, self.effects = 0, set(), bytearray(1_000_000)
        self.seen = Counter()

    async def start(self) -> None:
        async def record(number: int) -> str:
            self.effects[number] += 1
            return "Recorded."

        config = ProcessConfig(
            model=self.model,
            execution_mode="open",
            tools=[record],
            triggers=[{"type": "cron", "cron_expression": "* * * * *", "task": "Check the queue."}, HOOK],
            budget={"max_cost_per_day": DOLLARS_A_DAY},
        )
        self.agent = AgentProcess("soak", config, home=self.home, clock=self.clock)
        await self.agent.start()

    def webhook(self, forbidden: bool = False) -> None:
        """Each is delivered twice, as senders do."""
        body = json.dumps({"number": self.sent, "text": "forbidden" if forbidden else "x" * 2000}).encode()
        for _ in range(2):
            self.agent.deliver("/in", signed(body, str(self.sent)), body)
        self.refused |= {self.sent} if forbidden else set()
        self.sent += 1

    async def settle(self) -> None:
        """Until every trigger's queue is empty or waits."""
        runs = self.agent._toolbox.services.records.runs
        conversations = [f"trigger:{each.id}" for each in self.agent.triggers()]
        for _ in range(5):  # The schedule wakes.
            await asyncio.sleep(0)
        while any(
            (turn := runs.turn("default", name, self.clock.now())) and not turn.held for name in conversations
        ):
            for _ in range(10):
                await asyncio.sleep(0)

    async def day(self, number: int, quiet: bool) -> None:
        outage = range(0) if quiet or number % 3 else range(start := self.random.randrange(1100), start + 240)
        flood = None if quiet or number % 10 != 5 else self.random.randrange(600)
        restarts = () if quiet else self.random.sample(range(0, MINUTES, HOOK_EVERY), 2)
        self.seen.update(outages=bool(outage), floods=flood is not None, restarts=len(restarts))
        spent = False
        for minute in range(MINUTES):
            self.model.down = minute in outage
            self.clock.advance(minutes=1)
            for _ in range((minute % HOOK_EVERY == 0) + (FLOOD if minute == flood else 0)):
                self.webhook(forbidden=not quiet and self.random.random() < 0.01)
            if minute in restarts:  # In the middle of whatever is going on.
                for _ in range(self.random.randrange(20)):
                    await asyncio.sleep(0)
                await self.agent.stop()
                await self.start()
            if minute % 7 == 0 and (user := minute // 7) < USERS:
                run = await self.agent.ask(
                    "How are things?", user=f"user{user}", conversation=f"day {number}"
                )
                spent |= run.status == "stopped"
            await self.settle()
        self.seen.update(spent_budgets=spent)


def resident_mib() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20


async def main(days: int = 90) -> None:
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as home:
        soak, figures = Soak(home), []
        await soak.start()
        await soak.agent.ask("This loads the code.")
        for day in range(1, days + 1):
            tokens, cpu, runs = (
                soak.model.event_tokens,
                time.process_time(),
                soak.agent.status()["invocation_count"],
            )
            await soak.day(day, quiet=day == 1 or day > days - 2)
            runs = soak.agent.status()["invocation_count"] - runs
            tokens, cpu = (
                (soak.model.event_tokens - tokens) / (runs - USERS),
                (time.process_time() - cpu) / runs,
            )
            figures.append((tokens, cpu, resident_mib()))
            if day in (1, 2) or day % 10 == 0 or day == days:
                print(
                    f"day {day}: {runs:,} runs, {tokens:,.0f} tokens an event, {cpu * 1000:.2f} ms a run, "
                    f"{resident_mib():.0f} MiB",
                    flush=True,
                )
        status = soak.agent.status()
        aside = {int(re.search(r'"number": (\d+)', run.task)[1]) for run in soak.agent.set_aside(100_000)}
        await soak.agent.stop()
        with closing(sqlite3.connect(f"{home}/selfmod.db")) as store:
            fires, times = store.execute(
                "SELECT count(*), count(DISTINCT task) FROM runs WHERE \"trigger\" LIKE 'cron%' AND status = 'done'"
            ).fetchone()
    lost = sum(not soak.effects[n] for n in range(soak.sent) if n not in soak.refused)
    twice = sum(count > 1 for count in soak.effects) + fires - times
    growth = [last / first - 1 for first, last in zip(figures[0], figures[-1], strict=True)]
    print(
        f"{status['invocation_count']:,} runs, {fires:,} fires, {soak.sent:,} webhooks, "
        f"{len(soak.refused)} refused, {dict(soak.seen)}"
    )
    print(
        f"lost: {lost}, done twice: {twice}, unfinished: {status['unfinished_count']}, set aside: {len(aside)}"
    )
    print(
        f"from the first day to the last: tokens {growth[0]:+.1%}, CPU {growth[1]:+.1%}, "
        f"memory {growth[2]:+.1%} (target: within 20%)"
    )
    sys.exit(bool(lost or twice or status["unfinished_count"] or aside != soak.refused or max(growth) > 0.2))


if __name__ == "__main__":
    asyncio.run(main(*map(int, sys.argv[1:])))
