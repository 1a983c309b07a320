"""What containers and builds reach, in namespaces with no uplink."""

import contextlib

import pytest
from support.docker_clients import Docker
from support.isolated_network import METADATA, PRIVATE, IsolatedServer

pytestmark = pytest.mark.extended


@pytest.fixture
def inside(isolated_network, internet, tiny_archive, tmp_path_factory):
    home, allowed = tmp_path_factory.mktemp("home"), f"one.test {PRIVATE} {METADATA}"
    server = IsolatedServer(isolated_network, home, docker_internet=allowed)
    with (
        contextlib.closing(server),
        contextlib.closing(Docker(server.start(), tmp_path_factory.mktemp("docker"))) as docker,
    ):
        docker("load -i", tiny_archive)
        yield docker


def test_the_internet_is_what_the_operator_allows_and_some_networks_have_none(inside, tmp_path):
    hosts = "one.test", "two.test", PRIVATE, METADATA
    script = f"for host in {' '.join(hosts)}; do wget -qO- http://$host/; done; true"
    inside("network create open")
    inside("network create --internal closed")
    reached = {
        network: inside(f"run --rm --network {network} tiny sh -c", script)
        for network in ("default", "open", "closed", "none")
    }
    hello = "hello from one.test"
    assert reached == {"default": hello, "open": hello, "closed": "", "none": ""}

    (tmp_path / "Dockerfile").write_text("FROM tiny\nRUN wget -qO- http://one.test/\n")
    inside.error("build --network none", tmp_path)
    assert hello in inside("build", tmp_path)
