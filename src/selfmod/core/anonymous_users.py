"""A guest is a caller with no name. Each of their conversations has a user of its own, so it shares nothing."""

from selfmod.core.digest import digest

GUEST_PREFIX = "guest:"


def guest_of(conversation: str) -> str:
    return GUEST_PREFIX + digest(conversation)[:16]


def is_guest(user: str | None) -> bool:
    return user is not None and user.startswith(GUEST_PREFIX)
