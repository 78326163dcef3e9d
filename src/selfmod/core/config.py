"""The owner's configuration. Nothing that the agent does can write to it."""

from enum import StrEnum
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, ValidatorFunctionWrapHandler, field_validator

from selfmod.core.model import Model

Count = Annotated[int, Field(ge=0)]


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        arbitrary_types_allowed=True,
        coerce_numbers_to_str=True,
        defer_build=True,
    )


class ExecutionMode(StrEnum):
    STRICT = "strict"
    OPEN = "open"


class OpenModeConfig(Section):
    """What the agent may do to itself in open mode."""

    allow_tool_creation: bool = True
    allow_identity_change: bool = False
    allow_mcp_connect: bool = True
    allow_trigger_management: bool = True
    allow_memory_management: bool = True
    allow_process_spawn: bool = False
    allowed_mcp_urls: tuple[str, ...] = ()
    sandbox_custom_tools: bool = True
    max_custom_tools: Count = 20
    max_rebuilds: Count | None = None


class SandboxConfig(Section):
    """The limits of one call to a tool."""

    seconds: float = Field(default=30, gt=0, le=86_400)
    memory_mb: int = Field(default=1024, ge=128, le=1_000_000)
    output_bytes: int = Field(default=1_000_000, ge=1_000, le=30_000_000)


class BudgetConfig(Section):
    max_llm_turns_per_run: int = Field(default=50, ge=1)


class ProcessConfig(Section):
    """With no `model`, the embedded one runs."""

    model: str | Model | None = None
    context_window: int | None = Field(default=None, ge=1_000)
    instructions: str = Field(default="", max_length=200_000)
    execution_mode: ExecutionMode = ExecutionMode.STRICT
    open_mode: OpenModeConfig = Field(default_factory=OpenModeConfig)
    sandbox: SandboxConfig = Field(default_factory=SandboxConfig)
    budget: BudgetConfig = Field(default_factory=BudgetConfig)

    @field_validator("model", mode="wrap")
    @classmethod
    def _name_or_model(cls, value: Any, handler: ValidatorFunctionWrapHandler) -> Any:
        if value is None or isinstance(value, Model):
            return value
        if not isinstance(value, str) or not value.strip():
            raise ValueError("should be a model's name, such as openai:gpt-6-luna")
        return value.strip()

    @property
    def is_open(self) -> bool:
        return self.execution_mode is ExecutionMode.OPEN
