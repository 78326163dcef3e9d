"""A meta-tool: a typed method of a feature, which a model can call. Its schema comes from its signature."""

import inspect
import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Literal, TypeAlias

from pydantic import Field, create_model
from pydantic.json_schema import GenerateJsonSchema

from selfmod.core.arguments import Signature
from selfmod.core.config import ProcessConfig
from selfmod.core.messages import Json, MetaToolSpec
from selfmod.core.runs import RunKind

Effect: TypeAlias = Literal["reads", "acts", "changes"]
Method: TypeAlias = Callable[..., Awaitable[str]]

Reason: TypeAlias = Annotated[str, Field(description="Why, for the history.", max_length=2000)]
Supersedes: TypeAlias = Annotated[
    Sequence[Annotated[str, Field(max_length=100)]],
    Field(
        description="Ids of failing cases, from a refusal, that enshrine the bug being mended.",
        max_length=1000,
    ),
]

# These get only the meta-tools that are `also_for` them.
_RESTRICTED: tuple[RunKind, ...] = ("spark", "reflection", "guest", "completion")


@dataclass(frozen=True)
class MetaTool:
    """`effect` is `changes` if it submits a patch. One that is not `listed` works, but is offered only when needed."""

    method: Method
    effect: Effect
    permitted: Callable[[ProcessConfig], bool]
    also_for: tuple[RunKind, ...] = ()
    only_for: RunKind | None = None
    needs_run: bool = False
    listed: bool = True

    def suits(self, role: RunKind) -> bool:
        return role == self.only_for if self.only_for else role not in _RESTRICTED or role in self.also_for

    @cached_property
    def spec(self) -> MetaToolSpec:
        _, _, *parameters = inspect.signature(self.method).parameters.values()  # After `self` and `caller`.
        given: dict[str, Any] = {
            p.name: (p.annotation, ... if p.default is p.empty else p.default) for p in parameters
        }
        schema = create_model("Arguments", **given).model_json_schema(schema_generator=_PlainSchema)
        del schema["title"]
        description = re.sub(r"\n(?!#)", " ", inspect.getdoc(self.method) or "")
        parameters_schema = {
            "required": [],
            **_inlined(schema, schema.pop("$defs", {})),
            "additionalProperties": False,
        }
        return MetaToolSpec(self.method.__name__, description, parameters_schema)

    @cached_property
    def signature(self) -> Signature:
        return Signature(self.spec)


def meta_tool(
    effect: Effect, when: str | Callable[[ProcessConfig], bool] = "", **options: Any
) -> Callable[[Method], MetaTool]:
    """Make one of `async def name(self, caller, ...)`, whose docstring the model reads.

    It is permitted in open mode, if the `open_mode` setting that `when` names is on; or else when that function says.
    """

    def permitted(config: ProcessConfig) -> bool:
        return (
            when(config)
            if callable(when)
            else config.is_open and bool(not when or getattr(config.open_mode, when))
        )

    return lambda method: MetaTool(method, effect, permitted, **options)


def says(description: str, limit: int | None = None) -> Any:
    """Describes a parameter to the model, as in `Annotated[str, says("...")]`."""
    return Field(description=description or None, max_length=limit)


class _PlainSchema(GenerateJsonSchema):
    """Every request pays for these schemas, so they have no titles, defaults or nulls."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def default_schema(self, schema: Any) -> dict[str, Json]:
        return self.generate_inner(schema["schema"])

    nullable_schema = default_schema


def _inlined(part: Json, definitions: dict[str, Json]) -> Json:
    """Some providers take no `$ref`."""
    if not isinstance(part, dict):
        return part
    if "$ref" in part:
        part = {
            key: value
            for key, value in definitions[part["$ref"].rpartition("/")[2]].items()
            if key != "title"
        }
    return {
        key: _inlined(value, definitions)
        for key, value in part.items()
        if (key, value) != ("additionalProperties", True)
    }
