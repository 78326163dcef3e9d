"""Runs in the measured process: starts agents of one product, and injects the events that it reads from stdin."""

import asyncio
import json
import sys
import time
from pathlib import Path

product, count, history, folder = sys.argv[1], int(sys.argv[2]), sys.argv[3] == "keep", sys.argv[4]
servers = json.loads(sys.argv[5])

if product == "selfmod":
    from selfmod import AgentProcess, ProcessConfig, TriggerEvent

    extra = {}
else:
    from promptise.runtime import AgentProcess, ProcessConfig
    from promptise.runtime.triggers.base import TriggerEvent

    extra = {
        "journal": {"level": "full", "backend": "file", "path": folder},
        "context": {"conversation_history": history, "conversation_max_messages": 1000},
    }


def resident_kib() -> int:
    return int(Path("/proc/self/statm").read_text().split()[1]) * 4


async def main() -> None:
    model = "openai-chat:gpt-4.1-mini" if product == "selfmod" else "openai:gpt-4.1-mini"
    if product == "selfmod" and history:
        extra["event_history"] = "all"  # As the peer does, so that both send the same conversations.
    config = ProcessConfig(model=model, instructions="Help.", execution_mode="open", servers=servers, **extra)
    agents = [AgentProcess(name=f"agent-{number}", config=config) for number in range(count)]
    await agents[0].start()
    began, before = time.perf_counter(), resident_kib()
    for agent in agents[1:]:
        await agent.start()
    print(json.dumps({"seconds": time.perf_counter() - began, "kib": resident_kib() - before}), flush=True)

    reader = asyncio.StreamReader()
    await asyncio.get_running_loop().connect_read_pipe(
        lambda: asyncio.StreamReaderProtocol(reader), sys.stdin
    )
    async for line in reader:
        number, task = json.loads(line)
        trigger = "bench" if history else str(time.perf_counter_ns())
        await agents[number].inject(
            TriggerEvent(trigger_id=trigger, trigger_type="manual", payload={"task": task})
        )
    for agent in agents:
        await agent.stop()


asyncio.run(main())
