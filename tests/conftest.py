import contextlib
import os
import signal

import pytest
from support.fake_internet import FakeInternet
from support.harness import Server, failed_tests, require_runtime
from support.isolated_network import OPENED, IsolatedNetwork, IsolatedServer

from sandlot.runtimes import registry

pytest.register_assert_rewrite("cluster.several_servers")
# /tmp may be in memory, where a sandbox's disk would count against its memory.
os.environ.setdefault("PYTEST_DEBUG_TEMPROOT", "/var/tmp")
# A shell starts background jobs with SIGINT ignored, and the programs under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

# The longest go first, so that workers end together. The rest keep their order.
LONGEST = "install/", "tools/", "cluster/", "control/", "doors/e2b/", "stress/"


def _postpone_if_emulated(item):
    """Emulation is slow. So CI runs only the quick part of the conformance suite in a microVM."""
    if getattr(item, "callspec", None) and item.callspec.params.get("runtime") == "microvm":
        is_quick = item.path.parent.name == "runtimes" and not item.get_closest_marker("extended")
        item.add_marker("extended" if is_quick else "slow")


def pytest_collection_modifyitems(items):
    for item in items:
        _postpone_if_emulated(item)

    def rank(item):
        name = item.nodeid.removeprefix("tests/")
        return next((n for n, start in enumerate(LONGEST) if name.startswith(start)), len(LONGEST))

    items.sort(key=rank)


def pytest_runtest_logreport(report):
    if report.failed:
        failed_tests.append(report.nodeid)


@pytest.fixture(scope="session")
def shared_server(tmp_path_factory):
    with contextlib.closing(Server(tmp_path_factory.mktemp("home"), pool_size=2)) as server:
        yield server.start()


@pytest.fixture
def server(shared_server):
    """Fails the test if it leaves a process, mount, cgroup or file behind, or an error in a log."""
    yield shared_server
    shared_server.check_clean()


@pytest.fixture(scope="session")
def shared_forgetful_server(shared_server, tmp_path_factory):
    with contextlib.closing(
        Server(tmp_path_factory.mktemp("home"), paused_in_memory=0, pool_size=1)
    ) as server:
        yield server.start()


@pytest.fixture
def forgetful_server(shared_forgetful_server):
    """Keeps no paused sandbox in memory, so that each resume comes from disk."""
    yield shared_forgetful_server
    shared_forgetful_server.check_clean()


@pytest.fixture(params=registry.NAMES)
def runtime(request, shared_server):
    return require_runtime(shared_server, request.param)


@pytest.fixture
def client(server):
    return server.client


@pytest.fixture
def sandbox(client):
    with client.sandboxes.create() as sandbox:
        yield sandbox


@pytest.fixture
def new_server(shared_server, tmp_path_factory):
    """Makes servers that are not yet started. The shared one has filled the cache by then."""
    with contextlib.ExitStack() as stack:

        def make(**settings):
            server = Server(tmp_path_factory.mktemp("home"), **settings)
            return stack.enter_context(contextlib.closing(server))

        yield make


@pytest.fixture(scope="session")
def postgres():
    from support.storage_services import Postgres

    with contextlib.closing(Postgres()) as service:
        yield service.start()


@pytest.fixture(params=["sqlite", "postgres"])
def place(request, tmp_path):
    """An empty database of each kind, for `support.databases`."""
    if request.param == "postgres":
        return request.getfixturevalue("postgres").new_database()
    return tmp_path / "a?b#c.db"


@pytest.fixture(scope="session")
def s3():
    from support.storage_services import S3

    with contextlib.closing(S3()) as service:
        yield service.start()


@pytest.fixture(scope="session")
def isolated_network(shared_server, tmp_path_factory):
    with contextlib.closing(
        IsolatedNetwork(tmp_path_factory.mktemp("network"))
    ) as isolated_network:
        isolated_network.internet = FakeInternet(
            isolated_network, tmp_path_factory.mktemp("authorities")
        )
        yield isolated_network


@pytest.fixture
def internet(isolated_network):
    isolated_network.internet.clear()
    return isolated_network.internet


@pytest.fixture(scope="session")
def shared_isolated_server(isolated_network, tmp_path_factory):
    env, home = (
        {"SSL_CERT_FILE": isolated_network.internet.public_ca},
        tmp_path_factory.mktemp("home"),
    )
    server = IsolatedServer(isolated_network, home, env, pool_size=1, egress_private=f"{OPENED}/32")
    with contextlib.closing(server):
        yield server.start()
