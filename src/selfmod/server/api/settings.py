"""Routes that create an agent and edit its settings, both of which write its manifest."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter
from pydantic import Field

from selfmod.core.config.section import Section
from selfmod.runtime.process import AgentProcess
from selfmod.server.manifests.editable_keys import Setting, Value, settings_in
from selfmod.server.manifests.files import digest, file_of, read
from selfmod.server.manifests.yaml_edit import keys_of
from selfmod.server.schemas import Body
from selfmod.server.state import Process, State

router = APIRouter(tags=["settings"])

Values = Annotated[
    dict[str, Value], Field(description="By key, such as `budget.enabled`. Null is the default.")
]


@dataclass(frozen=True)
class Settings:
    """With no `file`, the agent has no manifest of its own, and they cannot be edited."""

    file: str | None
    digest: str | None
    settings: list[Setting]


@dataclass(frozen=True)
class Folder:
    """Where new manifests go, if the server was given a folder."""

    path: str | None


class NewAgent(Body):
    name: Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$")]
    values: Values = Field(default_factory=dict)


class SettingsEdit(Body):
    digest: str
    values: Values


@router.get("/folder")
async def get_folder(state: State) -> Folder:
    return Folder(str(state.manifests.folder) if state.manifests.folder else None)


@router.post("/agents", status_code=201)
async def create_agent(state: State, body: NewAgent) -> Settings:
    """Write a manifest into the served folder, and start its agent."""
    return _settings(await state.manifests.create(body.name, body.values))


@router.get("/agents/{agent}/settings")
async def get_settings(process: Process) -> Settings:
    return _settings(process)


@router.patch("/agents/{agent}/settings")
async def edit_settings(process: Process, state: State, body: SettingsEdit) -> Settings:
    """Edit the manifest and restart the agent. It is a conflict if the file no longer has that `digest`."""
    return _settings(await state.manifests.edit(process.name, body.digest, body.values))


def _settings(process: AgentProcess) -> Settings:
    if file := file_of(process):
        text = read(file)
        return Settings(file.name, digest(text), settings_in(keys_of(text)))
    keys = {setting.key.partition(".")[0] for setting in settings_in({})} - {"model"}
    values = {key: getattr(process.config, key) for key in keys}
    plain = {key: vars(value) if isinstance(value, Section) else value for key, value in values.items()}
    return Settings(None, None, settings_in(plain | {"model": process.models()[0]}))
