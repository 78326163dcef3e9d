"""An agent with something to show on every page."""

from tests.support.agents import FETCH, declaring
from tests.support.provider import SPECS, Turn

MANIFEST = f"""\
# The team's analyst.
name: analyst
model: ${{ANALYST_MODEL:-{SPECS["chat"]}}}
instructions: |
  You answer questions about numbers. Write a tool when you need one.
execution_mode: open
prompts:
  Sources: Say where each figure comes from.
open_mode:
  self_prompt_rate_limit: 2  # Low, until we trust it.
triggers:
  - {{type: cron, cron_expression: "0 9 29 2 *", task: Summarize the last four years.}}
  - {{type: webhook, webhook_path: /orders, hmac_secret: hook-secret, task: Check the order's total.}}
"""
GROWTH = '''def growth(start: float, end: float, years: int) -> float:
    """The compound yearly growth, in percent.

    >>> growth(100, 121, 2)
    10.0
    """
    return round(((end / start) ** (1 / years) - 1) * 100, 1)
'''
MENDED = GROWTH.replace(
    "    return", '    if start <= 0:\n        raise ValueError("start must be above 0")\n    return'
)


def calling(name, text="", **arguments):
    return Turn(text, [(name, arguments)])


def writing_a_tool():
    return [
        calling("create_tool", "I have no tool for that, so I will write one.", python_code=GROWTH),
        calling("growth", start=120, end=310, years=4),
        "Revenue grew by **26.8% a year**, from 120 to 310 over four years.",
    ]


def adding_an_entry(label, content="Answer in one or two sentences."):
    return calling("self_prompt", action="add", label=label, content=content)


def asking_for_a_host(comment=""):
    """The tool is never called, so the host is never reached."""
    return calling("create_tool", python_code=declaring(comment + FETCH, hosts=["rates.example.com"]))


def fill(client, script):
    """Returns the address of each page."""
    script += [
        *writing_a_tool(),
        adding_an_entry("Length"),
        calling("store_memory", content="The financial year ends in March.", tags=["finance"]),
        calling("update_tool", tool_name="growth", python_code=MENDED, reason="Refuse a start of zero"),
        "Noted, and `growth` now refuses a start of zero.",
        asking_for_a_host(),
    ]
    tasks = [
        ("c", "Revenue went from 120 to 310 in four years. How fast did it grow?"),
        ("c", "Keep answers short. Our year ends in March, and some products start at zero."),
        ("d", "Fetch today's exchange rates."),
    ]
    runs = [
        client.post("/api/agents/analyst/tasks", json={"conversation": c, "task": t}).json() for c, t in tasks
    ]
    assert [run["status"] for run in runs] == ["done", "done", "waiting"]
    pages = [
        "chat/default/c",
        "history",
        "approvals",
        "prompts",
        "tools",
        "tools/growth",
        "triggers",
        "memories",
    ]
    return ["#/", *(f"#/analyst/{page}" for page in [*pages, "runs", f"runs/{runs[0]['id']}", "settings"])]
