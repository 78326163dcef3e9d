"""What every kind of tool has in common."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Protocol, TypeAlias

from selfmod.authority.budget import Counted
from selfmod.core.arguments import Signature
from selfmod.core.config import ProcessConfig
from selfmod.core.errors import Refusal, Waiting
from selfmod.core.events import Emit, ignore
from selfmod.core.messages import Json, ToolSpec
from selfmod.core.names import tool_path
from selfmod.core.prompts import INSTRUCTIONS, prompt_at
from selfmod.core.runs import Run, RunKind
from selfmod.core.surroundings import TriggerConfig
from selfmod.core.tree import Edits, Generation, Patch
from selfmod.core.wiring import wire_at
from selfmod.gate import Kit

if TYPE_CHECKING:
    from selfmod.toolbox.toolbox import Toolbox

MCP_CLIENT = "mcp client"

_RESTRICTED: tuple[RunKind, ...] = ("spark", "reflection", "guest", "completion")


class Ledger(Protocol):
    """The run that a call belongs to, as the toolbox sees it."""

    run: Run

    def charge(self, what: Counted) -> None: ...

    def require_room(self, what: Counted) -> None: ...

    def sources(self) -> tuple[str, ...]:
        """The untrusted texts that its conversation has read."""

    def contact(self, call: str | None, action: str, source: str | None, effect: bool) -> None: ...

    def send(self, to: str, text: str, call: str) -> list[str]:
        """Returns those who got it."""

    def set_checkpoint(self, text: str) -> None: ...

    def spark(self, task: str, call: str) -> str:
        """Start one, and return its id."""


@dataclass(frozen=True)
class Caller:
    """Who makes a call. `base` is the generation that they saw.

    A call with no `run` is the owner's if it is `confirmed`, and else an MCP client's.
    """

    toolbox: "Toolbox"
    user: str
    base: int
    run: str | None = None
    call: str | None = None
    emit: Emit = ignore
    ledger: Ledger | None = None
    confirmed: bool = False

    @property
    def kit(self) -> Kit:
        return self.toolbox.kit

    @property
    def role(self) -> RunKind:
        return self.ledger.run.kind if self.ledger else "task"

    @property
    def conversation(self) -> str:
        return self.ledger.run.conversation if self.ledger else ""

    @property
    def sources(self) -> tuple[str, ...]:
        """The untrusted texts that they have read. What a client has read cannot be seen, so it counts as one."""
        if self.ledger:
            return self.ledger.sources()
        return () if self.confirmed or self.kit.trusts(MCP_CLIENT) else (MCP_CLIENT,)

    def contact(self, action: str, source: str | None, effect: bool = True) -> None:
        """Journal that the call is about to touch the outside world."""
        if self.ledger:
            self.ledger.contact(self.call, action, source, effect)

    async def submit(self, edits: Edits, reason: str, supersedes: Sequence[str] = ()) -> Generation:
        """A change that waits for the owner holds up the run only if the task may need it."""
        for name, (server, _) in self.toolbox.remote.tools().items():
            if edits.get(tool_path(name)) and server in self.kit.config.servers:
                raise Refusal(f"{name} is a tool of the owner's server {server}. Choose another name.")
        patch = Patch(
            edits,
            self.base,
            "agent",
            reason,
            "change",
            self.user,
            self.run,
            self.call,
            tuple(supersedes),
            self.sources,
            self.role,
        )
        try:
            return await self.toolbox.gate.submit(patch, self.emit)
        except Waiting as waiting:
            if not all(map(_is_for_later, edits)):
                raise
            raise Failure(
                f"This change waits for approval, and is not in force yet. {waiting} It takes effect by itself "
                "if it is approved, so do not ask again. Go on with the task, and say that the change waits."
            ) from None

    def committed(self) -> Generation | None:
        """The change that this very call made, if a crash cut it off before its result was journaled."""
        history = self.kit.records.history
        if self.run is None or self.call is None or history.head() == self.base:
            return None
        return history.made_by(self.run, self.call, after=self.base)


def _is_for_later(path: str) -> bool:
    """Whether the file is an entry, the instructions or a trigger, which no task needs in order to finish."""
    wire = wire_at(path)
    return wire[0] is TriggerConfig if wire else path == INSTRUCTIONS or prompt_at(path) is not None


class Failure(Exception):
    """The tool ran and failed. The text is for the model."""


Handler: TypeAlias = Callable[[Caller, dict[str, Json]], Awaitable[str]]


@dataclass(frozen=True)
class Tool:
    """A meta-tool. It `changes` the agent if it submits a patch.

    Sparks, reflections, guests and completions get only the tools that are `also_for` them.
    """

    spec: ToolSpec
    run: Handler
    changes: bool = False
    permitted: Callable[[ProcessConfig], bool] = lambda config: True
    also_for: tuple[RunKind, ...] = ()
    only_for: RunKind | None = None

    def suits(self, role: RunKind) -> bool:
        if self.only_for:
            return role == self.only_for
        return role not in _RESTRICTED or role in self.also_for

    @cached_property
    def signature(self) -> Signature:
        return Signature(self.spec)


def meta_tool(
    description: str,
    required: dict[str, Json] | None = None,
    optional: dict[str, Json] | None = None,
    *,
    permitted: Callable[[ProcessConfig], bool],
    changes: bool = False,
    also_for: tuple[RunKind, ...] = (),
    only_for: RunKind | None = None,
) -> Callable[[Callable[..., Awaitable[str]]], Tool]:
    """Make a tool of `async def name(caller, **arguments)`."""

    def decorate(function: Callable[..., Awaitable[str]]) -> Tool:
        schema = {
            "type": "object",
            "properties": (required or {}) | (optional or {}),
            "required": list(required or {}),
            "additionalProperties": False,
        }
        spec = ToolSpec(function.__name__, description, schema)
        return Tool(
            spec,
            lambda caller, arguments: function(caller, **arguments),
            changes,
            permitted,
            also_for,
            only_for,
        )

    return decorate


def text(description: str = "", limit: int | None = None) -> dict[str, Json]:
    """The schema of a string argument."""
    return (
        {"type": "string"}
        | ({"description": description} if description else {})
        | ({"maxLength": limit} if limit else {})
    )
