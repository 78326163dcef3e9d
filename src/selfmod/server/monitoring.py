"""The routes `/health` and `/metrics`."""

from dataclasses import dataclass
from typing import Literal

from fastapi import APIRouter
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.responses import PlainTextResponse

from selfmod.server.state import State

router = APIRouter(tags=["operations"])


@dataclass(frozen=True)
class Health:
    status: Literal["ok"] = "ok"


@router.get("/health")
async def health() -> Health:
    return Health()


@router.get("/metrics", response_class=PlainTextResponse)
async def metrics(state: State) -> PlainTextResponse:
    return PlainTextResponse(generate_latest(state.metrics.registry), media_type=CONTENT_TYPE_LATEST)
