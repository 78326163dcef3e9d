"""Routes for agents: their status, triggers, mission, servers and models."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from fastapi import APIRouter

from selfmod import AgentStatus, Mission, Trigger
from selfmod.core.config.triggers import TRIGGER_KEYS
from selfmod.core.messages import Json
from selfmod.server.schemas import Body, Cursor, Limit, Page, page
from selfmod.server.state import Process, State

router = APIRouter(prefix="/agents", tags=["agents"])


@dataclass(frozen=True)
class TriggerInfo:
    """`settings` are the keys of its type, but for the secret."""

    id: str
    type: str
    author: Literal["owner", "agent"]
    user: str
    task: str
    trusted: bool
    since: datetime | None
    settings: dict[str, Json]


class ModelChoice(Body):
    model: str | None


@router.get("")
async def list_agents(state: State, cursor: Cursor = 0, limit: Limit = 50) -> Page[AgentStatus]:
    found = page(state.runtime.list_processes(), cursor, limit)
    return Page([process.status() for process in found.items], found.next)


@router.get("/{agent}")
async def get_agent(process: Process) -> AgentStatus:
    return process.status()


@router.post("/{agent}/suspend")
async def suspend_agent(process: Process, state: State) -> AgentStatus:
    """Hold every run at the end of its step, until `resume`, also across restarts. Events are still stored."""
    await process.suspend()
    state.live_events.agents_changed()
    return process.status()


@router.post("/{agent}/resume")
async def resume_agent(process: Process, state: State) -> AgentStatus:
    await process.resume()
    state.live_events.agents_changed()
    return process.status()


@router.get("/{agent}/triggers")
async def list_triggers(process: Process) -> list[TriggerInfo]:
    return [_trigger(trigger) for trigger in process.triggers()]


@router.get("/{agent}/mission")
async def get_mission(process: Process) -> Mission | None:
    return process.mission()


@router.get("/{agent}/servers")
async def list_servers(process: Process) -> dict[str, str | None]:
    """Each MCP server, with the reason that it does not answer, if it does not."""
    return await process.servers()


@router.get("/{agent}/models")
async def list_models(process: Process) -> list[str]:
    """The default, then the others that are allowed."""
    return process.models()


@router.put("/{agent}/model")
async def choose_model(process: Process, body: ModelChoice) -> list[str]:
    """With null, the configured one is the default again."""
    process.choose_model(body.model)
    return process.models()


def _trigger(trigger: Trigger) -> TriggerInfo:
    config = trigger.config
    settings = config.model_dump(mode="json", include={*TRIGGER_KEYS[config.type]} - {"hmac_secret"})
    return TriggerInfo(
        trigger.id,
        config.type,
        trigger.author,
        config.user,
        config.task,
        config.trusted,
        trigger.since,
        settings,
    )
