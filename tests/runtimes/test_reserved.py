import os
from pathlib import Path

import pytest

from sandlot import InvalidRequest, NoCapacity, Resources, Unsupported
from sandlot.system import cgroups, linux

pytestmark = pytest.mark.extended

CORES = len(os.sched_getaffinity(0))
RESERVED = Resources(reserved=True)


def reserved_cgroups(server):
    """Those that have a weight, by that weight's file."""
    folders = (r for f in server.cgroup_folders() for r in f.parent.glob(f"{f.name}-reserved-*"))
    files = (folder / name for folder in folders for name in ("cpu.shares", "cpu.weight"))
    return [file for file in files if file.exists()]


def oom_scores(folder):
    return {int(Path(f"/proc/{pid}/oom_score_adj").read_text()) for pid in cgroups.members(folder)}


def test_linux_serves_a_reserved_sandbox_first_and_kills_it_last(server, create):
    with create(resources=RESERVED) as reserved, create() as other:
        for sandbox in reserved, other:
            next(sandbox.start("echo; sleep 600").output())
        assert reserved.info().resources.reserved
        (weight,) = reserved_cgroups(server)
        siblings = {int(file.read_text()) for file in weight.parent.parent.glob(f"*/{weight.name}")}
        assert int(weight.read_text()) >= 100 * min(siblings)
        assert oom_scores(weight.parent) == {0}
        others = weight.parent.with_name(weight.parent.name.partition("-reserved-")[0])
        assert 1000 in oom_scores(others)


def test_processes_outlive_a_change_of_it(server, create, memory_snapshots):
    with create() as sandbox:
        next(sandbox.start("echo; exec sleep 600").output())
        snapshot = sandbox.snapshot()
        assert sandbox.resize(RESERVED).resources.reserved
        assert sandbox.run("pgrep -c sleep").stdout == "1\n"
        assert reserved_cgroups(server)
        sandbox.rollback(snapshot)
        assert reserved_cgroups(server)
    with create(snapshot=snapshot.id, resources=RESERVED) as copy:
        assert copy.run("pgrep -c sleep").stdout == "1\n"
        (weight,) = reserved_cgroups(server)
        assert oom_scores(weight.parent) == {0}
    snapshot.delete()


def test_what_is_reserved_is_not_promised_again(new_server):
    server = new_server(overcommit=2, pool_size=0).start()
    create, whole_mib = server.client.sandboxes.create, linux.meminfo_bytes("MemTotal") >> 20
    with pytest.raises(InvalidRequest, match=f"can reserve {CORES - 1}"):
        create(resources=Resources(CORES, reserved=True))
    with create(resources=Resources(CORES - 1, whole_mib * 3 // 4, reserved=True)):
        with pytest.raises(NoCapacity, match="CPUs that it can reserve are taken"):
            create(resources=Resources(memory_mib=64, reserved=True))
        with pytest.raises(NoCapacity, match="overcommit"):
            create(resources=Resources(memory_mib=whole_mib * 3 // 4))
        create(resources=Resources(memory_mib=whole_mib // 4)).kill()
    assert server.cli("run", "--reserved", "echo", "again").stdout == "again\n"


def test_without_cgroups_it_is_refused(server_without_cgroups):
    with pytest.raises(Unsupported, match="no cgroup for the CPU"):
        server_without_cgroups.client.sandboxes.create(resources=RESERVED)
