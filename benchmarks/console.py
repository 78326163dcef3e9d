"""Times each page of the console in Chromium, for an agent with 10,000 generations and 1,000 tools.

python -m benchmarks.console

A time runs until the frame after the page's data is in the document. `click` starts at a link on another page, and
`reload` at a full load of the address, with every file fetched again. `first` is the first click on that page.
"""

import statistics
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

from selfmod.core.memory import Memory
from selfmod.core.messages import Reply, UserMessage
from selfmod.core.runs import Run
from selfmod.core.tree import Check, Generation, Patch
from selfmod.store import Store
from tests.console.browsing import chromium, sign_in
from tests.support.provider import SPECS
from tests.support.served import HOOK, Served, write_manifest

GENERATIONS, TOOLS, RUNS, REPEATS = 10_000, 1_000, 1_000, 3
TOOL = 'def tool_{0}(x: int) -> int:\n    """Add {1}.\n\n    >>> tool_{0}(0)\n    {1}\n    """\n    return x + {1}\n'
PAGES = {
    "": ".cards .stat",
    "big/chat/default/c0": ".turn",
    "big/history": ".timeline .diff",
    "big/history/5000": ".timeline .diff",
    "big/approvals": ".empty",
    "big/prompts": ".columns:has(article) pre",
    "big/tools": "tbody tr",
    "big/tools/tool_500": "pre ~ pre",
    "big/triggers": "dl",
    "big/memories": "article",
    "big/runs": "main:has(.chart i) tbody tr",
    "big/runs/run0": ".step",
    "big/settings": ".setting",
}
SHOWN = """async ([selector, address]) => {
    const start = address ? performance.now() : 0;
    if (address) location.hash = address;
    do await new Promise(requestAnimationFrame); while (!document.querySelector(selector));
    await new Promise(resolve => setTimeout(resolve));
    return performance.now() - start;
}"""


def seed(home: Path, manifest: Path) -> None:
    start = datetime.now(UTC) - timedelta(days=7)
    with Store(home) as store:
        store.register("big", manifest)
        records = store.records("big")
        for number in range(RUNS):
            run = Run(f"run{number}", "default", f"c{number % 50}", f"Task {number}", start, "done", "Done.")
            records.runs.add(run, "")
            for body in (UserMessage(run.task), Reply(run.answer)):
                records.journal.append(run, body, start)
            records.memories.add(
                "default", Memory(0, "default", f"Fact {number}", (), (), run.id, start), 10**6
            )
        for number in range(1, GENERATIONS + 1):
            path, text = f"tools/tool_{number % TOOLS}.py", TOOL.format(number % TOOLS, number)
            if number <= 10:
                path, text = f"prompts/default/Entry {number}.md", "Be brief.\n"
            reason, time = f"Change {path}", start + timedelta(minutes=number)
            checks, origin = (Check(path, "doctests", True),), f"run{number * RUNS // (GENERATIONS + 1)}"
            new = Generation(number, "agent", "change", reason, time, (path,), checks, "default", origin)
            records.history.commit(Patch({path: text}, number - 1, "agent", reason), new)


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        manifest = write_manifest(folder, "big", model=SPECS["chat"], execution_mode="open", triggers=[HOOK])
        seed(folder / "home", manifest)
        with Served(manifest, home=folder / "home", log=folder / "log") as served, chromium() as browser:
            status = served.client.get("/api/agents/big").json()
            print(f"{status['generation']:,} generations, {status['custom_tool_count']:,} tools; in ms")
            print(
                f"{'page':22}{'first':>8}{'click':>8}{'reload':>8}  (medians of {REPEATS}, but for the first)"
            )
            page = browser.new_page()
            sign_in(page, served.url)
            page.wait_for_selector(PAGES[""])
            for address, selector in PAGES.items():
                away, clicks, reloads = "" if address else "big/approvals", [], []
                for _ in range(1 + REPEATS):
                    page.evaluate(SHOWN, [PAGES[away], f"#/{away}"])
                    clicks.append(page.evaluate(SHOWN, [selector, f"#/{address}"]))
                for _ in range(REPEATS):
                    page.reload(wait_until="commit")
                    reloads.append(page.evaluate(SHOWN, [selector, None]))
                times = clicks[0], statistics.median(clicks[1:]), statistics.median(reloads)
                print(
                    f"{address.removeprefix('big/') or 'agents':22}" + "".join(f"{t:8.0f}" for t in times),
                    flush=True,
                )


if __name__ == "__main__":
    main()
