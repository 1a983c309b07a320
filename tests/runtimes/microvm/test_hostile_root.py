"""The guest's root owns its kernel, and with it init. Every limit must hold all the same."""

import time

import pytest
from support.fake_internet import ECHO_PORT
from support.harness import eventually, require_runtime
from support.isolated_network import OTHER_PUBLIC, PUBLIC
from support.programs import python, refusals

from sandlot import Network, Resources

pytestmark = pytest.mark.extended

# Process 1 ignores signals, but not a debugger that points it at nothing.
KILL_INIT = """python3 -c 'import ctypes, os
libc = ctypes.CDLL(None)
libc.ptrace(16, 1, 0, 0), os.waitpid(1, 0), libc.ptrace(6, 1, 16 * 8, 0), libc.ptrace(17, 1, 0, 0)'"""
ENDINGS = {"kills init": KILL_INIT, "panics": "echo c > /proc/sysrq-trigger"}


@pytest.mark.parametrize("ending", ENDINGS)
def test_a_workspace_comes_back_and_its_neighbour_notices_nothing(create, sandbox, ending):
    with create(name="work", ttl=None) as workspace:
        since = time.time()
        workspace.files.write("work", "days of it")
        eventually(lambda: workspace.info().saved_at.timestamp() > since + 1, 90)
        workspace.start(f"read _; {ENDINGS[ending]}", user="root", stdin=True).write("\n")
        eventually(lambda: "sandbox.recovered" in [event.type for event in workspace.events()], 60)
        assert workspace.files.read_text("work") == "days of it"
    assert sandbox.run("echo fine").stdout == "fine\n"


def test_one_that_cuts_its_own_link_still_ends_at_its_ttl(server, create):
    sandbox = create(ttl=20)
    sandbox.start("read _; ip link set eth0 down; sleep 600", user="root", stdin=True).write("\n")
    eventually(lambda: sandbox.info().end_reason == "expired", 90)
    eventually(lambda: not server.qemus())


def test_lifting_the_limits_inside_gives_no_more_memory_or_disk(server, create):
    with create(resources=Resources(memory_mib=128, disk_mib=64)) as sandbox:
        lift = "echo max > /sys/fs/cgroup/commands/memory.max"
        greedy = "python3 -c \"x = b'x' * (400 << 20)\""
        assert sandbox.run(f"{lift}; {greedy}", user="root").status == "out_of_memory"
        for device in "vda", "vdb":
            assert sandbox.run(f"echo x > /dev/{device}", user="root").exit_code
        (disk,) = server.home.node.glob("keepers/microvm/slots/*/machine/disk.qcow2")
        flood = sandbox.run("yes | dd of=/dev/vdc bs=1M iflag=fullblock oflag=direct", user="root")
        assert "No space left" in flood.stderr and disk.stat().st_size < 80 << 20


def test_the_policy_holds_against_a_root_who_changes_the_whole_network(
    shared_isolated_server, runtime, internet
):
    require_runtime(shared_isolated_server, runtime)
    rearrange = f"""
        /dev/.sandlot/system/modprobe nf_tables
        sysctl -qw net.ipv4.ip_forward=1
        ip address add 11.0.0.99/24 dev eth0
        ip route add {OTHER_PUBLIC} via 169.254.77.1 src 11.0.0.99
    """
    script = f"""
import socket
def echo(host, source):
    try:
        with socket.create_connection((host, {ECHO_PORT}), 5, (source, 0)) as server:
            return server.send(b"ping\\n") and server.recv(9).decode().strip() or "failed"
    except OSError:
        return "failed"
for source in "169.254.77.2", "11.0.0.99":
    print(echo("{OTHER_PUBLIC}", source))
print(echo("one.test", "169.254.77.2"))
"""
    network, client = Network([f"one.test:{ECHO_PORT}"]), shared_isolated_server.client
    with client.sandboxes.create(runtime=runtime, network=network) as sandbox:
        sandbox.run(f"set -e; {rearrange}", user="root", check=True)
        assert python(sandbox, script).split() == ["failed", "failed", "ping"]
        assert internet.connections == [(PUBLIC, ECHO_PORT)]
        assert OTHER_PUBLIC in [host for host, _, _ in refusals(sandbox)]
    shared_isolated_server.check_clean()
