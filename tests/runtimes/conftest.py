"""The conformance suite: a test that uses `runtime`, `create` or `sandbox` runs on each registered runtime.

What holds for one runtime alone is in a folder with that runtime's name.
"""

import contextlib
import os

import pytest
from support.harness import Server, require_volumes


@pytest.fixture
def memory_snapshots(client, runtime):
    if not (status := client.status()).runtimes[runtime].memory_snapshots:
        fails = os.environ.get("CI") and not status.rootless
        (pytest.fail if fails else pytest.skip)(f"{runtime} cannot save memory: {status.warnings}")


@pytest.fixture
def create(client, runtime):
    def create(**options):
        if "volumes" in options:
            require_volumes(runtime)
        return client.sandboxes.create(runtime=runtime, **options)

    return create


@pytest.fixture
def limited_root(runtime):
    if runtime == "microvm":
        pytest.skip("its root owns the kernel; see microvm/test_hostile_root.py")


@pytest.fixture
def sandbox(create, runtime):
    with create() as sandbox:
        assert sandbox.info().runtime == runtime
        yield sandbox


@pytest.fixture(scope="session")
def server_without_cgroups(shared_server, tmp_path_factory):
    with contextlib.closing(Server(tmp_path_factory.mktemp("home"), cgroups="false")) as server:
        yield server.start()


@pytest.fixture(
    params=["shared_server", pytest.param("server_without_cgroups", marks=pytest.mark.extended)]
)
def limited_server(request):
    """Limits must hold both with and without cgroups."""
    server = request.getfixturevalue(request.param)
    server.check_clean()
    yield server
    server.check_clean()
