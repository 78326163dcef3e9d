"""The FastAPI application: every router, behind the middleware."""

from importlib.metadata import version

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from selfmod.server import console_files, monitoring, webhooks
from selfmod.server.api import (
    agents,
    approvals,
    conversations,
    events,
    history,
    memories,
    prompts,
    runs,
    settings,
    tasks,
    tools,
)
from selfmod.server.auth import Tokens, may
from selfmod.server.errors import ErrorBody, explain
from selfmod.server.middleware import RequestGuard
from selfmod.server.openai_api import completions
from selfmod.server.state import ServerState


def build_app(state: ServerState, tokens: Tokens, local: bool) -> FastAPI:
    app = _Api(
        title="selfmod",
        version=version("selfmod"),
        openapi_url="/api/openapi.json",
        docs_url=None,  # Both pages load their scripts from other hosts.
        redoc_url=None,
        redirect_slashes=False,
        responses={status: {"model": ErrorBody, "description": "An error"} for status in (422, "default")},
        exception_handlers={HTTPException: _refuse, RequestValidationError: _refuse},
        generate_unique_id_function=lambda route: route.name,
    )
    for module in (webhooks, monitoring, completions, console_files):
        app.include_router(module.router)
    for module in (
        agents,
        settings,
        tasks,
        runs,
        conversations,
        history,
        tools,
        prompts,
        memories,
        approvals,
        events,
    ):
        app.include_router(module.router, prefix="/api")
    aliases = webhooks.bare_paths(state.runtime.list_processes())
    app.add_middleware(RequestGuard, state=state, tokens=tokens, aliases=aliases, local=local)
    return app


class _Api(FastAPI):
    def openapi(self) -> dict[str, object]:
        """Adds which token each operation needs, from the rules that the guard applies."""
        schema = super().openapi()
        schemes = {role: {"type": "http", "scheme": "bearer"} for role in ("owner", "chat")}
        schema["components"]["securitySchemes"] = schemes
        for path, operations in schema["paths"].items():
            for method, operation in operations.items():
                roles = ["owner", "chat"] if may("chat", method.upper(), path) else ["owner"]
                public = may("anyone", method.upper(), path)
                operation["security"] = [] if public else [{role: []} for role in roles]
        return schema


async def _refuse(request: Request, error: Exception) -> Response:
    return explain(error, request.state.role).response()
