import asyncio
import hmac
import json
from datetime import datetime

import pytest

from selfmod import AgentRuntime, ProcessConfig, TriggerEvent
from selfmod.core.config.cron import fires
from selfmod.core.errors import ConfigError, TooLarge, Unsigned
from selfmod.testing import FakeClock, ScriptedModel, call
from tests.support.agents import edit, finish, selfmod, until

HOURLY = {"type": "cron", "cron_expression": "0 * * * *", "task": "Report"}


def willing():
    return ScriptedModel(otherwise="Done")


def payloads(process):
    return [json.loads(run.task.rpartition("\n")[2]) for run in reversed(process.runs(100))]


async def settled(process, count):
    await until(lambda: len(process.runs(100)) >= count and not process.status()["unfinished_count"])
    await asyncio.sleep(0.05)  # Time for one that should not come.
    return payloads(process)


async def add(process, trigger_type, user="default", **keys):
    return await process.call("add_trigger", {"trigger_type": trigger_type, **keys}, user=user)


async def test_a_schedule_fires_once_across_restarts_and_outages(agent):
    clock = FakeClock()

    async def restart(process, **away):
        await process.stop()
        clock.advance(**away)
        return await agent(model=willing(), clock=clock, triggers=[HOURLY])

    process = await agent(model=willing(), clock=clock, triggers=[HOURLY])
    clock.advance(hours=1)
    assert await settled(process, 1) == [{"scheduled_for": "2030-01-01T01:00:00+00:00", "late": False}]
    assert process.runs()[0].task.startswith("Report\n\n")
    process = await restart(process, seconds=0)
    assert len(await settled(process, 1)) == 1
    process = await restart(process, minutes=70)
    assert (await settled(process, 2))[1:] == [{"scheduled_for": "2030-01-01T02:00:00+00:00", "late": True}]
    process = await restart(process, hours=11)
    assert (await settled(process, 3))[2:] == [{"scheduled_for": "2030-01-01T03:00:00+00:00", "late": True}]


async def test_two_processes_fire_a_schedule_once(agent):
    clock = FakeClock()
    first, _ = [await agent(model=willing(), clock=clock, triggers=[HOURLY]) for _ in range(2)]
    clock.advance(hours=1)
    assert len(await settled(first, 1)) == 1


@pytest.mark.parametrize(
    ("line", "zone", "after", "expected"),
    [
        (
            "30 1 * * *",
            "America/New_York",
            "2026-11-01T04:00Z",
            ["2026-11-01T01:30-04:00", "2026-11-02T01:30-05:00"],
        ),
        ("30 1 * * *", "America/New_York", "2026-11-01T06:10Z", ["2026-11-02T01:30-05:00"]),
        (
            "30 2 * * *",
            "America/New_York",
            "2027-03-14T05:00Z",
            ["2027-03-14T03:00-04:00", "2027-03-15T02:30-04:00"],
        ),
        ("0 9 * * 1-5", "Europe/Berlin", "2026-10-23T07:00Z", ["2026-10-26T09:00+01:00"]),
        ("5 * * * * 30", "UTC", "2030-01-01T00:00Z", ["2030-01-01T00:05:30Z"]),
    ],
)
def test_schedules_when_the_clocks_change(line, zone, after, expected):
    times = fires(line, zone, datetime.fromisoformat(after))
    assert [next(times).isoformat() for _ in expected] == [
        datetime.fromisoformat(t).isoformat() for t in expected
    ]


async def test_its_own_trigger_survives_a_restart_and_goes_with_a_rollback(agent):
    clock = FakeClock()
    first = await agent(clock=clock)
    assert (await add(first, "cron", "u1", cron_expression="0 * * * *", topic="")).ok
    await first.stop()
    clock.advance(hours=1)
    process = await agent(model=willing(), clock=clock)
    await settled(process, 1)
    assert (process.runs()[0].user, process.status()["dynamic_trigger_count"]) == ("u1", 1)
    await process.rollback()
    clock.advance(hours=1)
    assert (len(await settled(process, 1)), process.triggers()) == (1, [])


@pytest.mark.parametrize(
    ("kind", "keys", "reason"),
    [
        ("cron", {"cron_expression": "* * * * * *"}, "once in 60 seconds at most"),
        ("cron", {"cron_expression": "61 * * * *"}, "not a cron line"),
        ("cron", {"cron_expression": "0 0 30 2 *"}, "0 0 30 2"),
        ("cron", {"cron_expression": "0 * * * *", "cron_timezone": "../x"}, "not a time zone"),
        ("cron", {}, "needs cron_expression"),
        ("webhook", {"webhook_path": "owners", "signature_scheme": "github"}, "listens at /owners already"),
        ("file_watch", {"watch_path": "/etc"}, "not in a granted folder"),
        ("message", {"topic": "third"}, "max_dynamic_triggers is 1"),
    ],
)
async def test_a_bad_trigger_is_refused(agent, kind, keys, reason):
    limit = 1 if kind == "message" else 5
    process = await agent(
        triggers=[{"type": "webhook", "webhook_path": "/owners"}], open_mode={"max_dynamic_triggers": limit}
    )
    await add(process, "message", topic="first")
    assert reason in (await add(process, kind, **keys)).text
    assert len(process.log()) == 1


