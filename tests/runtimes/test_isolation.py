import pytest

from sandlot.model.network.addresses import GUEST
from sandlot.model.sandboxes.sandbox import INIT_PORT

SYS_ADMIN, SYS_RESOURCE, SYS_PTRACE, NET_ADMIN, NET_RAW = 21, 24, 19, 12, 13


def test_a_sandbox_sees_nothing_of_the_host(server, sandbox, tmp_path):
    (tmp_path / "host-only").touch()
    assert sandbox.run(["test", "-e", tmp_path / "host-only"], user="root").exit_code == 1
    not_kernels = "ps -e -o vsz=,comm= | awk '$1 && $2 != \"awk\" {print $2}'"
    assert sandbox.run(not_kernels).stdout.split() == ["init", "bash", "ps"]
    names = {line.partition("=")[0] for line in sandbox.run(["env"]).stdout.splitlines()}
    assert names - {"GOPROXY", "GOSUMDB", "NPM_CONFIG_GLOBALCONFIG"} == {
        *("PATH", "LANG", "HOME", "USER", "LOGNAME"),
        *("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"),
        *("GIT_SSL_CAINFO", "DENO_CERT"),
    }
    assert str(server.home.folder) not in sandbox.run("cat /proc/self/mountinfo").stdout


def test_sandboxes_see_nothing_of_each_other(create, sandbox):
    sandbox.run("touch /tmp/mine /dev/shm/mine; sudo rm /usr/bin/curl", check=True)
    sandbox.start("python3 -m http.server 8000")
    sandbox.wait_for_port(8000)
    with create() as other:
        assert other.run("ls /tmp /dev/shm | grep mine || pgrep python3").exit_code == 1
        assert other.run(f"curl -s localhost:8000 || curl -s {GUEST}:8000").exit_code == 7
        assert other.run("hostname").stdout == f"{other.id}\n"


def test_root_inside_cannot_rise_to_init(limited_root, sandbox):
    for prefix in "", "sudo ":
        status = sandbox.run(f"{prefix}grep CapBnd /proc/self/status").stdout
        bounding = int(status.split()[1], 16)
        assert not [
            cap
            for cap in (SYS_ADMIN, SYS_RESOURCE, SYS_PTRACE, NET_ADMIN, NET_RAW)
            if bounding >> cap & 1
        ]
    for attempt in (
        "unshare --user true",
        """python3 -c 'import ctypes; exit(ctypes.CDLL(None).mount(b"", b"/mnt", b"tmpfs", 0, 0))'""",
        "ulimit -u 100000",
        "ls /proc/1/fd/3/",
        "head -c 1 /proc/1/mem",
        "touch /dev/.sandlot/bin/x",
        "ls /dev/.sandlot/disk/upper",
        "python3 -c 'import ctypes; exit(ctypes.CDLL(None).ptrace(16, 1, 0, 0))'",
    ):
        assert sandbox.run(attempt, user="root").exit_code != 0, attempt


def test_init_answers_nobody_inside(sandbox):
    script = f"import socket; print(socket.create_connection(('{GUEST}', {INIT_PORT})).recv(1))"
    assert sandbox.run(["python3", "-c", script], user="root", timeout=30).stdout == "b''\n"


@pytest.mark.parametrize("command", ["kill -TERM 1; kill -HUP 1; kill -INT 1", "kill -9 -1"])
def test_init_survives_common_signals(sandbox, command):
    sandbox.run(command, user="root")
    assert sandbox.run("echo alive").stdout == "alive\n"
