"""Measures the figures of docs/cluster.md on the tests' cluster.

Run `python -m cluster.measure [ROUNDS]` in tests/, as root.
"""

import contextlib
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from support.harness import SANDLOT, children_of
from support.local_cluster import Cluster

from sandlot import Resources


def cpu_ms(pids):
    total = 0
    for pid in pids:
        with contextlib.suppress(OSError):
            fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
            total += int(fields[11]) + int(fields[12])
    return total * 1000 / os.sysconf("SC_CLK_TCK")


def below(pid):
    """Maps a process and its descendants to their arguments."""
    found = generation = {pid: []}
    while generation := children_of(*generation):
        found = found | generation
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

    def reading():
        ((writes,),) = cluster.query("SELECT pg_snapshot_xmax(pg_current_snapshot())::text")
        cpu = {f"ms in {part}": cpu_ms(pids) for part, pids in watched.items()}
        return cpu | {"writes": int(writes)}

    def used(act):
        before, began = reading(), time.monotonic()
        act()
        return {key: now - before[key] for key, now in reading().items()}, time.monotonic() - began

    idle, idle_seconds = used(lambda: time.sleep(10))
    busy, seconds = used(lambda: [work() for _ in range(rounds)])
    each = {key: (busy[key] - idle[key] * seconds / idle_seconds) / rounds for key in busy}
    print(f"{name}:", ", ".join(f"{value:.1f} {key}" for key, value in each.items()), flush=True)


def memory_mib(cluster):
    total = 0
    for host in cluster.hosts:
        for pid, argv in below(host._process.pid).items():
            if argv and (argv[0].startswith(b"runsc") or not argv[0]):
                with contextlib.suppress(OSError, IndexError):
                    text = Path(f"/proc/{pid}/smaps_rollup").read_text()
                    total += int(text.split("Pss:")[1].split()[0])
    return total / 1024


def bench(cluster, rounds):
    server = cluster.servers[0]
    env = {k: v for k, v in server.env.items() if k != "SANDLOT_POOL_SIZE"}
    env |= {"SANDLOT_URL": server.url, "SANDLOT_API_KEY": server.key}
    argv = *cluster.hub.enter, *SANDLOT, "bench", "--only=cluster", f"--rounds={rounds}"
    subprocess.run(argv, env=env, check=True, timeout=900)


def costs(cluster, rounds):
    server = cluster.servers[0]

    def life(resources=None):
        with server.client.sandboxes.create(resources=resources):
            time.sleep(0.6)  # so that its node books it with Ray, and the pools keep up

    cost(cluster, "create and kill", life, rounds)
    cost(cluster, "the same, placed by Ray", lambda: life(Resources(memory_mib=512)), rounds)
    with server.client.sandboxes.create() as sandbox:
        cost(cluster, "a command", lambda: sandbox.run(["true"]), 10 * rounds)
    cluster.until_whole()
    before, made = memory_mib(cluster), [server.client.sandboxes.create(wait=60) for _ in range(9)]
    cluster.until_whole()
    print(f"an idle sandbox: {(memory_mib(cluster) - before) / len(made):.0f} MiB")


if __name__ == "__main__":
    with (
        tempfile.TemporaryDirectory(dir="/var/tmp") as folder,
        # As the baseline has. A pool of one is refilled at once, beside the first command.
        contextlib.closing(Cluster(Path(folder), pool_size=2)) as cluster,
    ):
        cluster.start()
        for measure in bench, costs:
            measure(cluster, int(sys.argv[1]) if sys.argv[1:] else 30)
