"""Times each page of the console in Chromium, for an agent with 10,000 generations and 1,000 tools.

python -m benchmarks.console

A time runs until the frame after the page's data is in the document. `click` starts at a link on another page, and
`reload` at a full load of the address, with every file fetched again. `first` is the first click on that page.
"""

import statistics
import tempfile
from pathlib import Path

from benchmarks.seeding import Size, seed
from tests.console.browsing import chromium, sign_in
from tests.support.provider import SPECS
from tests.support.served import HOOK, Served, write_manifest

SIZE, REPEATS = Size(tools=1000, generations=10_000, runs=1000, memories=1000), 3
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


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        manifest = write_manifest(folder, "big", model=SPECS["chat"], execution_mode="open", triggers=[HOOK])
        seed(folder / "home", "big", manifest, SIZE)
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
