"""The entries of the system prompt, and where each lives in the tree."""

from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from typing import Literal
from urllib.parse import unquote

from selfmod.core.errors import ConfigError, Refusal
from selfmod.core.names import MAX_LABEL_CHARS, file_name, require_label

INSTRUCTIONS = "instructions.md"


@dataclass(frozen=True)
class PromptEntry:
    """`source` is `human` for the owner's. With no `user`, it is for everyone. `run` wrote its present text."""

    label: str
    content: str
    source: Literal["human", "self"]
    user: str | None = None
    created: datetime | None = None
    modified: datetime | None = None
    generation: int | None = None
    run: str | None = None

    @property
    def path(self) -> str:
        return prompt_path(self.user, self.label)


def clean_label(label: str) -> str:
    try:
        return require_label("an entry", " ".join(label.split()), MAX_LABEL_CHARS)
    except ConfigError as error:
        raise Refusal(str(error)) from None


def prompt_folder(user: str | None) -> str:
    return "prompts/" if user is None else f"prompts/{file_name(user)}/"


def prompt_path(user: str | None, label: str) -> str:
    return f"{prompt_folder(user)}{file_name(label)}.md"


@lru_cache(maxsize=200_000)
def prompt_at(path: str) -> tuple[str | None, str] | None:
    """The user and label of the entry that `path` holds, if it holds one."""
    if not (path.startswith("prompts/") and path.endswith(".md")):
        return None
    *folders, label = map(unquote, path[8:-3].split("/"))
    found = (folders[0] if folders else None, label)
    return found if prompt_path(*found) == path and all(folders) else None
