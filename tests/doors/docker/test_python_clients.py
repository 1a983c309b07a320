"""Docker's Python client and Testcontainers, and the replies that programs depend on."""

import io
import socket
import subprocess
import sys
import tarfile

import pytest
from docker.errors import APIError, BuildError, ContainerError, ImageNotFound, NotFound
from docker.types import LogConfig
from support.harness import eventually
from support.registries import busybox, file, tar_of

pytestmark = pytest.mark.extended

TESTCONTAINERS = """
import sys

from testcontainers.core.container import DockerContainer
from testcontainers.core.network import Network
from testcontainers.core.wait_strategies import HttpWaitStrategy, LogMessageWaitStrategy

with Network() as network:
    web = DockerContainer("tiny", command="httpd -f -p 80 -h /tmp", network=network, network_aliases=["web"])
    web.with_copy_into_container(b"served", "/tmp/index.html").with_exposed_ports(80)
    with web.waiting_for(HttpWaitStrategy(80)):
        client = DockerContainer(sys.argv[1], command="sh -c 'echo up; sleep 999'", network=network)
        with client.waiting_for(LogMessageWaitStrategy("up")):
            print(client.exec("wget -qO- http://web/").output.decode())
"""


@pytest.fixture
def python(docker):
    return docker.python


def test_run_exec_and_archives(python):
    assert python.containers.run("tiny", "echo hi", remove=True) == b"hi\n"
    with pytest.raises(ContainerError) as failure:
        python.containers.run("tiny", ["sh", "-c", "echo why >&2; exit 2"])
    assert (failure.value.exit_status, failure.value.stderr) == (2, b"why\n")

    container = python.containers.run("tiny", "sleep 999", detach=True, labels={"a": "b"})
    assert python.containers.list(filters={"label": "a=b"}) == [container]
    assert container.put_archive("/", tar_of(file("/tmp/deep/note", b"put", uid=1234)))
    done = container.exec_run(
        "sh -c 'stat -c %u note; echo no >&2'", workdir="/tmp/deep", demux=True
    )
    assert done == (0, (b"1234\n", b"no\n"))
    pieces, facts = container.get_archive("/tmp/deep")
    with tarfile.open(fileobj=io.BytesIO(b"".join(pieces))) as archive:
        assert (facts["name"], archive.extractfile("deep/note").read()) == ("deep", b"put")
    with pytest.raises(APIError, match="outside its folder"):
        container.put_archive("/tmp", tar_of(file("../escape")))
    container.kill()
    assert container.wait() == {"StatusCode": 137}
    container.remove()
    with pytest.raises(NotFound):
        container.reload()


def test_a_client_that_dies_ends_its_command_s_input(python):
    container = python.containers.run("tiny", "sleep 999", detach=True)
    id = python.api.exec_create(container.id, "sh -c 'echo unread; cat'", stdin=True)["Id"]
    stream = python.api.exec_start(id, socket=True)
    with stream._sock, stream:
        stream.read(1)  # closing with the rest unread resets the connection
    eventually(lambda: python.api.exec_inspect(id)["ExitCode"] == 0)


def test_a_stop_waits_for_a_start_that_is_under_way(docker, python, engine):
    container = python.containers.create("tiny", "sleep 999")
    with docker.start("start", container.id, stdout=subprocess.DEVNULL):
        eventually(lambda: engine.query("SELECT id FROM sandboxes WHERE state != 'ended'"), pause=0)
        container.stop()
    container.reload()
    assert container.status == "exited"


def test_images(python, to_pull):
    assert python.images.pull(to_pull).tags == [f"{to_pull}:latest"]
    with pytest.raises(ImageNotFound):
        python.images.get("nothing")
    image, _ = python.images.build(fileobj=io.BytesIO(b"FROM tiny\nCMD echo unnamed"))
    assert image.tags == [] and python.containers.run(image.id, remove=True) == b"unnamed\n"
    assert python.images.prune()["ImagesDeleted"] == [{"Deleted": image.id}]
    python.api.import_image_from_data(tar_of(*busybox()), "bare", changes=['CMD ["echo", "bare"]'])
    assert python.containers.run("bare", remove=True) == b"bare\n"
    python.images.remove("bare")
    with pytest.raises(BuildError, match="exit 3"):
        python.images.build(fileobj=io.BytesIO(b"FROM tiny\nRUN exit 3"))


