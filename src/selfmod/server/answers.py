"""What may be told of a run to someone who is not the owner."""

from dataclasses import dataclass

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
