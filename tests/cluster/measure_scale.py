"""Measures the figures of docs/cluster.md that need many sandboxes, with simulated nodes.

Run `python -m cluster.measure_scale [ROUNDS]` in tests/. It needs no root.
"""

import collections
import contextlib
import statistics
import sys
import tempfile
import time
import timeit
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from random import choice

from cluster.measure import below, cpu_ms
from support.simulated_cluster import SimulatedCluster
from support.storage_services import Postgres

NODES, SERVERS = 100, 2
IDLE_SECONDS = 110  # so that it includes a listing of 100,000
LOCKS = """
CREATE OR REPLACE FUNCTION held() RETURNS text[] LANGUAGE plpgsql AS $$ BEGIN RETURN ARRAY(
    SELECT DISTINCT CASE locktype WHEN 'object' THEN 'notifications' ELSE 'the database' END
    FROM pg_locks WHERE mode LIKE '%ExclusiveLock' AND granted AND (
        locktype = 'object' AND objid = 0 OR locktype = 'advisory' AND classid = x'73616e'::int
    )
); END $$"""


@contextlib.contextmanager
def cluster_of(sandboxes):
    """Each has a PostgreSQL of its own, so that its CPU time and its transactions can be told apart."""
    with contextlib.ExitStack() as parts:
        folder = Path(parts.enter_context(tempfile.TemporaryDirectory(dir="/var/tmp")))
        postgres = parts.enter_context(contextlib.closing(Postgres())).start()
        cluster = parts.enter_context(contextlib.closing(SimulatedCluster(folder, postgres, NODES)))
        for _ in range(SERVERS):
            cluster.add_server()
        made = cluster.fill([sandboxes // NODES] * NODES)
        cluster.name, cluster.postgres_pid = f"{sandboxes:,}", postgres._process.pid
        cluster.ids = [id for ids in made.values() for id in ids]
        yield cluster
        running = cluster.query("SELECT count(*) FROM sandboxes WHERE state = 'running'")
        assert (running, cluster.errors()) == ([(sandboxes,)], [])


def reading(cluster):
    ((writes,),) = cluster.query("SELECT pg_snapshot_xmax(pg_current_snapshot())::text")
    servers = cpu_ms(server.home.server_pid() for server in cluster.servers)
    return servers, cpu_ms(below(cluster.postgres_pid)), int(writes)


def used(clusters, act):
    before, began = [reading(cluster) for cluster in clusters], time.monotonic()
    act()
    pairs = zip(before, map(reading, clusters), strict=True)
    spent = [[b - a for a, b in zip(*pair, strict=True)] for pair in pairs]
    return spent, time.monotonic() - began


def command(cluster):
    """In any of the sandboxes, so that no cache is warm for it."""
    sandbox = cluster.servers[0].client.sandboxes.get(choice(cluster.ids))
    return timeit.timeit(lambda: sandbox.run(["true"], check=True), number=1)


def create(cluster):
    """The kill is not timed, but counts among the costs."""
    began, sandbox = time.perf_counter(), cluster.servers[0].client.sandboxes.create()
    took = time.perf_counter() - began
    sandbox.kill()
    return took


def shared_locks(cluster, work):
    """The share of the time in which a lock that all sandboxes need is held, by 5,000 looks."""
    cluster.query(LOCKS)
    looks = "SELECT held(), pg_sleep(0.002) FROM generate_series(1, 5000)"
    with ThreadPoolExecutor(1) as beside:
        seen = beside.submit(cluster.query, looks)
        while not seen.done():
            work(cluster)
    counts = collections.Counter(name for names, _ in seen.result() for name in names)
    return {name: f"{counts[name] / 50:.1f}%" for name in ("the database", "notifications")}


def compare(clusters, work, rounds, idle):
    times = [[] for _ in clusters]

    def alternate():
        for _ in range(rounds):
            for cluster, own in zip(clusters, times, strict=True):
                own.append(work(cluster))

    busy, seconds = used(clusters, alternate)
    for cluster, own, spent, rates in zip(clusters, times, busy, idle, strict=True):
        each = [(total - rate * seconds) / rounds for total, rate in zip(spent, rates, strict=True)]
        costs = "{:.1f} ms in servers, {:.1f} ms in PostgreSQL, {:.1f} writes".format(*each)
        median = statistics.median(own) * 1000
        print(f"{work.__name__} among {cluster.name}: {median:.1f} ms; {costs}", flush=True)
    print(f"{work.__name__} holds in common:", shared_locks(clusters[-1], work), flush=True)


def main(rounds):
    with cluster_of(1000) as small, cluster_of(100_000) as large:
        clusters = small, large
        # Repair rechecks each sandbox that was added in the middle of a round, with several writes.
        while any(writes > 30 for *_, writes in used(clusters, lambda: time.sleep(5))[0]):
            pass
        spent, seconds = used(clusters, lambda: time.sleep(IDLE_SECONDS))
        idle = [[total / seconds for total in own] for own in spent]
        for cluster, (servers, postgres, _) in zip(clusters, idle, strict=True):
            cores = f"{servers / SERVERS / 1000:.3f} a server, {postgres / 1000:.3f} in PostgreSQL"
            print(f"idle with {cluster.name}, in cores: {cores}", flush=True)
        for work in command, create:
            compare(clusters, work, rounds, idle)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 300)
