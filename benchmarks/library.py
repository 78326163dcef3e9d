"""How often `find_tools` puts the right one of 1,000 tools in its top five, and how long a search takes.

python benchmarks/library.py [REQUESTS.tsv]
"""

import asyncio
import json
import statistics
import sys
import tempfile
import time
from pathlib import Path

from selfmod import AgentProcess, ProcessConfig
from selfmod.evolve import import_tree

DATA = Path(__file__).parent / "tasks"


def rows(file: Path) -> list[list[str]]:
    return [line.split("\t") for line in file.read_text("utf-8").splitlines()]


def write_tools(folder: Path) -> None:
    (folder / "tools").mkdir(parents=True)
    for number, (signature, description) in enumerate(rows(DATA / "library-tools.tsv")):
        file = folder / "tools" / f"{signature.partition('(')[0]}.py"
        file.write_text(f"def {signature}:\n    {description!r}\n    return {number}\n", "utf-8")


async def measure(agent: AgentProcess, requests: list[list[str]]) -> tuple[list[int], list[float]]:
    """The place of the right tool for each request, or 0 if it was not found, and each search's time."""
    places, times = [], []
    for name, request in requests:
        began = time.perf_counter()
        result = await agent.call("find_tools", {"query": request})
        times.append(time.perf_counter() - began)
        found = [tool["name"] for tool in json.loads(result.text)] if result.text.startswith("[") else []
        places.append(found.index(name) + 1 if name in found else 0)
    return places, times


async def main(requests: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        write_tools(Path(folder, "tree"))
        for label, by_meaning in (("default", True), ("after a restart", True), ("words alone", False)):
            config = ProcessConfig(library={"search_by_meaning": by_meaning})
            async with AgentProcess("library", config, home=Path(folder, "home")) as agent:
                began = time.perf_counter()
                if await import_tree(agent, Path(folder, "tree")):
                    print(f"import: {time.perf_counter() - began:.1f} s")
                places, times = await measure(agent, rows(requests))
            print(
                f"{label}: first {places.count(1)}, top five {sum(map(bool, places))}, of {len(places)}; "
                f"first search {times[0]:.1f} s, median {statistics.median(times) * 1000:.1f} ms"
            )


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1]) if sys.argv[1:] else DATA / "library-test.tsv"))
