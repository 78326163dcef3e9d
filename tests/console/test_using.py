"""An owner at work in the console."""

import pytest
from playwright.sync_api import expect

from selfmod import AgentProcess
from tests.console.browsing import go, press, sign_in
from tests.console.scenes import MANIFEST, adding_an_entry, asking_for_a_host, calling, writing_a_tool
from tests.support.agents import ADD, constant
from tests.support.provider import SPECS, Turn
from tests.support.served import CHAT

pytestmark = pytest.mark.slow

API = "/api/agents/analyst"


def say(console, text, *turns):
    console.script += turns
    console.page.get_by_label("Message", exact=True).fill(text)
    console.page.keyboard.press("Enter")


def test_only_the_owner_token_signs_in(console):
    page = console.page
    assert not page.context.cookies() and page.evaluate("localStorage.length") == 0
    press(page, "Sign out")
    for token, complaint in (("wrong", "not this server's"), (CHAT, "the chat token")):
        sign_in(page, console.served.url, token)
        expect(page.get_by_role("alert")).to_contain_text(complaint)
    assert page.evaluate("sessionStorage.length") == 0


def test_a_tool_appears_is_tried_and_is_rolled_back(console):
    page, log = console.page, console.page.get_by_role("log")
    console.open("#/analyst/chat")
    say(console, "How fast did it grow?", *writing_a_tool())
    expect(log.locator("strong", has_text="26.8% a year")).to_be_visible()
    log.get_by_text("Generation 1", exact=True).click()
    expect(log.locator(".line.added").first).to_contain_text("def growth")
    page.reload()
    expect(log).to_contain_text("26.8% a year")

    go(page, "Tools")
    page.get_by_role("link", name="growth").click()
    for name, value in (("start", "100"), ("end", "400"), ("years", "2")):
        page.get_by_label(name).fill(value)
    press(page, "Call")
    expect(page.locator("form pre")).to_have_text("100.0")

    go(page, "History")
    press(page, "Roll back all…")
    press(page, "Roll back")
    expect(page.get_by_role("article", name="Generation 2")).to_contain_text("removed")
    assert console.served.client.get(f"{API}/tools").json()["items"] == []
    press(page.get_by_role("article", name="Generation 2"), "Revert…")
    press(page, "Revert")
    expect(page.get_by_role("article", name="Generation 3")).to_contain_text("def growth")


def test_a_users_own_tool_is_tried_and_shared(console):
    page, client = console.page, console.served.client
    for user in ("ann", "bob/2"):
        body = {"user": user, "arguments": {"python_code": constant("whose", f"It is of {user}.")}}
        assert client.post(f"{API}/tools/create_tool/call", json=body).json()["ok"]
    console.open("#/analyst/tools")
    page.get_by_role("row").filter(has_text="bob/2").get_by_role("link").click()
    press(page, "Call")
    expect(page.locator("form pre")).to_have_text("It is of bob/2.")
    press(page, "Share…")
    press(page, "Share")
    expect(page.get_by_text("for every user")).to_be_visible()
    expect(page.get_by_role("button", name="Share…")).to_have_count(0)
    assert [tool["user"] for tool in client.get(f"{API}/tools").json()["items"]] == [None, "ann"]


def test_a_users_entry_is_shared(console):
    page, entry = console.page, {"action": "add", "label": "Tone", "content": "Be brief."}
    console.served.client.post(f"{API}/tools/self_prompt/call", json={"user": "ann", "arguments": entry})
    console.open("#/analyst/prompts")
    press(page, "Share…")
    press(page, "Share")
    expect(page.get_by_role("article", name="Tone")).to_contain_text("every user")


def test_settings_share_tools_and_bound_the_history(console):
    page = console.page
    console.open("#/analyst/settings")
    page.get_by_label("Share new tools").check()
    page.get_by_label("Days until an ended run").fill("30")
    for typed in ("5", "all"):
        page.get_by_label("Earlier events").fill(typed)
        press(page, "Save and restart")
        expect(page.get_by_text("The agent has restarted.")).to_be_visible()
        config = AgentProcess.from_manifest(console.manifest).config
        assert (config.open_mode.share_tools, config.retention_days) == (True, 30)
        assert config.event_history == (5 if typed == "5" else "all")


def test_a_reply_streams_and_can_be_stopped(console):
    console.open("#/analyst/chat")
    say(console, "Go on.", Turn("The first words, and then the last words.", cut="stall"))
    expect(console.page.get_by_role("log")).to_contain_text("The first words")
    press(console.page, "Stop")
    expect(console.page.get_by_role("log")).to_contain_text("The run was cancelled.")


def test_a_change_is_rejected_in_the_chat_and_another_approved(console):
    page = console.page
    console.open("#/analyst/chat")
    say(console, "Fetch the rates.", asking_for_a_host("# safe \u202e evil\n"), "I will not.")
    expect(page.get_by_role("article")).to_contain_text("# safe U+202E evil")
    press(page, "Reject…")
    page.get_by_label("Reason").fill("It hides something.")
    press(page, "Reject")
    expect(page.get_by_role("log")).to_contain_text("I will not.")
    assert "It hides something." in console.provider.requests[-1].messages[-1][1]

    say(console, "Try again.", asking_for_a_host(), "It is ready.")
    expect(page.locator("nav .count")).to_have_text("1")
    go(page, "Approvals")
    expect(page.get_by_text("Nothing here takes effect")).to_be_visible()
    expect(page.get_by_role("article")).to_contain_text("Reach the host rates.example.com")
    press(page, "Approve")
    expect(page.get_by_text("Nothing waits for you")).to_be_visible()
    go(page, "Tools")
    expect(page.get_by_role("link", name="fetch")).to_be_visible()


