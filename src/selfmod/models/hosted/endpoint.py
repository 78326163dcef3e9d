"""Where a provider is, and what the environment says about it. Nothing here connects."""

import re
import zlib
from collections.abc import Iterable, Mapping
from urllib.parse import unquote, urlsplit

from selfmod.core.errors import Outage

DEFAULT_WINDOW = 32_768
OPENAI = ("openai", "openai-chat", "openai-responses")


def url_variable(provider: str) -> str | None:
    """The variable that moves the provider to another address, if it is known to have one."""
    if provider in OPENAI:
        return "OPENAI_BASE_URL"
    return f"{provider.upper()}_BASE_URL" if provider in ("anthropic", "ollama", "vllm") else None


def ollama_url(environ: Mapping[str, str]) -> str:
    url = (environ.get("OLLAMA_BASE_URL") or "http://localhost:11434").rstrip("/")
    return url if urlsplit(url).path else f"{url}/v1"


def ollama_window(environ: Mapping[str, str]) -> int:
    """Ollama silently drops what exceeds the server's setting, however much the model itself could hold."""
    length = environ.get("OLLAMA_CONTEXT_LENGTH", "")
    return int(length) if length.isdecimal() and int(length) else 4096


def openai_url(name: str, environ: Mapping[str, str]) -> str:
    """A variable that is set but empty counts as unset. A private server needs no key."""
    if not (environ.get("OPENAI_BASE_URL") or environ.get("OPENAI_API_KEY")):
        raise Outage(f"{name} needs the environment variable OPENAI_API_KEY. Set it.")
    return environ.get("OPENAI_BASE_URL") or "https://api.openai.com/v1"


def maker(name: str, url: str) -> str:
    """Signatures hold only where they were made, so the address is part of who made a reply."""
    return f"{name}@{zlib.crc32(public_url(url).encode()):08x}"


def check(provider: str, key_variables: Iterable[str], environ: Mapping[str, str]) -> None:
    for key in key_variables:
        if not re.fullmatch(r"[!-~]*", environ.get(key, "")):
            raise Outage(f"{key} holds white space or a character outside ASCII. Set it to the key alone.")
    variable = url_variable(provider)
    if variable is None or not environ.get(variable):
        return
    try:
        parts = urlsplit(environ[variable])
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid:
        raise Outage(f"{variable} is not a URL. Set it to one like http://localhost:8000/v1.")


def public_url(url: str) -> str:
    """The URL without the parts that can carry credentials."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}".rstrip("/")


def url_secrets(url: str) -> list[str]:
    parts = urlsplit(url)
    found = [parts.password or parts.username or "", *re.findall(r"=([^&/]+)", parts.query)]
    return [*found, *map(unquote, found)]
