"""The YAML files of the tree: the triggers, servers and child processes that the agent set up itself."""

import io
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import TypeAlias, TypeVar, cast

from pydantic import ValidationError

from selfmod.core.errors import Refusal
from selfmod.core.messages import Json
from selfmod.core.surroundings import ChildConfig, ServerConfig, TriggerConfig
from selfmod.core.text import clip

MAX_CHARS = 50_000

Wire: TypeAlias = TriggerConfig | ServerConfig | ChildConfig
W = TypeVar("W", TriggerConfig, ServerConfig, ChildConfig)

_FOLDERS: dict[type[Wire], str] = {
    TriggerConfig: "triggers",
    ServerConfig: "servers",
    ChildConfig: "processes",
}
_KINDS = {folder: kind for kind, folder in _FOLDERS.items()}
_PATH = re.compile(r"(triggers|servers|processes)/([A-Za-z][A-Za-z0-9_-]{0,39})\.yaml")


def wire_path(kind: type[Wire], name: str) -> str:
    path = f"{_FOLDERS[kind]}/{name}.yaml"
    if not wire_at(path):
        raise Refusal(
            f"{clip(name, 100)!r} is no valid name. Use up to 40 ASCII letters, digits, - and _, a letter first."
        )
    return path


def wire_at(path: str) -> tuple[type[Wire], str] | None:
    match = path.endswith(".yaml") and _PATH.fullmatch(path)
    return (_KINDS[match[1]], match[2]) if match else None


def wires(files: Mapping[str, str], kind: type[W]) -> dict[str, W]:
    places = ((path, wire_at(path)) for path in sorted(filter(wire_at, files)))
    return {
        place[1]: cast(W, read_wire(path, files[path]))
        for path, place in places
        if place and place[0] is kind
    }


@lru_cache(maxsize=4096)
def read_wire(path: str, text: str) -> Wire:
    from ruamel.yaml import YAML, AliasEvent
    from ruamel.yaml.error import YAMLError

    place = wire_at(path)
    assert place is not None
    try:
        if len(text) > MAX_CHARS or any(
            isinstance(event, AliasEvent) for event in YAML(typ="safe").parse(text)
        ):
            raise Refusal(f"{path} may hold {MAX_CHARS:,} characters, and no alias.")
        return validated(place[0], YAML(typ="safe").load(text))
    except (YAMLError, RecursionError, ValueError, KeyError, TypeError) as error:
        raise Refusal(f"{path} is not valid YAML: {clip(str(error), 300)}") from None


def validated(kind: type[Wire], data: Json) -> Wire:
    try:
        return kind.model_validate(data)
    except ValidationError as error:
        fault = error.errors()[0]
        where = ".".join(map(str, fault["loc"]))
        raise Refusal(
            f"{clip(where, 100) + ': ' if where else ''}{fault['msg'].removeprefix('Value error, ')}."
        ) from None


def wire_text(wire: Wire) -> str:
    from ruamel.yaml import YAML

    yaml, stream = YAML(), io.StringIO()
    yaml.dump(wire.model_dump(mode="json", exclude_unset=True), stream)
    return stream.getvalue()


def user_of(path: str, text: str) -> str | None:
    """Whose trigger or child this is. A server is everyone's."""
    return getattr(read_wire(path, text), "user", None) if wire_at(path) else None
