"""What an agent is told of its own authority: its grants, secrets, budget and limits."""

import json

from selfmod.core.anonymous_users import is_guest
from selfmod.core.errors import Refusal
from selfmod.core.model_phrases import GRANTS
from selfmod.core.needs import Needs
from selfmod.core.text import clip
from selfmod.features.base import Caller, Feature
from selfmod.features.meta_tool import meta_tool

_GUEST = "This user is not signed in, so you can keep nothing for later: no memory, entry, tool or trigger."


class CapabilitiesFeature(Feature):
    def prompt(self, user: str) -> list[str]:
        granted, secrets, lines = self.services.grants.owners, self.services.secrets, []
        if self.config.is_open and is_guest(user):
            lines.append(_GUEST)
        if (
            granted
            and self.config.is_open
            and not is_guest(user)
            and self.config.open_mode.allow_tool_creation
        ):
            lines.append(GRANTS + granted.header().rstrip())
        elif granted.folders:
            lines.append(f"Your folders: {Needs(read=granted.read, write=granted.write)}.")
        if self.config.secrets and self.config.is_open:
            bound = (
                f"{name} (for {', '.join(secrets.hosts(name)) or 'no host'})" for name in self.config.secrets
            )
            lines.append(f"Secrets: {'; '.join(bound)}")
        return ["\n".join(lines)]

    @meta_tool("reads", also_for=("spark", "guest"))
    async def list_capabilities(self, caller: Caller) -> str:
        """List your tools, your grants, and the limits on changing yourself."""
        limits, history, toolbox = self.config.open_mode, self.records.history, self.toolbox
        snapshot = {
            "name": self.records.name,
            "generation": history.head(),
            **{key: value for feature in toolbox.features for key, value in feature.describe(caller).items()},
            "meta_tools": [
                name for name, tool in toolbox.meta.items() if tool.listed and tool.suits(caller.role)
            ],
            "grants": vars(toolbox.gate.granted(caller.user)),
            "secrets": list(self.config.secrets),
            "max_custom_tools": limits.max_custom_tools,
            "rebuilds": history.rebuilds(),
            "max_rebuilds": limits.max_rebuilds,
        }
        return json.dumps(snapshot, ensure_ascii=False)

    @meta_tool("reads", lambda config: config.is_open and bool(config.secrets), also_for=("spark", "guest"))
    async def get_secret(self, caller: Caller, name: str) -> str:
        """Get the handle of a secret. Put the handle where the value would go in an HTTP request, and it is filled
        in.
        """
        if name not in self.config.secrets:
            raise Refusal(
                f"there is no secret named {clip(name, 100)!r}. There are: {', '.join(self.config.secrets)}."
            )
        return self.services.secrets.handle(name)

    @meta_tool(
        "reads",
        lambda config: config.is_open and "budget" in config.model_fields_set,
        also_for=("spark", "guest"),
    )
    async def check_budget(self, caller: Caller) -> str:
        """See what this run and this day have used of their budgets."""
        return json.dumps(self.services.budget.report(caller.current.run if caller.current else None))
