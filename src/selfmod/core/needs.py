"""Authority, as a value: what a tool declares in its header, and what an owner grants."""

import json
import re
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from selfmod.core.errors import Refusal
from selfmod.core.hosts import normalize_host
from selfmod.core.messages import Json
from selfmod.core.text import clip, did_you_mean

MAX_ITEMS = 50

_DECLARED = ("hosts", "read", "write", "commands")


@dataclass(frozen=True)
class Needs:
    hosts: tuple[str, ...] = ()
    read: tuple[str, ...] = ()
    write: tuple[str, ...] = ()
    commands: tuple[str, ...] = ()
    packages: tuple[str, ...] = ()
    servers: tuple[str, ...] = ()

    @classmethod
    def of(cls, lists: Mapping[str, Sequence[str]]) -> "Needs":
        return cls(**{kind: tuple(sorted(set(items))) for kind, items in lists.items()})

    def __iter__(self) -> Iterator[tuple[str, str]]:
        return ((kind, item) for kind, items in vars(self).items() for item in items)

    def __bool__(self) -> bool:
        return any(vars(self).values())

    def __or__(self, other: "Needs") -> "Needs":
        return (
            Needs.of({kind: items + getattr(other, kind) for kind, items in vars(self).items()})
            if other
            else self
        )

    def __and__(self, other: "Needs") -> "Needs":
        return Needs.of({kind: [*{*items} & {*getattr(other, kind)}] for kind, items in vars(self).items()})

    def __str__(self) -> str:
        return "; ".join(f"{kind} {', '.join(items)}" for kind, items in vars(self).items() if items)

    @property
    def folders(self) -> tuple[str, ...]:
        return self.write + self.read

    def header(self) -> str:
        """The comment with which a tool declares these needs."""
        lines = [f"{kind} = {json.dumps(items)}" for kind in _DECLARED if (items := getattr(self, kind))]
        if lines:
            lines.insert(0, "[tool.selfmod]")
        if self.packages:
            lines.insert(0, f"dependencies = {json.dumps(self.packages)}")
        return "".join(f"# {line}\n" for line in ["/// script", *lines, "///"])


def needs_in(source: str) -> Needs:
    """What the PEP 723 header of a tool declares."""
    table = _header(source)
    tool = table.get("tool", {})
    ours = tool.get("selfmod", {}) if isinstance(tool, dict) else None
    if not isinstance(ours, dict):
        raise _corrupt("[tool.selfmod] must be a table")
    for key in table.keys() - {"dependencies", "requires-python", "tool"}:
        advice = (
            " Put it under `# [tool.selfmod]`." if key in _DECLARED else did_you_mean(key, ["dependencies"])
        )
        raise Refusal(f"the header has an unknown key, {clip(key, 50)}.{advice}")
    for key in ours.keys() - {*_DECLARED}:
        advice = (
            " Put it above `# [tool.selfmod]`." if key == "dependencies" else did_you_mean(key, _DECLARED)
        )
        raise Refusal(f"the header has an unknown key under [tool.selfmod], {clip(key, 50)}.{advice}")
    from selfmod.core.package_names import normalize_requirement  # Commands that only read start without it.

    lists = {kind: _strings(kind, items) for kind, items in ours.items()}
    try:
        lists["hosts"] = [normalize_host(host) for host in lists.get("hosts", ())]
        lists["packages"] = [
            normalize_requirement(r) for r in _strings("dependencies", table.get("dependencies", []))
        ]
    except ValueError as error:
        raise Refusal(f"in the header: {error}") from None
    return Needs.of(lists)


def _header(source: str) -> dict[str, Json]:
    start = re.search(r"(?m)^#+ ?/// ?script\s*$", source)
    if start is None:
        return {}
    lines: list[str] = []
    for line in source[start.end() :].lstrip("\n").split("\n"):
        if re.fullmatch(r"# ?///\s*", line):
            try:
                return tomllib.loads("\n".join(lines))
            except (ValueError, RecursionError) as error:
                raise _corrupt(f"it is not valid TOML: {error}") from None
        if not line.startswith("#"):
            break
        lines.append(line[1:].removeprefix(" "))
    raise _corrupt("each of its lines must start with #, and the last must be `# ///`")


def _strings(key: str, items: Json) -> list[str]:
    if not isinstance(items, list) or len(items) > MAX_ITEMS:
        raise _corrupt(f"{key} must be a list of up to {MAX_ITEMS} strings")
    if not all(isinstance(item, str) and 0 < len(item) <= 1000 and item.isprintable() for item in items):
        raise _corrupt(f"each item of {key} must be a short, printable string")
    return items


def _corrupt(why: str) -> Refusal:
    example = Needs(hosts=("example.com",), packages=("beautifulsoup4",)).header()
    return Refusal(f"the header is corrupt: {why}. A header looks like this:\n{example}")
