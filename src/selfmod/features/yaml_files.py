"""The base of the features whose files are YAML settings that the agent writes: triggers, servers and children."""

import io
import re
from collections.abc import Collection
from contextlib import suppress
from functools import lru_cache
from pathlib import PurePosixPath
from typing import ClassVar, Generic, TypeVar, cast

from pydantic import BaseModel, ValidationError

from selfmod.core.errors import Refusal
from selfmod.core.messages import Json
from selfmod.core.names import DEFAULT_USER
from selfmod.core.text import clip
from selfmod.core.tree import Tree
from selfmod.features.base import Caller, Feature
from selfmod.gate.files import Change

MAX_CHARS = 50_000

S = TypeVar("S", bound=BaseModel)

_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_-]{0,39}")


class YamlFeature(Feature, Generic[S]):
    """Each file holds a `model`. `flag` and `cap` name the `open_mode` settings that permit and limit them."""

    model: type[S]
    flag: ClassVar[str]
    cap: ClassVar[str]

    def holds(self, path: str) -> bool:
        return (
            super().holds(path) and _NAME.fullmatch(path.partition("/")[2].removesuffix(".yaml")) is not None
        )

    def is_exported(self, path: str, text: str) -> bool:
        """Those of a named user may hold their words."""
        return self.owner(path, text) in (None, DEFAULT_USER)

    def path(self, name: str) -> str:
        if not _NAME.fullmatch(name):
            raise Refusal(
                f"{clip(name, 100)!r} is no valid name. Use up to 40 ASCII letters, digits, - and _, a letter first."
            )
        return f"{next(iter(self.folders))}/{name}.yaml"

    def read(self, path: str, text: str) -> S:
        return cast(S, read_settings(self.model, path, text))

    def all(self, tree: Tree | None = None) -> dict[str, S]:
        return {PurePosixPath(path).stem: self.read(path, text) for path, text in self.stored(tree).items()}

    def in_force(self) -> dict[str, S]:
        """Those that the configuration permits as it is now."""
        found = {}
        for name, settings in self.all().items() if getattr(self.config.open_mode, self.flag) else ():
            with suppress(Refusal):
                self.require_permitted(settings)
                found[name] = settings
        return found

    def owners_names(self) -> Collection[str]:
        return ()

    def require_permitted(self, settings: S) -> None:
        """Raises `Refusal` unless the configuration permits them."""

    def require_usable(self, settings: S, tree: Tree) -> None:
        """Further rules, for when they are written."""

    def enforce(self, change: Change) -> None:
        limits = self.config.open_mode
        for path, text in change.patch.edits.items():
            if not self.holds(path):
                continue
            if not getattr(limits, self.flag):
                raise Refusal(f"the owner has not set {self.flag}.")
            if (name := PurePosixPath(path).stem) in self.owners_names():
                raise Refusal(f"{name} is the owner's. You cannot change, remove or replace it.")
            if text is not None:
                self.require_permitted(self.read(path, text))
                had, most = len(self.stored(change.before)), getattr(limits, self.cap)
                if len(self.stored(change.after)) > max(had, most):
                    raise Refusal(
                        f"{self.cap} is {most}, and all users together have {had}. Remove one first."
                    )
                self.require_usable(self.read(path, text), change.after)

    async def put(self, caller: Caller, name: str, settings: S, reason: str) -> None:
        from ruamel.yaml import YAML

        YAML().dump(settings.model_dump(mode="json", exclude_unset=True), stream := io.StringIO())
        path, new = self.path(name), stream.getvalue()
        if (old := self.stored().get(path)) is None:
            await caller.submit({path: new}, reason)
        elif old != new:
            hint = f", or change {path} with edit_source" if path in self.readable(caller.user) else ""
            raise Refusal(f"the name {name} is taken. Choose another{hint}.")


def validated(kind: type[S], data: Json) -> S:
    try:
        return kind.model_validate(data)
    except ValidationError as error:
        fault = error.errors()[0]
        where = ".".join(map(str, fault["loc"]))
        raise Refusal(
            f"{clip(where, 100) + ': ' if where else ''}{fault['msg'].removeprefix('Value error, ')}."
        ) from None


@lru_cache(maxsize=4096)
def read_settings(model: type[BaseModel], path: str, text: str) -> BaseModel:
    from ruamel.yaml import YAML, AliasEvent
    from ruamel.yaml.error import YAMLError

    try:
        if len(text) > MAX_CHARS or any(
            isinstance(event, AliasEvent) for event in YAML(typ="safe").parse(text)
        ):
            raise Refusal(f"{path} may hold {MAX_CHARS:,} characters, and no alias.")
        return validated(model, YAML(typ="safe").load(text))
    except (YAMLError, RecursionError, ValueError, KeyError, TypeError) as error:
        raise Refusal(f"{path} is not valid YAML: {clip(str(error), 300)}") from None
