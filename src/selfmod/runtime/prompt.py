"""Assembles the system prompt. It changes only when the agent or its configuration does."""

from selfmod.core.needs import Needs
from selfmod.core.wording import GRANTS
from selfmod.gate import Kit

DIVIDER = "\n\n---\n\n"


def system_prompt(kit: Kit) -> str:
    config = kit.config
    entries = [f"## {label}\n{text.strip()}" for label, text in config.prompts.items()]
    parts = [config.instructions.strip(), _authority(kit), *entries]
    return kit.secrets.redact(DIVIDER.join(filter(None, parts)))


def _authority(kit: Kit) -> str:
    granted, lines = kit.grants.owners, []
    if granted and kit.config.is_open and kit.config.open_mode.allow_tool_creation:
        lines.append(GRANTS + granted.header().rstrip())
    elif granted.folders:
        lines.append(f"Your folders: {Needs(read=granted.read, write=granted.write)}.")
    if kit.secrets and kit.config.is_open:
        lines.append(
            "Secrets: "
            + "; ".join(
                f"{n} (for {', '.join(kit.secrets.hosts(n)) or 'no host'})" for n in kit.secrets.names
            )
        )
    return "\n".join(lines)
