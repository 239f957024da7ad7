import os
import sys

import graphs
import pytest
from devices import require_gpu
from hypothesis import HealthCheck, settings
from stepwell.builder.registry import USERS_DEFINITIONS
from stepwell.driver.registry import PLUGINS

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


# These fault on purpose, so `runtime/cuda/test_simulator.py` runs them in a process of their own.
collect_ignore = ["ptxsim"]


def pytest_addoption(parser):
    parser.addoption("--target", default="cpu", help="for the tests of ops, models and conformance")


@pytest.fixture(scope="session", autouse=True)
def default_target(request):
    graphs.TARGET = request.config.getoption("--target")
    if graphs.TARGET.startswith("cuda"):
        require_gpu()


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["STEPWELL_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture
def plugins(tmp_path, monkeypatch):
    """Works in a scratch folder, and forgets the plugins that the test loads."""
    monkeypatch.chdir(tmp_path)
    definitions = dict(USERS_DEFINITIONS)
    yield
    USERS_DEFINITIONS.clear()
    USERS_DEFINITIONS.update(definitions)
    PLUGINS.clear()
    for name in [name for name in sys.modules if name.startswith("plugin ")]:
        del sys.modules[name]
