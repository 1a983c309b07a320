import pytest
from support.harness import require_runtime


@pytest.fixture
def runtime(shared_server):
    return require_runtime(shared_server, "microvm")
