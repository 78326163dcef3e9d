"""Times `search_memory` over many memories of one user.

python benchmarks/memory.py [COUNT]

The texts are synthetic: 8 to 30 words each, drawn by Zipf's law from 50,000 made-up words.
"""

import asyncio
import random
import statistics
import string
import sys
import tempfile
import time
from datetime import UTC, datetime
from itertools import accumulate

from selfmod import AgentProcess, ProcessConfig
from selfmod.core.memory import Memory
from selfmod.store import Store


async def main(count: int) -> None:
    rng = random.Random(0)
    vocabulary = ["".join(rng.choices(string.ascii_lowercase, k=rng.randint(3, 10))) for _ in range(50_000)]
    weights = list(accumulate(1 / rank for rank in range(1, len(vocabulary) + 1)))

    def text(words: int) -> str:
        return " ".join(rng.choices(vocabulary, cum_weights=weights, k=words))

    with tempfile.TemporaryDirectory() as home:
        async with AgentProcess("bench", ProcessConfig(execution_mode="open"), home=home) as process:
            with Store(process.home) as store:
                memories = store.records("bench").memories
                for _ in range(count):
                    memories.add(
                        "default",
                        Memory(0, "default", text(rng.randint(8, 30)), (), (), None, datetime.now(UTC)),
                        count,
                    )
            cases = {
                "search, 3 words": ("search_memory", [{"query": text(3)} for _ in range(200)]),
                "search, 12 words": ("search_memory", [{"query": text(12)} for _ in range(200)]),
                "store": ("store_memory", [{"content": text(15)} for _ in range(20)]),
                "forget": ("forget_memory", [{"memory_id": number} for number in range(1, 6)]),
            }
            for name, (tool, calls) in cases.items():
                times = []
                for arguments in calls:
                    began = time.perf_counter()
                    result = await process.call(tool, arguments)
                    times.append((time.perf_counter() - began) * 1000)
                    assert result.ok, result.text
                print(f"{name}: median {statistics.median(times):.1f} ms, slowest {max(times):.1f} ms")


if __name__ == "__main__":
    asyncio.run(main(int(sys.argv[1]) if len(sys.argv) > 1 else 100_000))
