"""Checks a webhook's signature, and finds the id by which a redelivery is known."""

import hmac
import json
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime

MAX_BODY_BYTES = 1_000_000
STRIPE_TOLERANCE_SECONDS = 300

_SIGNATURES = {
    "github": ("x-hub-signature-256",),
    "generic": ("x-webhook-signature", "x-signature", "x-hub-signature-256"),
}
_DELIVERIES = ("x-github-delivery", "idempotency-key", "webhook-id", "x-webhook-id", "x-delivery-id")


def is_signed(scheme: str, secret: str, headers: Mapping[str, str], body: bytes, now: datetime) -> bool:
    """`headers` has its names in lower case."""
    if scheme == "stripe":
        pairs = [part.strip().partition("=") for part in headers.get("stripe-signature", "").split(",")]
        stamp = next((value for key, _, value in pairs if key == "t"), "")
        if not (stamp.isascii() and stamp.isdigit() and len(stamp) < 13):
            return False
        if abs(now.timestamp() - int(stamp)) > STRIPE_TOLERANCE_SECONDS:
            return False
        given, body = [value for key, _, value in pairs if key == "v1"], f"{stamp}.".encode() + body
    else:
        given = [headers.get(name, "").removeprefix("sha256=") for name in _SIGNATURES[scheme]]
    expected = hmac.new(secret.encode(), body, "sha256").hexdigest().encode()
    return any(hmac.compare_digest(each.strip().lower().encode(errors="replace"), expected) for each in given)


def delivery_id(scheme: str, headers: Mapping[str, str], body: bytes) -> str | None:
    """None if the sender gives none. Equal bodies may be distinct events, so the body is no substitute."""
    if scheme == "stripe":
        with suppress(ValueError, RecursionError, KeyError, TypeError):
            return str(json.loads(body)["id"])
        return headers.get("stripe-signature")
    return next((headers[name] for name in _DELIVERIES if headers.get(name)), None)
