"""The owner's configuration. Nothing that the agent does can write to it."""

from collections import Counter
from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    Field,
    JsonValue,
    PlainValidator,
    SecretStr,
    field_validator,
    model_validator,
)

from selfmod.core.config.section import Count, Dollars, EventHistory, Host, Name, Section, Word
from selfmod.core.config.servers import ServerConfig, normalize_url
from selfmod.core.config.triggers import TriggerConfig
from selfmod.core.model import Model
from selfmod.core.package_names import normalize_requirement


def _model(value: object) -> str | Model | None:
    if value is None or isinstance(value, Model):
        return value
    if not isinstance(value, str) or not value.strip():
        raise ValueError("should be a model's name, such as openai:gpt-6-luna")
    return value.strip()


def _embedding_model(value: object) -> str | Callable[..., Any] | None:
    if value is None or callable(value) or (isinstance(value, str) and ":" in value):
        return value
    raise ValueError("should be a provider and a model, such as openai:text-embedding-3-small")


def _tool(value: object) -> Path | Callable[..., Any]:
    if isinstance(value, str | Path):
        return Path(value)
    if not callable(value):
        raise ValueError("should be the path of a .py file, or a Python function")
    return value


class ExecutionMode(StrEnum):
    STRICT = "strict"
    OPEN = "open"


if TYPE_CHECKING:  # It may be given as a string.
    Mode = ExecutionMode | Literal["strict", "open"]
else:
    Mode = ExecutionMode


class OpenModeConfig(Section):
    """What the agent may do to itself in open mode."""

    allow_tool_creation: bool = True
    allow_identity_change: bool = False
    allow_mcp_connect: bool = True
    allow_trigger_management: bool = True
    allow_memory_management: bool = True
    allow_process_spawn: bool = False
    allowed_mcp_urls: tuple[Annotated[str, AfterValidator(normalize_url)], ...] = ()
    sandbox_custom_tools: bool = True
    max_custom_tools: Count = 20
    max_rebuilds: Count | None = None
    max_instruction_length: int = Field(default=10_000, ge=1, le=200_000)
    allow_self_prompts: bool = True
    share_tools: bool = False
    share_self_prompts: bool = False
    max_self_prompts: int = Field(default=10, ge=1, le=50)
    max_self_prompt_length: int = Field(default=2_000, ge=1, le=20_000)
    self_prompt_rate_limit: int = Field(default=5, ge=1, le=20)
    self_prompt_rate_window_minutes: int = Field(default=60, ge=1, le=1_440)
    allow_program_edit: bool = False
    max_continuations: Count = 20
    max_dynamic_triggers: Count = 10
    min_cron_seconds: int = Field(default=60, ge=1)
    max_spawned_processes: Count = 3
    max_mcp_servers: Count = 10
    allow_messages: bool = True
    max_sparks: int = Field(default=3, ge=0, le=100)


class MemoryConfig(Section):
    """`embedding_model` is a name that pydantic-ai knows, or a function from a list of texts to their vectors."""

    recall: int = Field(default=5, ge=0, le=50)
    shared: bool = False
    max_memories: Count = 1_000_000
    embedding_model: Annotated[str | Callable[..., Any] | None, PlainValidator(_embedding_model)] = None
    min_similarity: float = Field(default=0.3, ge=-1, le=1)


class LibraryConfig(Section):
    """With more than `max_offered` tools, a request carries only the `relevant` ones."""

    max_offered: int = Field(default=40, ge=0, le=1000)
    relevant: int = Field(default=12, ge=0, le=100)
    search_by_meaning: bool = True
    embedding_model: Annotated[str | Callable[..., Any], PlainValidator(_embedding_model)] = (
        "local:sentence-transformers/all-mpnet-base-v2"
    )
    retire_after_days: int = Field(default=60, ge=1, le=36_500)


class ReflectionConfig(Section):
    every_minutes: int | None = Field(default=None, ge=1, le=525_600)
    introspection: bool = False
    stale_after_days: int = Field(default=90, ge=1)


class SandboxConfig(Section):
    """The limits of one call to a tool."""

    seconds: float = Field(default=30, gt=0, le=86_400)
    memory_mb: int = Field(default=1024, ge=128, le=1_000_000)
    output_bytes: int = Field(default=1_000_000, ge=1_000, le=30_000_000)


class ToolCost(Section):
    irreversible: bool


