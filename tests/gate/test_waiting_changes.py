import pytest

from selfmod import Refusal
from selfmod.core.approvals import Approval
from selfmod.core.needs import Needs
from selfmod.testing import FakeClock, ScriptedModel, call, last_text
from tests.support.agents import ADD, editing, entry, finish, until

ENTRY = call("self_prompt", action="add", label="Tone", content="Be brief.")


def queue(process, user, count, kind="change"):
    """How many of `count` more requests are taken."""
    approvals = process._toolbox.services.records.approvals
    for taken in range(count):
        key = f"{kind} {user} {taken}"
        try:
            approvals.add(
                Approval(key, kind, "Why", process._toolbox.services.clock.now(), user, None, Needs()), key
            )
        except Refusal:
            return taken
    return count


@pytest.mark.parametrize(
    "change",
    [
        ENTRY,
        call("modify_instructions", new_instructions="Be brief."),
        call("add_trigger", trigger_type="message", topic="news"),
        editing("", "Be brief.", "prompts/default/Tone.md"),
    ],
    ids=lambda change: change.name,
)
async def test_a_run_goes_on_while_a_change_for_later_waits(agent, change):
    process = await agent(change, last_text, approval="always", open_mode={"allow_identity_change": True})
    run = await process.ask("Go")
    assert (run.status, process.log()) == ("done", [])
    assert "not in force yet" in run.answer
    (item,) = process.pending()
    await process.approve(item.id)
    assert [(each.approval, each.run) for each in process.log()] == [(item.id, run.id)]


async def test_a_run_waits_for_a_change_that_also_makes_a_tool(agent):
    tool = {"path": "tools/add.py", "old_text": "", "new_text": ADD}
    process = await agent(
        editing("", "Add.", "prompts/default/Sums.md", more_edits=[tool]), approval="always"
    )
    assert (await process.ask("Go")).status == "waiting"


async def test_a_schedule_keeps_firing_while_its_change_waits(agent):
    clock, model = FakeClock(), ScriptedModel(ENTRY, otherwise="Done")
    hourly = {"type": "cron", "cron_expression": "0 * * * *", "task": "Look"}
    process = await agent(model=model, clock=clock, approval="always", triggers=[hourly])
    for fires in (1, 2):
        clock.advance(hours=1)
        await until(lambda fires=fires: len(process.runs()) == fires)
        assert (await finish(process, process.runs()[0])).status == "done"
    assert len(process.pending()) == 1


async def test_one_users_requests_do_not_keep_out_anothers(agent):
    process = await agent(approval="always")
    assert queue(process, "ann", 101) == 100
    assert "has to decide" in (await entry(process, "add", "Tone", "Be brief.", user="bob")).text
    assert "already wait" in (await entry(process, "add", "Tone", "Be brief.", user="ann")).text
    assert (queue(process, "cy", 11), queue(process, "ann", 1, "call")) == (10, 1)


async def test_guests_share_one_users_places_and_all_places_are_bounded(agent, monkeypatch):
    for name, value in {"COMMON_PLACES": 3, "USERS_SHARE": 2, "MAX_PENDING": 6}.items():
        monkeypatch.setattr(f"selfmod.store.approvals.{name}", value)
    process = await agent()
    users = ["guest:a", "guest:b", "ann", "bob", "cy"]
    assert [queue(process, user, 9, "call") for user in users] == [3, 0, 2, 1, 0]


async def test_a_users_newer_change_to_an_entry_replaces_their_waiting_one(agent):
    process = await agent(approval="always")
    for user, label, text in [
        ("ann", "Tone", "Be brief."),
        ("bob", "Tone", "Be kind."),
        ("ann", "Units", "Use metres."),
        ("ann", "Tone", "Be very brief."),
    ]:
        await entry(process, "add", label, text, user=user)
    waiting = process.pending()
    assert [item.user for item in waiting] == ["bob", "ann", "ann"]
    assert "Be very brief." in waiting[-1].diff
    for item in waiting:
        await process.approve(item.id)
    assert len(process.log()) == 3
