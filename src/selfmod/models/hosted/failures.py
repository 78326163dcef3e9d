"""Turns a provider's failures into errors that say what to do, and hold no credentials."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from selfmod.core.errors import ContextOverflow, ModelError, Outage, Rejected
from selfmod.models.hosted.endpoint import public_url, url_secrets, url_variable
from selfmod.models.hosted.retries import Transient, Unreachable
from selfmod.models.hosted.spec import Spec

Kind = Literal[
    "overflow",
    "quota",
    "key",
    "missing",
    "unusable",
    "rate",
    "unreachable",
    "timeout",
    "rejected",
    "passing",
    "other",
]

# In the words of OpenAI, vLLM, llama.cpp and others.
_OVERFLOW = re.compile(
    r"context_length_exceeded|maximum context length|exceeds the (available )?context|prompt is too long"
    r"|exceeded max context length|reduce the length of the messages",
    re.IGNORECASE,
)
# What a provider means, where its status says otherwise. A 400 may be about the account or the settings, and so
# meet every request. A 403 or a 429 may be about this request alone, which no wait cures.
_MEANINGS: tuple[tuple[Kind, str, Kind], ...] = (
    ("rejected", r"credit balance|billing|insufficient (balance|credit|funds)|usage limits?", "quota"),
    ("rejected", r"api key (not valid|expired)|(invalid|incorrect|a valid) api key", "key"),
    (
        "rejected",
        r"not a valid model|(invalid|unknown) model|model\b.{0,100}(not found|not exist|decommissioned)",
        "missing",
    ),
    (
        "rejected",
        r"does not support (tools|thinking|chat)|enable-auto-tool-choice|requires --jinja|no models loaded"
        r"|unsupported (parameter|value)|location is not supported|organization (has been disabled|must be verified)",
        "unusable",
    ),
    ("key", r"moderation|flagged", "rejected"),
    ("rate", r"request too large", "overflow"),
)


@dataclass
class Fault(Exception):
    """A provider's failure. `said` is its own words, or its error's body. `nearest` is a model that it does have."""

    kind: Kind
    said: object = ""
    status: int | None = None
    retry_after: float | None = None
    nearest: str | None = None


class Failures:
    """Explains the failures of one model at one address."""

    def __init__(self, spec: Spec, url: str, key_variables: Sequence[str], if_missing: str = "") -> None:
        self._name = spec.id
        self._url = public_url(url) if url else "its provider"
        self._keys = " or ".join(key_variables)
        variable = url_variable(spec.provider)
        self._address = f"the address, which {variable} sets" if variable else "the network"
        self._if_missing = if_missing
        secrets = {os.environ.get(name, "") for name in key_variables} | set(url_secrets(url))
        self._secrets = sorted(secrets - {""}, key=len, reverse=True)

    def explain(self, fault: Fault) -> ModelError:
        name, url, said = self._name, self._url, self._quote(fault)
        match _kind(fault):
            case "overflow":
                return ContextOverflow(f"The request does not fit in the context of {name}: {said}")
            case "quota":
                return Outage(f"The quota for {name} is used up: {said} Add credit, or use another model.")
            case "key":
                # A 401 tends to quote part of the key. A 403 says which permission is missing.
                why = f": {said}" if fault.status == 403 else "."
                return Outage(
                    f"{url} rejected the key for {name}{why} Set {self._keys} to a valid key.",
                    certain=fault.status != 403,  # A firewall says the same of a text that it dislikes.
                )
            case "missing":
                advice = (
                    f"Did you mean {fault.nearest}?"
                    if fault.nearest
                    else f"Check the name and {self._address}."
                )
                return Outage(f"{url} has no model {name}: {said} {advice}{self._if_missing}")
            case "unusable":
                return Outage(f"{name} cannot be used as it is set up: {said}")
            case "rate":
                return Transient(f"{name} is rate limited: {said}", fault.retry_after, certain=True)
            case "unreachable":
                return Unreachable(
                    f"Cannot reach {url} for {name}: {said} Check the server and {self._address}.",
                    certain=True,
                )
            case "timeout":
                return Transient(f"{name} timed out at {url}.", fault.retry_after)
            case "rejected":
                return Rejected(f"{name} rejected the request: {said}")
            case "passing":
                return Transient(f"{name} failed at {url}: {said}", fault.retry_after)
        return Outage(f"{name} failed at {url}: {said} Check {self._address}.", certain=False)

    def _quote(self, fault: Fault) -> str:
        """The provider's own words, as one short sentence."""
        text = _message(fault.said)
        for secret in self._secrets:
            # Bounded as a word, or a placeholder key such as "x" would riddle the text.
            pattern = re.escape(secret) if len(secret) >= 8 else rf"(?<!\w){re.escape(secret)}(?!\w)"
            text = re.sub(pattern, "[hidden]", text)
        return (
            f"{' '.join(text.split())[:400].rstrip('.')}{f' (HTTP {fault.status})' if fault.status else ''}."
        )


def _kind(fault: Fault) -> Kind:
    # A shorter history also cures a request of too many bytes.
    if fault.kind == "rejected" and (fault.status == 413 or _OVERFLOW.search(str(fault.said))):
        return "overflow"
    # Only its start is read, since the rest may quote the request.
    start = re.split(r"[{\[]", _message(fault.said)[:200])[0]
    meant = (
        kind for stated, words, kind in _MEANINGS if stated == fault.kind and re.search(words, start, re.I)
    )
    return next(meant, fault.kind)


def _message(said: object) -> str:
    """The sentence within an error's body. Gemini puts its body in a list."""
    if isinstance(said, list) and said and isinstance(said[0], dict) and "error" in said[0]:
        said = said[0]
    while isinstance(said, dict):
        said = said.get("error") or said.get("message") or said.get("detail") or str(said)
    return str(said) or type(said).__name__
