"""The base of every part of the configuration, and the kinds of value that they share."""

from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, StringConstraints

from selfmod.core.hosts import normalize_host

Count = Annotated[int, Field(ge=0)]
Dollars = Annotated[float, Field(ge=0)]
EventHistory = Annotated[int, Field(ge=0, le=50)] | Literal["all"]
Host = Annotated[str, AfterValidator(normalize_host)]
Name = Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_-]{0,39}$")]
Word = Annotated[str, StringConstraints(min_length=1, max_length=1000, pattern=r"^[^\x00-\x1f]*$")]


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        arbitrary_types_allowed=True,
        coerce_numbers_to_str=True,
        defer_build=True,
        hide_input_in_errors=True,
    )