class BudgetConfig(Section):
    """Costs are in US dollars, and days in UTC. With `enabled` off, the default ceilings hold."""

    enabled: bool = True
    on_exceeded: Literal["stop", "pause"] = "stop"
    max_llm_turns_per_run: Count = 50
    max_tool_calls_per_run: Count = 500
    max_irreversible_per_run: Count = 10
    max_tokens_per_run: Count = 5_000_000
    max_cost_per_run: Dollars = 5
    max_runs_per_day: Count = 10_000
    max_llm_turns_per_day: Count = 50_000
    max_tool_calls_per_day: Count = 100_000
    max_irreversible_per_day: Count = 100
    max_tokens_per_day: Count = 200_000_000
    max_cost_per_day: Dollars = 50
    tool_costs: dict[str, ToolCost] = {}


class GrantsConfig(Section):
    """Relative folders are counted from the manifest's folder, or else from the working directory."""

    hosts: tuple[Host, ...] = ()
    read: tuple[Path, ...] = ()
    write: tuple[Path, ...] = ()
    commands: tuple[Word, ...] = ()
    packages: tuple[Annotated[str, AfterValidator(normalize_requirement)], ...] = ()


class SecretConfig(Section):
    """The value goes only into requests to `hosts`."""

    value: SecretStr = Field(min_length=4, max_length=20_000)
    hosts: tuple[Host, ...] = ()


class OwnerCheck(Section):
    """`replies` gives the text of each URL that the tool fetches, since a check reaches no real host."""

    args: dict[str, JsonValue] = {}
    returns: JsonValue = None
    raises: str | None = None
    replies: dict[str, str] = {}

    @model_validator(mode="after")
    def _expects_one_thing(self) -> Self:
        if ("returns" in self.model_fields_set) == (self.raises is not None):
            raise ValueError("should have either `returns` or `raises`")
        return self


class MissionConfig(Section):
    """0 means no limit."""

    enabled: bool = True
    objective: str = Field(min_length=1, max_length=20_000)
    success_criteria: str = Field(default="", max_length=20_000)
    eval_model: Word | None = None
    eval_every: int = Field(default=1, ge=1)
    max_invocations: Count = 0
    timeout_hours: float = Field(default=0, ge=0, le=1_000_000)


class ProcessConfig(Section):
    """With no `model`, the embedded one runs."""

    model: Annotated[str | Model | None, PlainValidator(_model)] = None
    models: tuple[Annotated[str | Model, PlainValidator(_model)], ...] = ()
    context_window: int | None = Field(default=None, ge=1_000)
    instructions: str = Field(default="", max_length=200_000)
    prompts: dict[Word, Annotated[str, Field(max_length=200_000)]] = {}
    execution_mode: Mode = ExecutionMode.STRICT
    open_mode: OpenModeConfig = Field(default_factory=OpenModeConfig)
    tools: tuple[Annotated[str | Path | Callable[..., Any], PlainValidator(_tool)], ...] = ()
    checks: dict[str, tuple[OwnerCheck, ...]] = {}
    grants: GrantsConfig = Field(default_factory=GrantsConfig)
    secrets: dict[Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_]{0,63}$")], SecretConfig] = {}
    trusted: tuple[Word, ...] = ()
    approval: Literal["risky", "always", "never"] = "risky"
    servers: dict[Name, ServerConfig] = {}
    triggers: tuple[TriggerConfig, ...] = Field(default=(), max_length=1000)
    mission: MissionConfig | None = None
    event_history: EventHistory = 3
    retention_days: int | None = Field(default=None, ge=1, le=36_500)
    max_queue: int = Field(default=10_000, ge=1)
    concurrency: int = Field(default=32, ge=1)
    memory: MemoryConfig = Field(default_factory=MemoryConfig)
    library: LibraryConfig = Field(default_factory=LibraryConfig)
    reflection: ReflectionConfig = Field(default_factory=ReflectionConfig)
    sandbox: SandboxConfig = Field(default_factory=SandboxConfig)
    budget: BudgetConfig = Field(default_factory=BudgetConfig)

    @field_validator("triggers")
    @classmethod
    def _distinct(cls, triggers: tuple[TriggerConfig, ...]) -> tuple[TriggerConfig, ...]:
        keys = [each.key for each in triggers] + [each.webhook_path for each in triggers if each.webhook_path]
        if twin := next((key for key, count in Counter(keys).items() if count > 1), None):
            raise ValueError(f"has two triggers for {twin}")
        return triggers

    @property
    def is_open(self) -> bool:
        return self.execution_mode == ExecutionMode.OPEN
