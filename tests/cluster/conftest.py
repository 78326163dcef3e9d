from contextlib import ExitStack

import pytest

from tests.cluster.fleet import Fleet
from tests.support.services import Temporal


@pytest.fixture(scope="package")
def temporal(tmp_path_factory):
    with Temporal(tmp_path_factory.mktemp("temporal") / "state.db") as server:
        yield server


@pytest.fixture
def fleet(tmp_path, postgres, temporal):
    """Makes a fleet whose model follows a script."""
    with ExitStack() as stack:
        yield lambda script: stack.enter_context(Fleet(tmp_path, postgres, temporal, script))
        assert "Traceback" not in (tmp_path / "log").read_text()
