from pathlib import Path

import pytest
from hypothesis import settings

from selfmod import AgentProcess, ProcessConfig
from selfmod.testing import ScriptedModel
from tests.support.services import Postgres

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


ON_BOTH_DATABASES = ("store", "gate", "runtime", "features")


def pytest_generate_tests(metafunc):
    test = metafunc.definition
    if test.path.relative_to(Path(__file__).parent).parts[0] in ON_BOTH_DATABASES and not any(
        map(test.get_closest_marker, ("sqlite", "slow"))
    ):
        metafunc.parametrize(
            "home", ["sqlite", pytest.param("postgres", marks=pytest.mark.cluster)], indirect=True
        )


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture(autouse=True)
def home(request, tmp_path, monkeypatch):
    """No test touches the user's own agents."""
    monkeypatch.setenv("SELFMOD_HOME", str(tmp_path / "home"))
    for name in ("SELFMOD_AGENT", "SELFMOD_DATABASE_URL", "SELFMOD_TEMPORAL"):
        monkeypatch.delenv(name, raising=False)
    if getattr(request, "param", None) == "postgres":
        server = request.getfixturevalue("postgres")
        monkeypatch.setenv("SELFMOD_DATABASE_URL", server.url(name := server.new_database()))
        request.addfinalizer(lambda: server.execute(f"DROP DATABASE {name} WITH (FORCE)"))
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
