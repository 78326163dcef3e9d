"""Which names are valid for agents, users and labels."""

import re
import unicodedata
from urllib.parse import quote

from selfmod.core.errors import ConfigError
from selfmod.core.text import clip

DEFAULT_USER = "default"

MAX_LABEL_CHARS = 80

# What a file's name cannot hold on one system or another.
_UNFIT = re.compile(r'[%/\\:*?"<>|]|^[. ]|[. ]$')
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")


def require_label(what: str, name: str, limit: int = 200) -> str:
    """A name that people type, in one spelling of its accents. `what` is, say, "a user"."""
    if not isinstance(name, str) or not name.strip() or len(name) > limit or _UNPRINTABLE.search(name):
        raise ConfigError(
            f"{clip(str(name), 100)!r} cannot name {what}. Use 1 to {limit} printable characters."
        )
    return unicodedata.normalize("NFC", name)


def require_user(name: str) -> str:
    return require_label("a user", name)


def require_agent_name(name: str) -> str:
    if "/" in require_label("an agent", name, 100):
        raise ConfigError(f"{name!r} cannot name an agent, since / would make it look like a path.")
    return require_label("an agent", name)


def label_key(label: str) -> str:
    """Equal for labels that a reader would take for the same: case, spacing and invisible marks aside."""
    folded = unicodedata.normalize("NFKC", label).casefold()
    return "".join(c for c in folded if unicodedata.category(c)[0] not in "CZ" and c not in "_-.:") or folded


def file_name(name: str) -> str:
    """A user's name or a label, as it stands in a path. `unquote` undoes it."""
    return _UNFIT.sub(lambda match: "%2E" if match[0] == "." else quote(match[0], safe=""), name)