def test_a_failing_health_check_shows(python):
    check = {"test": "echo bad; false", "interval": 10**8, "retries": 2}
    container = python.containers.run("tiny", "sleep 999", detach=True, healthcheck=check)
    eventually(lambda: container.reload() or container.health == "unhealthy")
    assert container.attrs["State"]["Health"]["Log"][-1]["Output"] == "bad\n"


@pytest.mark.parametrize(
    ("options", "name"),
    [
        ({"privileged": True}, "--privileged"),
        ({"pid_mode": "host"}, "--pid"),
        ({"ipc_mode": "host"}, "--ipc"),
        ({"uts_mode": "host"}, "--uts"),
        ({"userns_mode": "host"}, "--userns"),
        ({"cgroupns": "host"}, "--cgroupns"),
        ({"network_mode": "host"}, "the network host"),
        ({"network_mode": "container:other"}, "--network container"),
        ({"devices": ["/dev/null:/dev/other"]}, "--device"),
        ({"read_only": True}, "--read-only"),
        ({"volumes": ["/nowhere/docker.sock:/run/docker.sock"]}, "the bind of docker.sock"),
    ],
)
def test_what_it_cannot_give_is_refused_by_name(python, options, name):
    with pytest.raises(APIError, match=f"Sandlot refuses {name}"):
        python.containers.create("tiny", **options)


def test_only_what_is_ignored_has_a_warning(docker, python):
    options = {"cap_add": ["SYS_ADMIN"], "cpu_shares": 2, "log_config": LogConfig(type="syslog")}
    host = python.api.create_host_config(**options, port_bindings={"53/udp": None})
    warnings = python.api.create_container("tiny", host_config=host)["Warnings"]
    names = ["CapAdd", "CpuShares", "LogConfig", "the published port 53/udp"]
    assert sorted(text.partition(":")[0] for text in warnings) == [
        f"Sandlot ignores {n}" for n in names
    ]
    assert docker.run("create --memory 512m --cpus 1 --init tiny").stderr == ""


def test_sizes_and_networks_become_the_sandbox_s(python, engine):
    options = {"mem_limit": "300m", "pids_limit": 100, "network_mode": "none"}
    container = python.containers.run("tiny", "sleep 999", detach=True, **options)
    container.reload()
    info = engine.client.sandboxes.get(container.attrs["NetworkSettings"]["SandboxID"]).info()
    assert (info.resources.memory_mib, info.resources.processes) == (300, 100)
    engine.client.sandboxes.get(info.id).kill()
    assert container.wait()["StatusCode"] == 137
    with pytest.raises(APIError, match="files are gone"):
        container.start()


@pytest.mark.parametrize(
    ("request_line", "body", "status", "cause"),
    [
        ("POST /containers/create", "{", 400, "Invalid JSON"),
        ("POST /containers/create", '{"Image": "tiny", "Cmd": 5}', 400, "Cmd"),
        ("POST /containers/create", '{"image": "tiny", "Env": ["A=\\u0000"]}', 400, "NUL"),
        ("POST /containers/create?name=a/b", '{"Image": "tiny"}', 400, "Invalid container name"),
        ("GET /containers/json?filters=[", "", 400, "filters must be"),
        ('GET /containers/json?filters={"size":["1"]}', "", 400, "invalid filter 'size'"),
        ("GET /containers/%25/json", "", 404, "No such container"),
        ("GET /v9.0/version", "", 400, "not supported"),
        ("GET /swarm", "", 501, "does not have"),
        ("GET /a b", "", 400, "invalid HTTP"),
    ],
)
def test_a_bad_request_gets_its_cause(docker, request_line, body, status, cause):
    with socket.socket(socket.AF_UNIX) as client:
        client.connect(docker.host.removeprefix("unix://"))
        head = f"{request_line} HTTP/1.1\r\nHost: d\r\nConnection: close\r\nContent-Length: {len(body)}"
        client.sendall(f"{head}\r\n\r\n{body}".encode())
        reply = client.makefile().read()
    assert reply.split()[1] == str(status) and cause in reply


def test_testcontainers(docker, to_pull):
    argv = [sys.executable, "-c", TESTCONTAINERS, to_pull]
    done = subprocess.run(argv, env=docker.env, capture_output=True, text=True, timeout=200)
    assert done.stdout == "served\n", done.stderr
    assert docker.python.containers.list(all=True) == []