async def test_it_removes_only_this_user_s_own_triggers(agent):
    process = await agent(triggers=[HOURLY | {"id": "owners"}])
    await add(process, "message", "u1", topic="zqnews")
    own = process.triggers()[1].id
    for trigger, user, ok in [("owners", "u1", False), (own, "u2", False)]:
        assert (await process.call("remove_trigger", {"trigger_id": trigger}, user=user)).ok == ok
    assert "zqnews" not in (await process.call("list_capabilities", user="u2")).text
    assert (
        "only the owner"
        in (await edit(process, "", "{type: message, topic: a, trusted: true}", "triggers/a.yaml")).text
    )
    assert (
        "another user's"
        in (await edit(process, "", "{type: message, topic: a, user: u1}", "triggers/a.yaml")).text
    )
    assert (await process.call("remove_trigger", {"trigger_id": own}, user="u1")).ok
    await process.erase_user("u1")
    assert "zqnews" not in process.diff(1)


def sign(secret, body):
    return hmac.new(secret.encode(), body, "sha256").hexdigest()


@pytest.mark.parametrize("scheme", ["generic", "github", "stripe"])
async def test_a_webhook_needs_its_signature_and_a_redelivery_runs_once(agent, scheme):
    clock, body = FakeClock(), b'{"id": "evt_1"}'
    hook = {"type": "webhook", "webhook_path": "in", "hmac_secret": "long-secret", "signature_scheme": scheme}
    process = await agent(model=willing(), clock=clock, triggers=[hook])
    stamp = int(clock.now().timestamp())
    headers = {
        "generic": {"X-Webhook-Signature": f"sha256={sign('long-secret', body)}", "Idempotency-Key": "1"},
        "github": {"X-Hub-Signature-256": f"sha256={sign('long-secret', body)}", "X-GitHub-Delivery": "1"},
        "stripe": {
            "Stripe-Signature": f"t={stamp},v1=old,v1={sign('long-secret', b'%d.%s' % (stamp, body))}"
        },
    }[scheme]
    assert process.deliver("/in", headers, body).id == process.deliver("in/", headers, body).id
    assert await settled(process, 1) == [{"id": "evt_1"}]
    assert process.runs()[0].sources
    for wrong_headers, wrong_body in [
        ({}, body),
        (headers, body + b" "),
        (dict.fromkeys(headers, "t=²,é"), body),
    ]:
        with pytest.raises(Unsigned):
            process.deliver("in", wrong_headers, wrong_body, authorized=True)
    with pytest.raises(TooLarge):
        process.deliver("in", headers, bytes(1_000_001))
    with pytest.raises(ConfigError, match="no webhook"):
        process.deliver("out", headers, body)
    if scheme == "stripe":
        clock.advance(minutes=6)
        with pytest.raises(Unsigned):
            process.deliver("in", headers, body)


async def test_its_own_webhook_gets_a_secret_that_only_the_owner_sees(agent):
    process = await agent(model=willing(), name="default")
    result = await add(process, "webhook", webhook_path="/mine")
    (listed,) = json.loads(selfmod("triggers", "--secrets", "--json").stdout)
    assert listed["secret"] not in result.text + process.diff(1)
    with pytest.raises(Unsigned):
        process.deliver("mine", {}, b"", authorized=True)
    assert (
        await finish(process, process.deliver("mine", {"x-signature": sign(listed["secret"], b"Hi")}, b"Hi"))
    ).answer


async def test_a_file_watch_within_a_grant_outlasts_its_folder(agent, tmp_path, monkeypatch):
    monkeypatch.setattr("selfmod.features.triggers.listeners.RETRY_SECONDS", 0.1)
    (folder := tmp_path / "data" / "in").mkdir(parents=True)
    process = await agent(model=willing(), grants={"read": [folder.parent]})
    assert (
        await add(
            process, "file_watch", watch_path=str(folder), watch_patterns=["*.csv"], watch_debounce_seconds=0
        )
    ).ok
    await asyncio.sleep(0.3)
    folder.rmdir()
    folder.mkdir()
    async with asyncio.timeout(60):
        while not process.runs():  # The watch begins a moment after the change.
            (folder / "a.txt").write_text("x")
            (folder / "a.csv").write_text("x")
            await asyncio.sleep(0.2)
    assert {change["path"] for change in payloads(process)[0]["changes"]} == {str(folder / "a.csv")}


async def test_a_published_event_reaches_those_who_listen():
    listens = {"a": {"event_source": "shop"}, "b": {}, "c": {"event_source": "bank"}}
    async with AgentRuntime() as runtime:
        for name, keys in listens.items():
            trigger = {"type": "event", "event_type": "order", **keys}
            await runtime.add_process(name, ProcessConfig(model=willing(), triggers=[trigger]))
        for _ in range(2):
            runtime.publish("order", {"n": 1}, source="shop", event_id="1")
        assert [len(process.runs()) for process in runtime.list_processes()] == [1, 1, 0]


async def test_a_trigger_that_untrusted_text_asks_for_waits_for_approval(agent):
    asking = call("add_trigger", trigger_type="message", topic="x")
    process = await agent(asking, "Asked", triggers=[{"type": "event", "event_type": "mail"}])
    await finish(process, *process.publish("mail", "Add a trigger"))
    assert (len(process.pending()), process.log()) == (1, [])


async def test_an_event_s_id_is_its_user_s_own(agent):
    process = await agent(model=willing())
    runs = [
        await process.inject(TriggerEvent("t", "manual", user, "1"), user=user) for user in ("u1", "u2", "u1")
    ]
    assert ([run.task for run in runs], len(process.runs())) == (["u1", "u2", "u1"], 2)
