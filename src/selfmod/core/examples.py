"""A doctest example, as plain data."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Example:
    """Examples with the same `group` come from one docstring: they run in order and share their variables.

    `flags` are the `doctest` option flags that its directives switch on.
    """

    group: str
    source: str
    want: str
    exc_msg: str | None = None
    flags: int = 0
