"""The limits on the chat token: which users and conversations it reaches, and what it is told of a run."""

from dataclasses import dataclass

from selfmod.core.anonymous_users import is_guest
from selfmod.core.names import DEFAULT_USER, require_label
from selfmod.core.runs import Run, Status
from selfmod.server.auth import Role

_CHAT = "chat:"
_WHY = {
    "waiting": "The run waits for the agent's owner, and goes on by itself afterwards.",
    "stopped": "The run was stopped, by the agent's owner or at a limit.",
    "failed": "The run failed. The agent's owner can see why.",
}


@dataclass(frozen=True)
class Answer:
    id: str
    conversation: str
    status: Status
    answer: str
    error: str


def user_named(role: Role, *names: str | None) -> str | None:
    """The first of `names` that names a user, or None for a guest.

    The default user is the owner, and front ends send `default` for people whom they do not know. So the chat
    token cannot name that user, nor a guest's.
    """
    for name in filter(None, names):
        if role == "owner" or not (name == DEFAULT_USER or is_guest(name)):
            return require_label("a user", name)
    return DEFAULT_USER if role == "owner" else None


def conversation_for(role: Role, name: str) -> str:
    """The chat token has its own conversations, so that it cannot step into the owner's or a trigger's."""
    return name if role == "owner" else _CHAT + name


def why(run: Run, role: Role) -> str:
    """A run's own error may quote a tool, a provider or a path."""
    return run.error if role == "owner" else _WHY.get(run.status, "")


def shown(run: Run, role: Role) -> Run | Answer:
    if role == "owner":
        return run
    return Answer(run.id, run.conversation.removeprefix(_CHAT), run.status, run.answer, why(run, role))
