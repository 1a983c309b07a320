"""`measure_cluster.py [ROUNDS]`, as root: the figures of docs/cluster.md, on the cluster of the tests."""

import contextlib
import os
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

from cluster_rig import Cluster
from harness import SANDLOT, _processes, children_of

from sandlot import Resources
from sandlot.cluster import values
from sandlot.model.node import Holding, Ref


def cpu_ms(pids):
    total = 0
    for pid in pids:
        with contextlib.suppress(OSError):
            fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
            total += int(fields[11]) + int(fields[12])
    return total * 1000 / os.sysconf("SC_CLK_TCK")


def below(pid):
    """With their command lines."""
    everyone, found = list(_processes()), {pid: []}
    while more := {p: argv for p, parent, argv in everyone if parent in found and p not in found}:
        found |= more
    return found


def parts(cluster):
    return {
        "servers": [server.home.server_pid() for server in cluster.servers],
        "PostgreSQL": list(below(cluster.postgres._process.pid)),
        "Ray's head": list(children_of(cluster._head.pid)),
        "actors": [host.own.server_pid() for host in cluster.hosts],
    }


def cost(cluster, name, work, rounds):
    """What the idle cluster uses in the same time is taken off."""
    watched = parts(cluster)

    def used(act):
        before, began = {part: cpu_ms(pids) for part, pids in watched.items()}, time.monotonic()
        act()
        after = {part: cpu_ms(pids) for part, pids in watched.items()}
        return {part: after[part] - before[part] for part in after}, time.monotonic() - began

    def transactions():
        return int(cluster.query("SELECT pg_snapshot_xmax(pg_current_snapshot())::text")[0][0])

    (idle, idle_seconds), first = used(lambda: time.sleep(5)), transactions()
    busy, seconds = used(lambda: [work() for _ in range(rounds)])
    each = {p: round((busy[p] - idle[p] * seconds / idle_seconds) / rounds, 1) for p in busy}
    print(f"{name}: ms of CPU {each}, {(transactions() - first) / rounds:.1f} writes", flush=True)


def memory_mib(cluster):
    total = 0
    for host in cluster.hosts:
        for pid, argv in below(host._process.pid).items():
            if argv and (argv[0].startswith(b"runsc") or not argv[0]):
                with contextlib.suppress(OSError, IndexError):
                    text = Path(f"/proc/{pid}/smaps_rollup").read_text()
                    total += int(text.split("Pss:")[1].split()[0])
    return total / 1024


def measure(cluster, rounds):
    server = cluster.servers[0]
    env = {k: v for k, v in server.env.items() if k != "SANDLOT_POOL_SIZE"}
    env |= {"SANDLOT_URL": server.url, "SANDLOT_API_KEY": server.key}
    bench = *cluster.hub.enter, *SANDLOT, "bench", "--only=cluster", f"--rounds={rounds}"
    subprocess.run(bench, env=env, check=True, timeout=900)

    def life(resources=None):
        server.client.sandboxes.create(resources=resources).kill()

    cost(cluster, "create and kill", life, rounds)
    cost(cluster, "the same, placed by Ray", lambda: life(Resources(memory_mib=512)), rounds)
    with server.client.sandboxes.create() as sandbox:
        cost(cluster, "a command", lambda: sandbox.run(["true"]), 10 * rounds)
    cluster.until_whole()
    before, made = memory_mib(cluster), [server.client.sandboxes.create(wait=60) for _ in range(9)]
    cluster.until_whole()
    print(f"an idle sandbox: {(memory_mib(cluster) - before) / len(made):.0f} MiB")
    print("a round of repair:", cluster.python(_REPAIR.format(cluster.database_url)))
    packed = values.encode([Holding(Ref(made[0].id, 1), time.time())] * 1000)
    took = min(timeit.repeat(lambda: values.decode(packed), timer=time.process_time, number=1))
    print(
        f"and decoding a node's list: {took * 1000:.0f} µs, {len(packed) // 1000} bytes a sandbox"
    )


_REPAIR = """
import time, sqlalchemy
from sandlot.store import sandboxes
with sqlalchemy.create_engine("{}".replace("postgresql:", "postgresql+psycopg:")).connect() as c:
    began = time.process_time()
    count = sum(len(sandboxes.awake(c)) for _ in range(200))
    print(f"{{(time.process_time() - began) / count * 1e6:.0f}} µs a sandbox to read its record")
"""

if __name__ == "__main__":
    with (
        tempfile.TemporaryDirectory(dir="/var/tmp") as folder,
        contextlib.closing(Cluster(Path(folder))) as cluster,
    ):
        measure(cluster.start(), int(sys.argv[1]) if sys.argv[1:] else 30)
