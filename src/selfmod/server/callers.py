"""Whom a request for a task speaks for."""

from selfmod.core.guests import is_guest
from selfmod.core.names import DEFAULT_USER, require_label
from selfmod.server.auth import Role


def user_named(role: Role, *names: str | None) -> str | None:
    """The first of `names` that names a user, or None for a guest.

    The default user is the owner, and front ends send `default` for people whom they do not know. So the chat
    token cannot name that user, nor a guest's.
    """
    for name in filter(None, names):
        if role == "owner" or not (name == DEFAULT_USER or is_guest(name)):
            return require_label("a user", name)
    return DEFAULT_USER if role == "owner" else None
