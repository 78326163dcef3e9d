"""How a feature plugs in: its hooks, who calls it, and the toolbox that holds an agent's features."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Protocol, TypeAlias, TypeVar, cast

from selfmod.authority.budget import Counted
from selfmod.core.approvals import Approval, OnApproval
from selfmod.core.arguments import parse_arguments
from selfmod.core.digest import digest
from selfmod.core.errors import Refusal, Waiting
from selfmod.core.events import Emit, ignore
from selfmod.core.journal import Body
from selfmod.core.messages import Json, Request, ToolCall, ToolResult, ToolSpec
from selfmod.core.model_phrases import DIVIDER, REFUSED
from selfmod.core.needs import Needs
from selfmod.core.runs import RunKind, RunRecord
from selfmod.core.text import clip, did_you_mean, well_formed
from selfmod.core.tree import Edits, Generation, Patch, Tree
from selfmod.features.meta_tool import MetaTool
from selfmod.gate.files import FileKind, Layout
from selfmod.gate.gate import Gate
from selfmod.services import Services

MCP_CLIENT = "mcp client"
# These get no tool but the meta-tools that suit them.
META_ONLY: tuple[RunKind, ...] = ("reflection", "completion")

F = TypeVar("F", bound="Feature")
Consult: TypeAlias = Callable[[Request, str | None], Awaitable[str]]
"""Asks the model of that name, or else the run's own, outside the conversation."""


class Failure(Exception):
    """The tool ran and failed. The text is for the model."""


class CurrentRun(Protocol):
    """The run that a call belongs to, as a feature sees it."""

    window: int
    answer: str

    @property
    def run(self) -> RunRecord: ...

    def notes(self) -> list[str]:
        """What the host has told the model in this conversation."""

    def journal(self, body: Body) -> None: ...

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
    current: CurrentRun | None = None
    confirmed: bool = False

    @property
    def services(self) -> Services:
        return self.toolbox.services

    @property
    def role(self) -> RunKind:
        return self.current.run.kind if self.current else "task"

    @property
    def conversation(self) -> str:
        return self.current.run.conversation if self.current else ""

    @property
    def sources(self) -> tuple[str, ...]:
        """The untrusted texts that they have read. What a client has read cannot be seen, so it counts as one."""
        if self.current:
            return self.current.sources()
        return () if self.confirmed or self.services.trusts(MCP_CLIENT) else (MCP_CLIENT,)

    def contact(self, action: str, source: str | None, effect: bool = True) -> None:
        """Journal that the call is about to touch the outside world."""
        if self.current:
            self.current.contact(self.call, action, source, effect)

    async def submit(self, edits: Edits, reason: str, supersedes: Sequence[str] = ()) -> Generation:
        """A change that waits for the owner holds up the run only if the task may need it."""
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
            if len(self.toolbox.gate.asker.for_later(patch)) < len(edits):
                raise
            raise Failure(
                f"This change waits for approval, and is not in force yet. {waiting} It takes effect by itself "
                "if it is approved, so do not ask again. Go on with the task, and say that the change waits."
            ) from None

    def committed(self) -> Generation | None:
        """The change that this very call made, if a crash cut it off before its result was journaled."""
        history = self.services.records.history
        if self.run is None or self.call is None or history.head() == self.base:
            return None
        return history.made_by(self.run, self.call, after=self.base)

    async def confirm(
        self,
        name: str,
        arguments: dict[str, Json],
        version: str,
        needs: Needs | None = None,
        code: str = "",
    ) -> None:
        """Wait for the owner to confirm this call of this `version`. One that they make directly needs none."""
        if self.services.isolation:
            self.services.isolation.block(self.conversation, name)
        if self.current:
            self.current.require_room("irreversible_calls")
            asked = Approval(
                "",
                "call",
                f"Call {name}, which is irreversible",
                self.services.clock.now(),
                self.user,
                self.run,
                authority=needs or Needs(),
                sources=self.sources,
                diff=code,
                tool=name,
                arguments=arguments,
            )
            await self.toolbox.gate.asker.confirm(asked, digest(self.run, self.call, version, arguments))
            self.current.charge("irreversible_calls")
            self.contact(f"call {name}", None)
        elif not self.confirmed:
            raise Refusal(
                f"{name} is irreversible, and this call cannot be confirmed. The owner can make it with "
                "`selfmod call`, or waive the mark with `irreversible: false` under budget.tool_costs."
            )


class Feature(FileKind):
    """One feature of one agent. Its meta-tools are its methods that are marked with `meta_tool`."""

    def __init__(self, toolbox: "Toolbox") -> None:
        self.toolbox, self.services = toolbox, toolbox.services
        self.config, self.records = toolbox.services.config, toolbox.services.records

    def stored(self, tree: Tree | None = None) -> Mapping[str, str]:
        """Its files in `tree`, or else as they are now, for all users."""
        return self.toolbox.layout.files_of(self, tree or self.records.history.tree())

    def readable(self, user: str) -> dict[str, str]:
        """What `read_source` shows this user."""
        return {path: text for path, text in self.stored().items() if self.owner(path, text) in (None, user)}

    def written(self, path: str, text: str | None, user: str) -> Edits:
        """What it means in the tree if this user writes one of its paths with `edit_source`."""
        return {path: text}

    def owners_prompt(self) -> list[str]:
        """Its sections of the system prompt that no program may leave out."""
        return []

    def prompt(self, user: str) -> list[str]:
        """Its further sections."""
        return []

    def describe(self, caller: Caller) -> dict[str, Json]:
        """Its part of `list_capabilities`."""
        return {}

    async def refresh(self) -> None:
        """Catch up with the tree, before a step or a direct call."""

    async def before_task(self, current: CurrentRun) -> None:
        """Called before a task is put to the model."""

    async def after_task(self, current: CurrentRun, consult: Consult) -> None:
        """Called when it has its answer."""

    async def close(self) -> None:
        """Called when the agent's process stops."""


