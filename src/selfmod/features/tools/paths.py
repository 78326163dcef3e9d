"""Which names a tool may have, and where it lives: a shared one in `tools/`, a user's own in `tools/USER/`."""

import keyword
import re
from functools import lru_cache
from urllib.parse import unquote

from selfmod.core.errors import Refusal
from selfmod.core.names import file_name
from selfmod.core.text import clip


def is_tool_name(name: str) -> bool:
    """A tool's name must suit every provider, and Python's `import` as well."""
    return re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,63}", name) is not None and not keyword.iskeyword(name)


def require_tool_name(name: str) -> None:
    if not is_tool_name(name):
        raise Refusal(
            f"{clip(name, 100)!r} cannot name a tool. Use up to 64 ASCII letters, digits and underscores, "
            "starting with a letter, and no Python keyword."
        )


def tool_key(name: str, user: str | None = None) -> str:
    """Tells apart the tools of one name."""
    return name if user is None else f"{file_name(user)}/{name}"


def tool_path(name: str, user: str | None = None) -> str:
    return f"tools/{tool_key(name, user)}.py"


@lru_cache(maxsize=20_000)  # Each new tree asks about every path.
def tool_at(path: str) -> tuple[str | None, str] | None:
    """The user and name of the tool that `path` holds, if it holds one."""
    if not (path.startswith("tools/") and path.endswith(".py")):
        return None
    folder, _, name = path[6:-3].rpartition("/")
    user = unquote(folder) or None
    return (user, name) if tool_path(name, user) == path else None
