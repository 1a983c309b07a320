"""Here, `server` and all that its sandboxes can reach are in namespaces with no uplink."""

import contextlib

import pytest
from world import OPENED, ServerInWorld

from sandlot import Network


@pytest.fixture(scope="session")
def shared_server_in_world(world, tmp_path_factory):
    env, home = {"SSL_CERT_FILE": world.stand_ins.public_ca}, tmp_path_factory.mktemp("home")
    server = ServerInWorld(world, home, env, pool_size=1, egress_private=f"{OPENED}/32")
    with contextlib.closing(server):
        yield server.start()


@pytest.fixture
def server(shared_server_in_world):
    yield shared_server_in_world
    shared_server_in_world.check_clean()


@pytest.fixture
def new_server(world, tmp_path_factory):
    with contextlib.ExitStack() as stack:

        def make(env=(), **settings):
            env = {"SSL_CERT_FILE": world.stand_ins.public_ca, **dict(env)}
            server = ServerInWorld(world, tmp_path_factory.mktemp("home"), env, **settings)
            return stack.enter_context(contextlib.closing(server))

        yield make


@pytest.fixture
def allowing(client):
    with contextlib.ExitStack() as stack:

        def make(*allow, deny=(), **options):
            sandbox = client.sandboxes.create(network=Network(allow, deny), **options)
            return stack.enter_context(sandbox)

        yield make
