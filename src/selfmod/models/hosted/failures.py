"""Turns what the libraries raise into errors that say what to do, and hold no credentials."""

import os
import re
from collections.abc import Sequence
from json import JSONDecodeError

from pydantic_ai import exceptions as raised

from selfmod.core.errors import ContextOverflow, ModelError
from selfmod.models.hosted.endpoint import public_url, url_secrets, url_variable
from selfmod.models.hosted.patience import Transient, Unreachable
from selfmod.models.hosted.spec import Spec

_PASSING = (
    raised.ModelConnectionError,
    raised.ModelServerError,
    raised.ModelUnavailableError,
    raised.UnexpectedModelBehavior,
)


class Failures:
    """Explains the failures of one model at one address."""

    def __init__(self, spec: Spec, url: str, key_variables: Sequence[str], if_missing: str) -> None:
        self._name = spec.id
        self._url = public_url(url) if url else "its provider"
        self._keys = " or ".join(key_variables)
        variable = url_variable(spec.provider)
        self._address = f"the address, which {variable} sets" if variable else "the network"
        self._if_missing = if_missing
        secrets = {os.environ.get(name, "") for name in key_variables} | set(url_secrets(url))
        self._secrets = sorted(secrets - {""}, key=len, reverse=True)

    def explain(self, error: Exception) -> ModelError:
        name, url, said = self._name, self._url, self._quote(error)
        retry_after = getattr(error, "retry_after", None)
        if _is_overflow(error):
            return ContextOverflow(f"The request does not fit in the context of {name}: {said}")
        match error:
            case raised.ModelQuotaExceededError():
                return ModelError(
                    f"The quota for {name} is used up: {said} Add credit, or use another model."
                )
            case raised.ModelAuthenticationError():
                # A 401 tends to quote part of the key. A 403 says which permission is missing.
                why = f": {said}" if getattr(error, "status_code", None) == 403 else "."
                return ModelError(f"{url} rejected the key for {name}{why} Set {self._keys} to a valid key.")
            case raised.ModelNotFoundError():
                nearest = getattr(error, "suggested_model_id", None)
                advice = f"Did you mean {nearest}?" if nearest else f"Check the name and {self._address}."
                return ModelError(f"{url} has no model {name}: {said} {advice}{self._if_missing}")
            case raised.ModelRateLimitError():
                return Transient(f"{name} is rate limited: {said}", retry_after)
            case raised.ModelConnectionError(phase="connect"):
                return Unreachable(
                    f"Cannot reach {url} for {name}: {said} Check the server and {self._address}."
                )
            case raised.ModelTimeoutError():
                return Transient(f"{name} timed out at {url}.", retry_after)
            case raised.ModelRequestRejectedError() | raised.UserError():
                return ModelError(f"{name} rejected the request: {said}")
        garbled = isinstance(error.__cause__, JSONDecodeError | UnicodeDecodeError)
        if garbled or isinstance(error, _PASSING) or getattr(error, "in_stream", False):
            return Transient(f"{name} failed at {url}: {said}", retry_after)
        return ModelError(f"{name} failed at {url}: {said} Check {self._address}.")

    def _quote(self, error: Exception) -> str:
        """The provider's own words, as one short sentence."""
        body = getattr(error, "body", None)
        while isinstance(body, dict):
            body = body.get("error") or body.get("message") or body.get("detail")
        if isinstance(error, raised.ModelConnectionError):
            body = _root_cause(error)
        text = str(body or error) or type(error).__name__
        for secret in self._secrets:
            # Bounded as a word, or a placeholder key such as "x" would riddle the text.
            pattern = re.escape(secret) if len(secret) >= 8 else rf"(?<!\w){re.escape(secret)}(?!\w)"
            text = re.sub(pattern, "[hidden]", text)
        status = f" (HTTP {error.status_code})" if isinstance(error, raised.ModelHTTPError) else ""
        return f"{' '.join(text.split())[:400].rstrip('.')}{status}."


def _is_overflow(error: Exception) -> bool:
    """A shorter history also cures a request of too many bytes. The phrase is llama.cpp's."""
    if isinstance(error, raised.ModelRequestRejectedError):
        return (
            isinstance(error, raised.ModelContextWindowExceededError)
            or getattr(error, "status_code", None) == 413
            or "exceeds the available context size" in error.message
        )
    return False


def _root_cause(error: BaseException) -> str:
    """The SDKs say only "Connection error". The reason, such as a bad certificate, is further down."""
    return (error.__cause__ and _root_cause(error.__cause__)) or str(error)
