"""Containers across restarts of the server, and through the relay with a project's key."""

import contextlib
import os

import pytest
from support.docker_clients import WEB, Docker, page
from support.harness import eventually

from sandlot import Limits

pytestmark = pytest.mark.extended


@pytest.mark.parametrize("end", ["crash", "stop"])
def test_containers_networks_and_ports_outlive_the_server(docker, engine, end):
    docker("network create inner")
    docker(f"run -d --name web --network inner -p 80 {WEB}")
    docker(
        "run -d --name last --network inner tiny sh -c 'until rm /go; do sleep .1; done; exit 5'"
    )
    address = docker("port web 80")
    engine.crash() if end == "crash" else engine.cli("server", "stop", check=True)
    engine.start()
    assert eventually(lambda: page(address)) == "served\n"
    assert docker("exec last wget -qO- http://web/") == "served"
    docker("exec -d last touch /go")
    assert docker("wait last") == "5"


@pytest.fixture
def relayed(docker, engine, tmp_path):
    """Makes clients that have only the server's URL and a key of the project `team`."""
    engine.client.projects.set("team", Limits(ttl=3600))
    with contextlib.ExitStack() as stack:

        def make(**options):
            key = engine.client.keys.create("relay", project="team", **options)
            place = {"SANDLOT_URL": engine.url, "SANDLOT_HOME": str(tmp_path / "none")}
            client = Docker(engine, tmp_path / key.id, **place, SANDLOT_API_KEY=key.key)
            client.key = key
            return stack.enter_context(contextlib.closing(client))

        yield make
    engine.client.projects.delete("team")


def test_the_relay_acts_as_its_key_and_publishes_ports_on_its_own_side(
    docker, relayed, engine, tiny_archive
):
    team, guest = relayed(), relayed(scopes=["read", "run"])
    assert team.host != docker.host
    team("load -i", tiny_archive)
    data = os.urandom(2 << 20)
    assert team.run("run --rm -i tiny cat", input=data, text=False).stdout == data
    team(f"run -d --name web -p 80 {WEB}")
    assert eventually(lambda: page(team("port web 80"))) == "served\n"
    assert team.python.containers.get("web").exec_run("echo hi").output == b"hi\n"
    assert docker("ps -aq") == "" and "No such container" in docker.error("logs web")
    assert "only for the operator" in team.error("run -v /nowhere:/mnt tiny")
    assert "may not use the runtime" in team.error("run --rm --runtime container tiny true")

    assert guest("exec web echo hi") == "hi"
    assert "needs a key with the scope manage" in guest.error("rm -f web")
    engine.client.keys.revoke(guest.key.id)
    assert "revoked" in guest.error("ps")

    address = team("port web 80")
    team("rm -f web")
    team(f"run -d -p {address}:80 {WEB}")
    assert eventually(lambda: page(address)) == "served\n"
    team.clean()


def test_after_a_reboot_containers_have_their_files_and_follow_their_policy(docker, engine):
    docker("run --name stopped tiny sh -c 'echo run >> /log; wc -l < /log'")
    docker("run -d --name plain tiny sleep 999")
    docker("run -d --name always --restart always tiny sleep 999")
    engine.reboot()
    engine.start()
    assert docker("wait plain") == "137"
    eventually(lambda: docker("inspect -f {{.RestartCount}}{{.State.Status}} always") == "1running")
    assert docker("start -a stopped") == "2"
