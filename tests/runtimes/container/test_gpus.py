"""GPUs, with stand-ins: a CDI file that gives /dev/zero and /dev/full the names of two."""

import contextlib
import json
import subprocess

import pytest
from support.harness import Server, needed, require_runtime

from sandlot import (
    Client,
    InvalidRequest,
    Limits,
    NoCapacity,
    QuotaExceeded,
    Resources,
    Unsupported,
)
from sandlot.system import nvidia

pytestmark = pytest.mark.extended

ONE = Resources(gpus=1)
DESCRIPTION = """\
cdiVersion: 0.5.0
kind: nvidia.com/gpu
containerEdits:
  deviceNodes:
  - {{path: /dev/nvidiactl, hostPath: /dev/null}}
  - {{path: /dev/nvidia-modeset, hostPath: /dev/null}}
  mounts:
  - {{hostPath: {folder}/libcuda.so.555.1, containerPath: /usr/lib/libcuda.so.555.1}}
  - {{hostPath: {folder}/nvidia-smi, containerPath: /usr/bin/nvidia-smi}}
  - {{hostPath: /etc/passwd, containerPath: /etc/nvidia/other}}
devices:
- {{name: "0", containerEdits: {{deviceNodes: [{{path: /dev/nvidia0, hostPath: /dev/zero}}]}}}}
- {{name: "1", containerEdits: {{deviceNodes: [{{path: /dev/nvidia1, hostPath: /dev/full}}]}}}}
- {{name: "2:0", containerEdits: {{deviceNodes: [{{path: /dev/nvidia2, hostPath: /dev/zero}}]}}}}
"""


@pytest.fixture(scope="module")
def server(shared_server, tmp_path_factory):
    folder = tmp_path_factory.mktemp("driver")
    (folder / "nvidia.yaml").write_text(DESCRIPTION.format(folder=folder))
    (folder / "nvidia-smi").write_text("#!/bin/sh\necho /dev/nvidia*\n")
    (folder / "nvidia-smi").chmod(0o755)
    build = needed("clang"), "-shared", "-xc", "-", "-Wl,-soname,libcuda.so.1", "-olibcuda.so.555.1"
    subprocess.run(build, input=b"int cuInit(void) { return 42; }", cwd=folder, check=True)
    own = Server(tmp_path_factory.mktemp("home"), cdi_folders=folder, criu="false")
    with contextlib.closing(own):
        require_runtime(own.start(), "container")
        yield own


def devices(sandbox):
    return sandbox.run("nvidia-smi", check=True).stdout.split()


def test_a_sandbox_gets_its_own_gpu_and_the_driver(create):
    with create(resources=ONE) as first, create(resources=ONE) as second, create() as plain:
        assert devices(first) == ["/dev/nvidia0", "/dev/nvidiactl"]
        assert devices(second) == ["/dev/nvidia1", "/dev/nvidiactl"]
        used = first.usage()
        assert used.gpu_seconds == used.seconds > 0 == plain.usage().gpu_seconds
        assert used.cost == pytest.approx(used.seconds * 2.12 / 3600)
        assert plain.run("ls /dev /usr/local | grep -c nvidia").stdout == "0\n"
        call = "import ctypes; print(ctypes.CDLL('libcuda.so.1').cuInit(), open('/dev/nvidia0', 'r+b', 0).read(1))"
        assert first.run(["python3", "-c", call]).stdout == "42 b'\\x00'\n"
        listed = first.run("sudo touch /usr/local/nvidia/x; ls /usr/local/nvidia/*").stdout.split()
        assert [name for name in listed if "/" not in name] == [
            *("nvidia-smi", "libcuda.so", "libcuda.so.1", "libcuda.so.555.1")
        ]


def test_no_gpu_is_given_twice_through_restarts_rollbacks_and_pauses(server, create):
    with create(resources=ONE) as first, create(resources=ONE) as second:
        server.crash()
        server.start()
        for more in lambda: create(resources=ONE), lambda: first.fork(memory=False):
            with pytest.raises(NoCapacity, match="2 of its 2 GPUs"):
                more()
        second.rollback(second.snapshot(memory=False))
        assert devices(second)[0] == "/dev/nvidia1"
        with pytest.raises(Unsupported, match="with a GPU"):
            first.pause()
        first.pause(memory=False)
        with create(resources=ONE) as third:
            assert devices(third)[0] == "/dev/nvidia0"
            second.kill()
            assert devices(first)[0] == "/dev/nvidia1"


def test_status_doctor_and_limits_know_them(server, client, create, shared_server):
    assert {name: r.gpus for name, r in client.status().runtimes.items()} == {
        "gvisor": 0,
        "container": 2,
        "microvm": 0,
    }
    assert "GPUs: 2" in server.cli("doctor").stdout
    with pytest.raises(InvalidRequest, match="gpus is 3, and this machine has 2"):
        create(resources=Resources(gpus=3))
    with pytest.raises(Unsupported, match="runtimes that can: container"):
        client.sandboxes.create(resources=ONE)
    with pytest.raises(Unsupported, match="no GPU on this server"):
        shared_server.client.sandboxes.create(runtime="container", resources=ONE)
    client.projects.set("guests", Limits(runtimes=["container"], gpus=1))
    guest = Client(server.url, client.keys.create("theirs", project="guests").key)
    with pytest.raises(QuotaExceeded, match="gpus is 2"):
        guest.sandboxes.create(runtime="container", resources=Resources(gpus=2))


@pytest.mark.parametrize("text", ["{", "[]", json.dumps({"kind": "nvidia.com/gpu"})])
def test_a_broken_description_is_named_and_gives_no_gpu(tmp_path, text):
    (tmp_path / "nvidia.json").write_text(text)
    found = nvidia.find(str(tmp_path))
    assert not found.gpus and str(tmp_path / "nvidia.json") in found.problem
