"""The rules for the triggers, servers and child processes that an agent sets up, and which of them are in force."""

from contextlib import suppress
from pathlib import Path

from selfmod.core.cron import shortest_gap
from selfmod.core.errors import Refusal
from selfmod.core.needs import Needs
from selfmod.core.surroundings import ChildConfig, ServerConfig, TriggerConfig, url_covers
from selfmod.core.tree import Patch, Tree
from selfmod.core.wiring import W, Wire, read_wire, user_of, wire_at, wires
from selfmod.gate.kit import Kit

_RULES: dict[type[Wire], tuple[str, str]] = {
    TriggerConfig: ("allow_trigger_management", "max_dynamic_triggers"),
    ServerConfig: ("allow_mcp_connect", "max_mcp_servers"),
    ChildConfig: ("allow_process_spawn", "max_spawned_processes"),
}


def wire_rules(kit: Kit, patch: Patch, path: str, before: Tree, after: Tree) -> None:
    place, limits = wire_at(path), kit.config.open_mode
    assert place is not None
    kind, name = place
    flag, cap = _RULES[kind]
    if not getattr(limits, flag):
        raise Refusal(f"the owner has not set {flag}.")
    owners = {
        TriggerConfig: {each.key for each in kit.config.triggers},
        ServerConfig: kit.config.servers.keys(),
    }
    if name in owners.get(kind, ()):
        raise Refusal(f"{name} is the owner's. You cannot change, remove or replace it.")
    texts = [text for tree in (before, after) if (text := tree.files.get(path))]
    if patch.author == "agent" and any(user_of(path, text) not in (None, patch.user) for text in texts):
        raise Refusal(f"{name} would be another user's, or is. Choose another name.")
    if path not in after.files:
        return
    wire = read_wire(path, after.files[path])
    _require_permitted(kit, wire)
    had, has = (
        sum(each.startswith(path.partition("/")[0] + "/") for each in tree.files) for tree in (before, after)
    )
    if has > max(had, getattr(limits, cap)):
        raise Refusal(f"{cap} is {getattr(limits, cap)}, and there are {had}. Remove one first.")
    if len(_triggers_in(after)) > max(len(_triggers_in(before)), limits.max_dynamic_triggers):
        raise Refusal(f"max_dynamic_triggers is {limits.max_dynamic_triggers}, counting your children's.")
    for trigger in [wire] if isinstance(wire, TriggerConfig) else getattr(wire, "triggers", ()):
        if trigger.watch_path and not watched_folder(kit, trigger).is_dir():
            raise Refusal(f"{trigger.watch_path} is not a folder.")
    if isinstance(wire, TriggerConfig) and wire.webhook_path:
        every = (*kit.config.triggers, *wires(after.files, TriggerConfig).values())
        if sum(each.webhook_path == wire.webhook_path for each in every) > 1:
            raise Refusal(f"a webhook listens at {wire.webhook_path} already. Choose another path.")


def servers_to_approve(kit: Kit, patch: Patch) -> Needs:
    """With no `allowed_mcp_urls`, each new address is the owner's to approve."""
    if kit.config.open_mode.allowed_mcp_urls:
        return Needs()
    connected = {server.url for server in in_force(kit, ServerConfig).values()}
    new = wires({path: text for path, text in patch.edits.items() if text}, ServerConfig).values()
    return Needs.of({"servers": [server.url for server in new if server.url and server.url not in connected]})


def in_force(kit: Kit, kind: type[W]) -> dict[str, W]:
    """The agent's own that the configuration permits as it is now."""
    limits, found = kit.config.open_mode, {}
    for name, wire in (
        wires(kit.records.history.tree().files, kind).items() if getattr(limits, _RULES[kind][0]) else ()
    ):
        with suppress(Refusal):
            _require_permitted(kit, wire)
            found[name] = wire
    if kind is ServerConfig and found and not limits.allowed_mcp_urls:
        approved = {url for grant in kit.records.history.granted() for url in grant.get("servers", ())}
        return {name: wire for name, wire in found.items() if getattr(wire, "url", None) in approved}
    return found


def watched_folder(kit: Kit, trigger: TriggerConfig) -> Path:
    (path,) = kit.grants.resolve(Needs(read=(trigger.watch_path or "",)), kit.granted()).read
    return Path(path)


def _require_permitted(kit: Kit, wire: Wire) -> None:
    limits = kit.config.open_mode
    if isinstance(wire, ServerConfig):
        if wire.model_fields_set - {"url", "transport"} or not wire.url:
            raise Refusal("you can connect a server by its URL only.")
        if limits.allowed_mcp_urls and not any(
            url_covers(each, wire.url) for each in limits.allowed_mcp_urls
        ):
            raise Refusal(f"{wire.url} is not under allowed_mcp_urls: {', '.join(limits.allowed_mcp_urls)}.")
    elif isinstance(wire, ChildConfig):
        if wire.model and wire.model not in kit.models():
            raise Refusal(f"the owner allows only these models: {', '.join(kit.models())}.")
        if len(wire.instructions) > limits.max_instruction_length:
            raise Refusal(f"max_instruction_length is {limits.max_instruction_length:,}.")
        if wire.triggers and not limits.allow_trigger_management:
            raise Refusal("a child's triggers need allow_trigger_management.")
        for trigger in wire.triggers:
            _require_permitted(kit, trigger)
            if trigger.user != wire.user:
                raise Refusal("a child's triggers belong to the user that it was spawned for.")
    elif wire.trusted or wire.hmac_secret or wire.id or wire.event_history is not None:
        raise Refusal(
            "only the owner can set trusted, id, event_history or hmac_secret. The host gives a webhook its secret."
        )
    elif (
        wire.cron_expression and shortest_gap(wire.cron_expression, kit.clock.now()) < limits.min_cron_seconds
    ):
        raise Refusal(f"your schedules may fire once in {limits.min_cron_seconds} seconds at most.")
    elif wire.watch_path and kit.lacking(Needs(read=(wire.watch_path,))):
        raise Refusal(f"{wire.watch_path} is not in a granted folder.")


def _triggers_in(tree: Tree) -> list[TriggerConfig]:
    """The agent's own, and those that it gave its children."""
    given = (trigger for child in wires(tree.files, ChildConfig).values() for trigger in child.triggers)
    return [*wires(tree.files, TriggerConfig).values(), *given]