def test_an_irreversible_call_shows_its_exact_arguments(console):
    page, client = console.page, console.served.client
    console.manifest.write_text(MANIFEST + "budget: {tool_costs: {add: {irreversible: true}}}\n")
    client.patch(
        f"{API}/settings", json={"digest": client.get(f"{API}/settings").json()["digest"], "values": {}}
    )
    console.open("#/analyst/chat")
    say(console, "Add.", calling("create_tool", python_code=ADD), calling("add", a=2**63 + 1, b=0), "Added.")
    expect(page.get_by_role("article")).to_contain_text(str(2**63 + 1))
    press(page, "Approve")
    expect(page.get_by_role("log")).to_contain_text("Added.")


def test_entries_meet_the_rate_limit_and_are_edited(console):
    page, client = console.page, console.served.client
    console.open("#/analyst/chat")
    say(console, "Learn.", *map(adding_an_entry, ("Length", "Tone", "Third")), "I learned two.")
    expect(page.get_by_role("log")).to_contain_text("entries may change 2 times in 60 minutes")
    go(page, "Prompts")
    expect(page.get_by_text("Rate limit reached")).to_be_visible()
    expect(page.get_by_role("article", name="Sources").get_by_role("button")).to_have_count(0)

    entry = page.get_by_role("article", name="Length")
    press(entry, "Edit")
    page.get_by_label("Content").fill("Mine.")
    client.post(f"{API}/prompts/edit", json={"label": "Length", "content": "Theirs."})
    expect(page.locator("pre")).to_contain_text("Theirs.")
    press(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("has changed since you read it")
    page.keyboard.press("Escape")
    press(entry, "Edit")
    page.get_by_label("Content").fill("Mine.")
    press(page, "Save")
    expect(page.locator("pre")).to_contain_text("Mine.")
    press(entry, "Delete")
    press(page.get_by_role("dialog"), "Delete")
    expect(entry).to_have_count(0)


def test_settings_edit_the_manifest_and_an_agent_is_created(console):
    page = console.page
    console.open("#/analyst/settings")
    rate = page.get_by_label("Changes in one window")
    expect(rate).to_have_attribute("max", "20")
    rate.fill("7")
    page.get_by_label("Spawn children").check()
    press(page, "Save and restart")
    expect(page.get_by_text("The agent has restarted.")).to_be_visible()
    edited = MANIFEST.replace(
        "2  # Low, until we trust it.\n", "7  # Low, until we trust it.\n  allow_process_spawn: true\n"
    )
    assert console.manifest.read_text() == edited

    console.manifest.write_text(MANIFEST)
    rate.fill("8")
    press(page, "Save and restart")
    expect(page.get_by_role("alert")).to_contain_text("has changed since you read it")
    press(page, "Discard and read again")
    expect(rate).to_have_value("2")

    go(page, "Agents")
    press(page, "Create an agent")
    page.get_by_label("Name").fill("scout")
    page.get_by_label("Model").fill(SPECS["chat"])
    press(page, "Create")
    go(page, "Chat")
    say(console, "Hello.", "Scout here.")
    expect(page.get_by_role("log")).to_contain_text("Scout here.")


def test_hostile_text_stays_text(console):
    page = console.page
    markup = '<img src="/pixel" onerror="document.title=1"><script>document.title=1</script>'
    links = "![a](https://example.com/a.png) [b](javascript:alert(1)) [bank](https://example.com/c) [d](/api)"
    console.open("#/analyst/chat")
    turns = (
        adding_an_entry("<b>Label", markup),
        calling("store_memory", content=markup),
        f"{links}\n\n{markup}",
    )
    say(console, markup, *turns)
    expect(page.get_by_role("log")).to_contain_text("bank (https://example.com/c)")
    expect(page.locator(".markdown a")).to_have_text(["https://example.com/a.png", "https://example.com/c"])
    for name in ("Chat", "History", "Prompts", "Memories", "Runs"):
        if name != "Chat":
            go(page, name)
        expect(page.get_by_role("heading", level=1)).to_have_text(name)
        expect(page.get_by_role("main")).to_contain_text(markup)
        expect(page.locator("main :is(img, script, b, iframe)")).to_have_count(0)


def test_a_lost_connection_is_shown_and_heals(console):
    page = console.page
    console.open("#/analyst/tools")
    expect(page.get_by_text("No tools yet")).to_be_visible()
    console.served.process.kill()
    console.served.process.wait()
    expect(page.get_by_role("alert")).to_contain_text("connection to the server is lost")
    with console.serve("--port", console.served.client.base_url.port) as again:
        console.script += writing_a_tool()
        again.client.post(f"{API}/tasks", json={"task": "Go."})
        expect(page.get_by_role("link", name="growth")).to_be_visible()
        expect(page.get_by_role("alert")).to_have_count(0)
