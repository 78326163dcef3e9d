"""The meta-tools for triggers, MCP servers, child processes, messages and the mission."""

import json
from collections.abc import Callable, Sequence
from dataclasses import asdict

from selfmod.core.config import ProcessConfig
from selfmod.core.errors import Refusal
from selfmod.core.messages import Json
from selfmod.core.surroundings import TRIGGER_KEYS, ChildConfig, ServerConfig, TriggerConfig
from selfmod.core.text import clip
from selfmod.core.wiring import Wire, user_of, validated, wire_path, wire_text
from selfmod.gate.wires import in_force
from selfmod.toolbox.mission import mission_state
from selfmod.toolbox.tool import Caller, meta_tool, text

_LIST = {"type": "array", "items": text()}
_TRIGGER = {
    "task": text("What to do when it fires."),
    "cron_expression": text("5 fields."),
    "cron_timezone": text(),
    "webhook_path": text(),
    "signature_scheme": {"type": "string", "enum": ["generic", "github", "stripe"]},
    "watch_path": text("A granted folder."),
    "watch_patterns": _LIST,
    "watch_events": _LIST,
    "watch_debounce_seconds": {"type": "number"},
    "event_type": text(),
    "event_source": text(),
    "topic": text(),
}
_TYPE = {"type": "string", "enum": list(TRIGGER_KEYS)}


def _may(flag: str) -> Callable[[ProcessConfig], bool]:
    return lambda config: config.is_open and getattr(config.open_mode, flag)


def _trigger(caller: Caller, given: dict[str, Json]) -> dict[str, Json]:
    """Models fill in every key that they are shown, so those of other types are dropped."""
    kind = given.get("trigger_type") or given.get("type")
    others = {key for keys in TRIGGER_KEYS.values() for key in keys} - {*TRIGGER_KEYS.get(str(kind), ())}
    kept = {
        key: value
        for key, value in given.items()
        if key not in (*others, "trigger_type") and value not in ("", [], None)
    }
    return {"type": kind, **kept, "user": caller.user}


async def _put(caller: Caller, name: str, wire: Wire, reason: str) -> None:
    path, new = wire_path(type(wire), name), wire_text(wire)
    old = caller.kit.records.history.tree().files.get(path)
    if old not in (None, new):
        raise Refusal(f"the name {name} is taken. Choose another, or change {path} with edit_source.")
    if old is None:
        await caller.submit({path: new}, reason)


@meta_tool(
    "Have yourself woken by a schedule, a webhook, a file's change, an event or a message. Give the keys of that type.",
    {"trigger_type": _TYPE},
    _TRIGGER,
    permitted=_may("allow_trigger_management"),
    changes=True,
)
async def add_trigger(caller: Caller, **given: Json) -> str:
    trigger = validated(TriggerConfig, _trigger(caller, given))
    assert isinstance(trigger, TriggerConfig)
    await _put(caller, trigger.key, trigger, f"Add the trigger {trigger.key}")
    secret = " The owner finds its secret with `selfmod triggers`." if trigger.type == "webhook" else ""
    return f"The trigger {trigger.key} is set.{secret}"


@meta_tool(
    "Remove a trigger that you added.",
    {"trigger_id": text()},
    permitted=_may("allow_trigger_management"),
    changes=True,
)
async def remove_trigger(caller: Caller, trigger_id: str) -> str:
    if not caller.committed():
        if any(each.key == trigger_id for each in caller.kit.config.triggers):
            raise Refusal(f"{trigger_id} is the owner's. You cannot remove it.")
        path = wire_path(TriggerConfig, trigger_id)
        source = caller.kit.records.history.tree().files.get(path)
        if source is None or user_of(path, source) != caller.user:
            raise Refusal(f"you have no trigger {clip(trigger_id, 100)}. list_capabilities lists them.")
        await caller.submit({path: None}, f"Remove the trigger {trigger_id}")
    return f"The trigger {trigger_id} is removed."


@meta_tool(
    "Connect an MCP server, and gain its tools.",
    {"server_name": text(), "url": text()},
    {"transport": text("http, the default.")},
    permitted=_may("allow_mcp_connect"),
    changes=True,
)
async def connect_mcp_server(caller: Caller, server_name: str, url: str, transport: str = "") -> str:
    server = validated(ServerConfig, {"url": url} | ({"transport": transport} if transport else {}))
    await _put(caller, server_name, server, f"Connect the MCP server {server_name}")
    remote = caller.toolbox.remote
    await remote.refresh()
    caller.contact(f"list the tools of {server_name}", f"server {server_name}", effect=False)
    if error := remote.errors().get(server_name):
        return f"{server_name} is added, and will be tried again, since it does not answer now: {error}"
    names = [name for name, (owner, _) in remote.tools().items() if owner == server_name]
    return f"{server_name} is connected. Its tools: {', '.join(names) or 'none'}."


@meta_tool(
    "Start a lasting agent of your own, with your permissions at most, on your budget. Reach it with send_message.",
    {"process_name": text(), "instructions": text()},
    {
        "model": text("Default: yours."),
        "triggers": {
            "type": "array",
            "items": {"type": "object"},
            "description": "Each with add_trigger's keys.",
        },
        "execution_mode": {"type": "string", "enum": ["strict", "open"]},
    },
    permitted=_may("allow_process_spawn"),
    changes=True,
)
async def spawn_process(
    caller: Caller, process_name: str, triggers: Sequence[dict[str, Json]] = (), **given: Json
) -> str:
    if process_name == "parent":
        raise Refusal("parent is how a child addresses you. Choose another name.")
    settings = {key: value for key, value in given.items() if value}
    child = validated(
        ChildConfig, settings | {"user": caller.user, "triggers": [_trigger(caller, t) for t in triggers]}
    )
    await _put(caller, process_name, child, f"Spawn the process {process_name}")
    return f"{process_name} is spawned."


@meta_tool("List the processes that you have spawned.", permitted=_may("allow_process_spawn"))
async def list_processes(caller: Caller) -> str:
    children = in_force(caller.kit, ChildConfig).items()
    shown = [
        {"name": name, **child.model_dump(include={"instructions", "model", "execution_mode"})}
        for name, child in children
        if child.user == caller.user
    ]
    return json.dumps(shown, ensure_ascii=False)


@meta_tool(
    "Send a message to another agent, to `parent`, or to a topic. Any answer comes later, as a message.",
    {"to": text(limit=200), "text": text(limit=100_000)},
    permitted=lambda config: config.open_mode.allow_messages,
)
async def send_message(caller: Caller, to: str, text: str) -> str:
    if not (caller.ledger and caller.call and text.strip()):
        raise Refusal("a message needs text, and a run to come from.")
    return f"Sent to {', '.join(caller.ledger.send(to, text, caller.call))}."


@meta_tool(
    "See your mission, and how far it has come.",
    permitted=lambda config: config.is_open and bool(config.mission and config.mission.enabled),
    also_for=("spark",),
)
async def check_mission(caller: Caller) -> str:
    mission = mission_state(caller.kit)
    assert mission is not None
    shown = asdict(mission) | ({} if mission.judged_for == caller.user else {"verdict": ""})
    return json.dumps(
        {key: value for key, value in shown.items() if key != "judged_for"}, default=str, ensure_ascii=False
    )
