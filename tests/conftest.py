import pytest
from hypothesis import settings

from selfmod import AgentProcess, ProcessConfig
from selfmod.testing import ScriptedModel

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """No test touches the user's own agents."""
    monkeypatch.setenv("SELFMOD_HOME", str(tmp_path / "home"))
    monkeypatch.delenv("SELFMOD_AGENT", raising=False)
    return tmp_path / "home"


@pytest.fixture
async def agent():
    """Starts an agent in open mode, on the given turns. Its model is `process.config.model`."""
    started = []

    async def start(*turns, name="test", clock=None, on_approval=None, **config):
        config = {"model": ScriptedModel(*turns), "execution_mode": "open"} | config
        started.append(AgentProcess(name, ProcessConfig(**config), clock=clock, on_approval=on_approval))
        await started[-1].start()
        return started[-1]

    yield start
    for process in started:
        await process.stop()
