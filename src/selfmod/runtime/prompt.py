"""Assembles the system prompt. It changes only when the agent or its configuration does."""

from selfmod.core.guests import is_guest
from selfmod.core.needs import Needs
from selfmod.core.wording import DIVIDER, GRANTS, OWN_ENTRIES
from selfmod.gate import Kit

_GUEST = "This user is not signed in, so you can keep nothing for later: no memory, entry, tool or trigger."


def owners_parts(kit: Kit) -> list[str]:
    """What no program may leave out."""
    entries = (f"## {entry.label}\n{entry.content}" for entry in kit.entries.owners)
    mission = kit.config.mission
    aims = (
        [f"## Mission\n{mission.objective}\nSuccess: {mission.success_criteria}"]
        if mission and mission.enabled
        else []
    )
    return [kit.secrets.redact(part) for part in (kit.instructions(), *aims, *entries)]


def system_prompt(kit: Kit, user: str) -> str:
    instructions, *owners = owners_parts(kit)
    # Quoted, so that no content can pass for a divider or for an entry of the owner's.
    own = [
        f"## {entry.label}\n" + "\n".join(f"> {line}" for line in entry.content.splitlines())
        for entry in kit.entries.in_force(user)
    ]
    if own:
        own[0] = f"{OWN_ENTRIES}\n\n{own[0]}"
    return kit.secrets.redact(
        DIVIDER.join(filter(None, [instructions, _authority(kit, user), *owners, *own]))
    )


def _authority(kit: Kit, user: str) -> str:
    granted, secrets, lines = kit.grants.owners, kit.secrets, []
    if kit.config.is_open and is_guest(user):
        lines.append(_GUEST)
    if granted and kit.config.is_open and not is_guest(user) and kit.config.open_mode.allow_tool_creation:
        lines.append(GRANTS + granted.header().rstrip())
    elif granted.folders:
        lines.append(f"Your folders: {Needs(read=granted.read, write=granted.write)}.")
    if kit.config.secrets and kit.config.is_open:
        bound = (f"{name} (for {', '.join(secrets.hosts(name)) or 'no host'})" for name in kit.config.secrets)
        lines.append(f"Secrets: {'; '.join(bound)}")
    return "\n".join(lines)