class ToolSource(Feature, ABC):
    """A feature that also has tools other than meta-tools."""

    @abstractmethod
    def specs(self, user: str) -> list[ToolSpec]:
        """Those that are switched on. They are the same objects for as long as they are the same."""

    @abstractmethod
    def has(self, name: str, user: str) -> bool: ...

    @abstractmethod
    def has_effects(self, name: str, user: str) -> bool: ...

    @abstractmethod
    async def call(self, caller: Caller, name: str, arguments: dict[str, Json]) -> str: ...

    def untrusted_authors(self, names: Iterable[str]) -> list[str]:
        """The untrusted sources that wrote the descriptions of these tools."""
        return []


def _meta_tools_of(*features: type[Feature]) -> Mapping[str, MetaTool]:
    members = (item for each in features for base in reversed(each.__mro__) for item in vars(base).items())
    return {name: member for name, member in members if isinstance(member, MetaTool)}


meta_tools_of: Callable[..., Mapping[str, MetaTool]] = cache(_meta_tools_of)


class Toolbox:
    """An agent's features, and the gate over their files. `toolbox[SomeFeature]` finds one.

    `withheld` meta-tools are not permitted here. `parent` gives that of the agent which spawned this one, if it is up.
    """

    def __init__(
        self,
        services: Services,
        features: Sequence[type[Feature]],
        on_approval: OnApproval | None = None,
        withheld: Collection[str] = (),
        parent: "Callable[[], Toolbox | None]" = lambda: None,
    ) -> None:
        self.services, self.parent = services, parent
        # Each name is reserved, permitted or not, so that permitting one never hides a learned tool.
        self.all_meta = meta_tools_of(*features)
        self.meta = {
            name: tool
            for name, tool in self.all_meta.items()
            if tool.permitted(services.config) and name not in withheld
        }
        self._features = {each: each(self) for each in features}
        self.features = list(self._features.values())
        self.sources = [each for each in self.features if isinstance(each, ToolSource)]
        self.layout = Layout(self.features)
        self.gate = Gate(services, self.layout, on_approval)

    def __getitem__(self, feature: type[F]) -> F:
        return cast(F, self._features[feature])

    def offers(self, name: str, role: RunKind) -> bool:
        return name in self.meta and self.meta[name].suits(role)

    def owners_prompt(self) -> list[str]:
        return [self.services.secrets.redact(part) for each in self.features for part in each.owners_prompt()]

    def system_prompt(self, user: str) -> str:
        """It changes only when the agent or its configuration does."""
        parts = [*self.owners_prompt(), *(part for each in self.features for part in each.prompt(user))]
        return self.services.secrets.redact(DIVIDER.join(filter(None, parts)))

    def source_of(self, name: str, user: str) -> ToolSource | None:
        return next((each for each in self.sources if each.has(name, user)), None)

    def has_effects(self, name: str, user: str) -> bool:
        """Whether a call may have effects. In doubt, it may."""
        if name in self.all_meta:
            return self.all_meta[name].effect != "reads"
        return (source := self.source_of(name, user)) is None or source.has_effects(name, user)

    async def refresh(self) -> None:
        for feature in self.features:
            await feature.refresh()

    async def call(self, caller: Caller, call: ToolCall) -> ToolResult:
        """Whatever the call or the tool gets wrong comes back as a failed result. Raises `Waiting` or `Stop`."""
        secrets = self.services.secrets
        try:
            text, ok = (
                await self.invoke(caller, call.name, secrets.redact_json(parse_arguments(call.arguments))),
                True,
            )
        except Refusal as refusal:
            text, ok = f"{REFUSED}{refusal}", False
        except Failure as failure:
            text, ok = str(failure), False
        return ToolResult(call.id, call.name, secrets.redact(well_formed(text)), ok)

    async def invoke(self, caller: Caller, name: str, arguments: dict[str, Json]) -> str:
        """A tool that no longer loads is tried too: a call is how it shows that it works again."""
        tool = self.meta.get(name)
        if not tool.suits(caller.role) if tool else caller.role in META_ONLY:
            raise Refusal(f"{clip(name, 100)} is not available to a {caller.role}.")
        if tool and tool.needs_run and not caller.current:
            raise Refusal(f"{name} needs a run of the agent's own, and this call has none.")
        if tool:
            home = next(each for kind, each in self._features.items() if name in meta_tools_of(kind))
            return await tool.method(home, caller, **tool.signature.check(arguments))
        if source := self.source_of(name, caller.user):
            return await source.call(caller, name, arguments)
        if name in self.all_meta:
            why = (
                "the owner has not permitted it"
                if self.services.config.is_open
                else "the agent is in strict mode"
            )
            raise Refusal(f"{name} is not available: {why}.")
        known = [each for each in self.meta if self.offers(each, caller.role)]
        known += [spec.name for source in self.sources for spec in source.specs(caller.user)]
        raise Refusal(f"there is no tool named {clip(name, 100)!r}.{did_you_mean(name, known)}")
