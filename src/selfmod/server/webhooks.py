"""The route that takes webhooks. Their signature stands in for a token."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from fastapi import APIRouter, Request

from selfmod.core.errors import ConfigError, NotFound
from selfmod.runtime.process import AgentProcess
from selfmod.server.errors import explain
from selfmod.server.state import State, TheRole

RESERVED = ("api", "v1", "hooks", "health", "metrics", "console")

router = APIRouter(tags=["webhooks"])


@dataclass(frozen=True)
class Receipt:
    """`id` is the run's. A redelivery gets the same one."""

    id: str


@router.post("/hooks/{agent}/{path:path}", status_code=202)
async def deliver_webhook(agent: str, path: str, request: Request, state: State, role: TheRole) -> Receipt:
    """Answers once the event is on disk."""
    body = await request.body()
    try:
        run = state.runtime.get_process(agent).deliver(
            path, request.headers, body, authorized=role == "owner"
        )
    except Exception as error:
        # A stranger is not told which agents there are.
        unknown = isinstance(error, ConfigError)
        fault = explain(NotFound("There is no webhook at this path.") if unknown else error, role)
        state.metrics.webhooks.labels(fault.status).inc()
        raise fault from None
    state.metrics.webhooks.labels(202).inc()
    return Receipt(run.id)


def bare_paths(processes: Iterable[AgentProcess]) -> dict[str, str]:
    """The full path of each owner's webhook that may also go by its own. A child's are the agent's choice."""
    hooks = [
        (trigger.webhook_path, process.name)
        for process in processes
        for trigger in process.config.triggers
        if trigger.webhook_path and not process.parent
    ]
    claims = Counter(path for path, _ in hooks)
    return {
        path: f"/hooks/{name}{path}"
        for path, name in hooks
        if claims[path] == 1 and path.split("/")[1] not in RESERVED
    }
