"""Where a provider is, and what the environment says about it. Nothing here connects."""

import re
from collections.abc import Mapping
from urllib.parse import unquote, urlsplit

from selfmod.core.errors import ModelError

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


def check_url(provider: str, environ: Mapping[str, str]) -> None:
    variable = url_variable(provider)
    if variable is None or not environ.get(variable):
        return
    try:
        parts = urlsplit(environ[variable])
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid:
        raise ModelError(f"{variable} is not a URL. Set it to one like http://localhost:8000/v1.")


def public_url(url: str) -> str:
    """The URL without the parts that can carry credentials."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}".rstrip("/")


def url_secrets(url: str) -> list[str]:
    parts = urlsplit(url)
    found = [parts.password or parts.username or "", *re.findall(r"=([^&/]+)", parts.query)]
    return [*found, *map(unquote, found)]
