import pytest
from devices import require_gpu


@pytest.fixture(scope="session", autouse=True)
def gpu():
    require_gpu()
