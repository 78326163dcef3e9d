"""An owner who holds, restarts and tidies an agent from the console."""

import pytest
from playwright.sync_api import expect

from tests.console.browsing import go, press
from tests.support.agents import selfmod
from tests.support.doubling import DOUBLE, as_jsonl, doubling
from tests.support.provider import Provider, Turn
from tests.support.served import wait_for

pytestmark = pytest.mark.slow

API = "/api/agents/analyst"
STALL = Turn("The first words, and then the last words.", cut="stall")


def queue(console, task):
    return console.served.client.post(f"{API}/tasks", json={"task": task, "mode": "queue"}).json()["id"]


def status(page):
    return page.locator("main .meta .badge").first


def test_memories_are_paged_searched_and_forgotten(console):
    page, cards = console.page, console.page.get_by_role("article")
    facts = ["The zebra is called Otto.", *(f"Shelf {n} holds part {n * 7919}." for n in range(25))]
    console.script += [Turn("", [("store_memory", {"content": fact}) for fact in facts]), "Noted."]
    run = console.served.client.post(f"{API}/tasks", json={"task": "Remember."}).json()
    assert run["status"] == "done", run["error"]
    console.open("#/analyst/memories")
    expect(cards).to_have_count(25)
    press(page, "Next")
    expect(cards).to_contain_text(["zebra"])
    page.get_by_label("Search memories").fill("190056")
    page.keyboard.press("Enter")
    expect(cards).to_contain_text(["Shelf 24"])
    press(cards, "Forget…")
    press(page, "Forget")
    expect(page.get_by_text("No memory matches")).to_be_visible()
    page.get_by_label("Search memories").fill("")
    expect(cards).to_have_count(25)


def test_a_run_is_paused_resumed_stopped_and_retried(console):
    page = console.page
    press(page, "Suspend")
    expect(page.get_by_role("article")).to_contain_text("suspended")
    console.script += [STALL, "Done at last."]
    console.open(f"#/analyst/runs/{queue(console, 'Go.')}")
    press(page, "pause")
    expect(page.get_by_role("button", name="resume")).to_be_visible()
    page.reload()
    expect(page.get_by_text("It will pause before its next step.")).to_be_visible()
    go(page, "Agents")
    press(page, "Resume")
    console.open("#/analyst/runs")
    page.get_by_role("link", name="Go.").click()
    expect(status(page)).to_have_text("waiting: paused")
    press(page, "resume")
    wait_for(lambda: console.provider.requests)
    press(page, "stop")
    press(page, "retry")
    expect(status(page)).to_have_text("done")
    expect(page.get_by_role("main")).to_contain_text("Done at last.")


def test_a_run_carries_on_after_settings_are_saved(console):
    page = console.page
    console.script += [STALL, "Carried on."]
    run = queue(console, "Go.")
    wait_for(lambda: console.provider.requests)
    console.open("#/analyst/settings")
    page.get_by_label("Changes in one window").fill("7")
    press(page, "Save and restart")
    expect(page.get_by_text("The agent has restarted.")).to_be_visible()
    console.open(f"#/analyst/runs/{run}")
    expect(page.get_by_role("main")).to_contain_text("Carried on.")


def test_a_suspended_agent_starts_nothing_when_settings_are_saved(console):
    page, client = console.page, console.served.client
    press(page, "Suspend")
    expect(page.get_by_role("article")).to_contain_text("suspended")
    console.script += ["Too soon."]
    run = queue(console, "Go.")
    console.open("#/analyst/settings")
    page.get_by_label("Changes in one window").fill("7")
    press(page, "Save and restart")
    expect(page.get_by_text("The agent has restarted.")).to_be_visible()
    page.wait_for_timeout(1000)
    assert client.get(f"{API}/runs/{run}").json()["wait"]["reason"] == "suspended"
    assert not console.provider.requests


def test_a_link_does_not_drop_unsaved_settings(console):
    page = console.page
    console.open("#/analyst/settings")
    page.get_by_label("Changes in one window").fill("7")
    expect(page.get_by_text("1 change to")).to_be_visible()
    go(page, "Tools")  # Playwright declines the question.
    expect(page.get_by_label("Changes in one window")).to_have_value("7")
    page.once("dialog", lambda dialog: dialog.accept())
    go(page, "Tools")
    expect(page.get_by_role("heading", name="Tools", level=1)).to_be_visible()


def test_the_theme_is_switched_and_kept(console):
    page = console.page
    light = page.evaluate("getComputedStyle(document.body).color")
    press(page, "Switch theme")
    page.reload()
    expect(page.locator("body")).not_to_have_css("color", light)
    press(page, "Switch theme")
    expect(page.locator("body")).to_have_css("color", light)


def test_a_generation_from_improve_shows_its_scores(console, tmp_path):
    def turn(seen):
        role, text = seen.messages[-1]
        if role == "tool" or "double" in seen.tools:
            return text if role == "tool" else Turn(calls=[("double", {"n": int(text[7:-1])})])
        return (
            Turn(calls=[("create_tool", {"python_code": DOUBLE})])
            if "create_tool" in seen.tools
            else "No idea."
        )

    with Provider(turn) as provider:
        tasks = as_jsonl(tmp_path / "t.jsonl", doubling())
        done = selfmod(
            "improve", tasks, "-a", console.manifest, "--out", tmp_path / "report", env=provider.env
        )
    assert (done.returncode, "Test after: 6 of 6" in done.stdout) == (0, True), done.stderr
    console.open("#/analyst/history")
    expect(console.page.get_by_text("right on 0 → 6 of 6 unseen tasks")).to_be_visible()
