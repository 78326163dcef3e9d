"""The tokens, and the rules of who may ask for what."""

import hmac
import ipaddress
import os
import re
import secrets
import tempfile
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, TypeAlias

from selfmod.core.errors import ConfigError

Role: TypeAlias = Literal["owner", "chat", "anyone"]

_SOURCES: dict[Role, tuple[str, str]] = {
    "owner": ("SELFMOD_TOKEN", "token"),
    "chat": ("SELFMOD_CHAT_TOKEN", "chat-token"),
}
_TOKEN = re.compile(r"[!-~]{16,1000}")
_FOR_ANYONE = re.compile(r"(GET|HEAD) /health|GET /(console(/.*)?)?|POST /hooks/.+")
_FOR_CHAT = re.compile(r"POST /api/agents/[^/]+/tasks|POST /v1/chat/completions|GET /v1/models(/[^/]+)?")
_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9.]+))(?::[0-9]{1,5})?")


@dataclass(frozen=True)
class Tokens:
    """`places` says where each is kept."""

    owner: str = field(repr=False)
    chat: str = field(repr=False)
    places: dict[Role, str] = field(default_factory=dict)

    def role_of(self, authorization: str) -> Role:
        scheme, _, token = authorization.partition(" ")
        given = token.strip().encode(errors="replace") if scheme.lower() == "bearer" else b""
        owner, chat = (hmac.compare_digest(given, each.encode()) for each in (self.owner, self.chat))
        return "anyone" if not given else "chat" if chat else "owner" if owner else "anyone"


def may(role: Role, method: str, path: str) -> bool:
    """Whatever is not named here is the owner's alone, so a new route is closed by default."""
    request = f"{method} {path}"
    return bool(
        role == "owner" or _FOR_ANYONE.fullmatch(request) or (role == "chat" and _FOR_CHAT.fullmatch(request))
    )


def names_loopback(host: str) -> bool:
    """Whether a Host header means this machine. Another name that resolves here may be a site's DNS rebinding."""
    match = _HOST.fullmatch(host.lower())
    name = (match[1] or match[2]) if match else ""
    with suppress(ValueError):
        return ipaddress.ip_address(name).is_loopback
    return name == "localhost"


def load_tokens(home: Path) -> Tokens:
    """From the environment, or else from the state folder, where they are made the first time."""
    values, places = {}, {}
    for role, (variable, name) in _SOURCES.items():
        given = os.environ.get(variable)
        places[role] = f"${variable}" if given else str(home / name)
        values[role] = (given or _kept(home / name)).strip()
        if not _TOKEN.fullmatch(values[role]):
            raise ConfigError(
                f"The token in {places[role]} must be 16 to 1,000 ASCII characters with no space. "
                "Remove it, and one is made for you."
            )
    if values["owner"] == values["chat"]:
        raise ConfigError("The owner token and the chat token are the same. Give each its own value.")
    return Tokens(values["owner"], values["chat"], places)


def _kept(path: Path) -> str:
    try:
        if not path.exists():
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            # It appears whole or not at all, and has mode 0600 from the start.
            with tempfile.NamedTemporaryFile("w", dir=path.parent, prefix=".new-") as draft:
                print(secrets.token_urlsafe(32), file=draft, flush=True)
                os.fsync(draft.fileno())
                with suppress(FileExistsError):  # Another process was quicker.
                    os.link(draft.name, path)
        if path.stat().st_mode & 0o077:
            raise ConfigError(
                f"Other users have access to {path}. Remove it for a new token, or chmod it to 600."
            )
        return path.read_text(errors="replace")
    except OSError as error:
        raise ConfigError(f"Cannot keep a token in {path}: {error.strerror}. Check SELFMOD_HOME.") from None
