import contextlib
import socket

import pytest
from support.docker_clients import Docker
from support.harness import Server
from support.registries import Front, Layout, Registry, busybox, file, folder

ACCOUNTS = (
    folder("etc"),
    file("etc/passwd", b"root:x:0:0::/root:/bin/sh\napp:x:1234:99::/home/app:/bin/sh\n"),
    file("etc/group", b"root:x:0:\napp:x:99:\n"),
    folder("tmp", mode=0o1777),
    folder("data", uid=1234, gid=99, mode=0o750),
    file("data/seed", b"from the image\n", uid=1234, gid=99),
)


@pytest.fixture(scope="package")
def layout(tmp_path_factory):
    layout = Layout(tmp_path_factory.mktemp("images") / "layout")
    layout.new("tiny", [*busybox(), *ACCOUNTS], config=["--config.cmd=sh"])
    return layout


@pytest.fixture(scope="package")
def tiny_archive(layout):
    layout.copy("tiny", f"docker-archive:{(path := layout.path.with_name('tiny.tar'))}:tiny:latest")
    return path


@pytest.fixture(scope="package")
def engine(shared_server, tmp_path_factory):
    """Its containers have no internet, and a pull from anywhere but loopback meets a closed port."""
    server = Server(tmp_path_factory.mktemp("home"), docker_internet="none")
    server.env.update(https_proxy="http://127.0.0.1:9", no_proxy="", NO_PROXY="")
    server.env["DOCKER_CONFIG"] = str(tmp_path_factory.mktemp("no-logins"))
    with contextlib.closing(server):
        yield server.start()


@pytest.fixture(scope="package")
def shared_docker(engine, tiny_archive, tmp_path_factory):
    with contextlib.closing(Docker(engine, tmp_path_factory.mktemp("docker"))) as docker:
        assert docker("load -i", tiny_archive) == "Loaded image: tiny:latest"
        yield docker


@pytest.fixture
def docker(engine, shared_docker):
    yield shared_docker
    shared_docker.clean()
    assert not [*engine.client.sandboxes.list("running"), *engine.client.sandboxes.list("paused")]
    assert not (errors := engine.new_errors()), errors[0]


@pytest.fixture(scope="package")
def published(layout, tmp_path_factory):
    with (
        contextlib.closing(Registry(tmp_path_factory.mktemp("registry"))) as registry,
        Front(registry) as front,
    ):
        registry.push(layout, "tiny", "open/tiny")
        yield f"{front.host}/open/tiny"


@pytest.fixture
def to_pull(docker, published):
    """The name of an image in a registry on loopback, which the test must pull."""
    yield published
    docker.clean()
    docker("rmi", published)


@pytest.fixture
def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]
