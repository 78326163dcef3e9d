"""What the host asks of a worker, and what it gets back."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from selfmod.core.messages import Json


@dataclass(frozen=True)
class Scope:
    """What a worker may touch. Only jobs with equal scopes ever share one.

    `read` and `write` are real, absolute folders; `packages` are folders to import from. `purpose` keeps
    apart code that should not see each other's state. A `patient` job spends its time waiting for the host.
    Before a call changes files in a `watched` folder, it sends the host a `writing` request with their paths.
    As it ends, it sends another, with the stamp that it left on each.
    """

    agent: str
    user: str
    read: tuple[str, ...] = ()
    write: tuple[str, ...] = ()
    packages: tuple[str, ...] = ()
    confined: bool = True
    seconds: float = 30
    memory_mb: int = 1024
    output_bytes: int = 1_000_000
    purpose: str = ""
    patient: bool = False
    watched: tuple[str, ...] = ()


@dataclass(frozen=True)
class Code:
    """The module `tools.<name>` and its function `entry`. `sources` holds it and each tool it imports.

    `counted` names the entry point of each imported tool whose calls are to be reported.
    """

    name: str
    entry: str
    sources: Mapping[str, str]
    counted: Mapping[str, str] = field(default_factory=dict)


Fault: TypeAlias = Literal["load", "arguments", "exception", "timeout", "memory", "output", "crash"]


@dataclass(frozen=True)
class Outcome:
    """A job's result: `value` as JSON text, or a `fault` with an `error` that says what went wrong, for a model.

    Whatever goes wrong while the module is imported is a `load` fault. `raised` names the classes of an
    exception, most specific first. `called` are the counted tools that were called and did not raise.
    """

    value: str = "null"
    printed: str = ""
    fault: Fault | None = None
    error: str = ""
    raised: tuple[str, ...] = ()
    called: tuple[str, ...] = ()


@dataclass(frozen=True)
class ExampleFailure:
    """The example at `index` gave `got`: its output, its traceback, or how the worker ended."""

    index: int
    got: str


HostCall: TypeAlias = Callable[[str, Json], Awaitable[Json]]
"""Serves a request that agent code makes of the host, by name. It raises `Refusal` to turn one down."""
