"""The template `docker`. Building it and starting Docker under emulation take minutes."""

import contextlib
import time

import httpx2
import pytest
from support import registries
from support.harness import Server, eventually
from support.programs import refusals
from support.registries import LOGIN, Layout, Registry

import sandlot
from sandlot import Network

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800)]

COMPOSE = """
services:
  counter:
    image: {image}
    command: sh -c 'n=0; while :; do n=$$((n + 1)); echo $$n | nc -l -p 7000; done'
  web:
    image: {image}
    ports: ["8080:80"]
    command:
      - sh
      - -c
      - |
        mkdir -p /www/cgi-bin
        printf '#!/bin/sh\\necho; nc counter 7000 < /dev/null' > /www/cgi-bin/next
        chmod +x /www/cgi-bin/next
        exec httpd -f -h /www
"""

# The least that the kernel needs of a FUSE server: the greeting, and the attributes of its root.
FUSE = """
import ctypes, os, struct
device = os.open("/dev/fuse", os.O_RDWR)
options = f"fd={device},rootmode=40000,user_id=0,group_id=0".encode()
assert ctypes.CDLL(None).mount(b"ours", b"/mnt", b"fuse", 0, options) == 0
print(flush=True)
replies = {
    26: struct.pack("IIII48x", 7, 31, 0, 0),
    3: struct.pack("16xQQ44xIII16x", 1, 4242, 0o40755, 2, 0),
}
while request := os.read(device, 1 << 20):
    _, operation, number = struct.unpack_from("IIQ", request)
    body = replies.get(operation, b"")
    os.write(device, struct.pack("IiQ", 16 + len(body), 0 if body else -38, number) + body)
"""


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    with contextlib.closing(Registry(place := tmp_path_factory.mktemp("registry"))) as registry:
        layout, base = Layout(place / "layout"), [*registries.busybox(), registries.file("gone")]
        tag = layout.new("tools", base, [registries.file(".wh.gone")])
        registry.push(layout, tag, "tools")
        yield registry


@pytest.fixture(scope="module")
def shared_host(shared_server, registry, tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    with contextlib.closing(Server(home, egress_private=registry.host)) as server:
        yield server.start()


@pytest.fixture
def server(shared_host, runtime):
    yield shared_host
    shared_host.check_clean()


@pytest.fixture
def docker(client, registry):
    """A sandbox in which the image `tools` has been pulled."""
    port = registry.host.partition(":")[2]
    network = Network([f"host.sandlot.internal:{port}"])
    with client.sandboxes.create("docker", network=network, name="work", ttl=None) as sandbox:
        # Docker speaks plain HTTP only to registries that it is told of.
        host = f"host.sandlot.internal:{port}"
        script = f"""set -e
            sudo sed -i '1a "insecure-registries": ["{host}"],' /etc/docker/daemon.json
            sudo pkill -HUP -x dockerd
            until docker info 2>&1 | grep -q {host}; do sleep 1; done
            docker login -u {LOGIN.username} -p {LOGIN.password} {host}
            docker pull {host}/tools && docker tag {host}/tools tools
        """
        sandbox.run(script, timeout=600, check=True)
        yield sandbox


def test_compose_runs_two_services_and_a_fork_has_both_alive(server, docker, registry):
    def next_number(sandbox):
        url, headers = f"{server.url}/cgi-bin/next", sandbox.preview(8080).headers
        reply = httpx2.get(url, headers=headers, trust_env=False, timeout=60)
        return reply.is_success and reply.text.strip().isdigit() and int(reply.text)

    assert docker.info().runtime == "microvm"
    image = f"{registry.host.replace('127.0.0.1', 'host.sandlot.internal')}/tools"
    docker.files.write("compose.yaml", COMPOSE.format(image=image))
    docker.run("docker compose up --detach --pull always", timeout=600, check=True)
    last = eventually(lambda: next_number(docker), 120)
    with docker.fork(1)[0] as copy:
        for each in docker, copy:
            assert eventually(lambda each=each: next_number(each), 120) == last + 1


def test_builds_and_containers_go_through_the_policy(docker, registry):
    address = registry.host.replace("127.0.0.1", "host.sandlot.internal")
    step = f"RUN wget -S http://{address}/v2/ > /said 2>&1; ! wget http://refused.test/"
    docker.files.write("app/Dockerfile", f"FROM tools\n{step}\n")
    docker.run("docker buildx build --tag app app", timeout=600, check=True)
    script = "cat /said; ! wget http://also-refused.test/"
    said = docker.run(["docker", "run", "--rm", "app", "sh", "-c", script], timeout=300, check=True)
    assert "401 Unauthorized" in said.stdout
    assert docker.run("docker pull closed.test/image", timeout=300).exit_code
    refused = {host for host, _, _ in refusals(docker)}
    assert refused >= {"refused.test", "also-refused.test", "closed.test"}


def test_images_and_volumes_outlast_a_pause_without_memory_and_a_panic(docker):
    def in_container(script):
        argv = ["docker", "run", "--rm", "--network=none", "--volume=kept:/kept", "tools"]
        return docker.run([*argv, "sh", "-c", script], timeout=300, check=True).stdout

    in_container("echo first > /kept/file")
    docker.pause(memory=False)
    assert in_container("test ! -e /gone && echo second >> /kept/file; cat /kept/file") == (
        "first\nsecond\n"
    )
    since = time.time()
    docker.files.write("changed", "or there might be nothing left to save")
    eventually(lambda: docker.info().saved_at.timestamp() > since, 300)
    docker.start("read _; echo c > /proc/sysrq-trigger", user="root", stdin=True).write("\n")
    eventually(lambda: "sandbox.recovered" in [event.type for event in docker.events()], 60)
    assert in_container("cat /kept/file") == "first\nsecond\n"


def test_fuse_mounts_and_strace_attaches(client):
    with client.sandboxes.create("docker") as sandbox:
        next(sandbox.start(["python3", "-c", FUSE], user="root").output())
        said = sandbox.run("findmnt -no FSTYPE /mnt; stat -c %s /mnt", user="root", timeout=60)
        assert said.stdout.split() == ["fuse", "4242"]
        sandbox.start("while sleep 0.1; do echo traced; done")
        trace = "timeout 10 strace -e write -p $(pgrep -of 'while slee[p]')"
        assert 'write(1, "traced' in sandbox.run(trace, user="root").stderr


def test_another_runtime_refuses_it_with_the_reason(client):
    with pytest.raises(sandlot.ServiceFailed, match='Docker needs runtime="microvm"'):
        client.sandboxes.create("docker", runtime="gvisor")
