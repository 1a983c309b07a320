"""Two real servers on PostgreSQL, with more sandboxes than a round of repair compares."""

import collections
import contextlib
import itertools
from concurrent.futures import ThreadPoolExecutor

import pytest
from cluster.several_servers import at_once
from support.harness import eventually
from support.simulated_cluster import SimulatedCluster

from sandlot import Client, Conflict, Limits, Network, Unavailable
from sandlot.model.records.events import chain_hash

pytestmark = pytest.mark.extended


@pytest.fixture(scope="module")
def shared_cluster(postgres, tmp_path_factory):
    cluster = SimulatedCluster(tmp_path_factory.mktemp("simulated"), postgres, nodes=4)
    with contextlib.closing(cluster):
        for _ in range(2):
            cluster.add_server()
        yield cluster


@pytest.fixture
def cluster(shared_cluster):
    yield shared_cluster
    assert not shared_cluster.errors()


def clients_of(cluster, project, limits):
    owner = cluster.servers[0].client
    owner.projects.set(project, limits)
    key = owner.keys.create("racer", project=project).key
    return [Client(server.url, key) for server in cluster.servers]


def test_a_quota_and_a_name_stay_exact_in_a_race(cluster):
    def create_named(client):
        with contextlib.suppress(Conflict):
            return client.sandboxes.create(name="only")

    limited = clients_of(cluster, "limited", Limits(sandboxes=3))
    free = clients_of(cluster, "free", Limits())
    for _ in range(5):
        made = list(filter(None, at_once(lambda client: client.sandboxes.create(), limited * 4)))
        named = list(filter(None, at_once(create_named, free * 4)))
        assert (len(made), len(named)) == (3, 1)
        at_once(lambda sandbox: sandbox.kill(), made + named)


def test_a_follower_on_each_server_misses_nothing_of_what_both_write(cluster):
    clients, rounds = clients_of(cluster, "busy", Limits()), 5
    shared = clients[0].sandboxes.create()

    def follow(client):
        feed = client.follow_events(after=0)
        return list(itertools.takewhile(lambda event: event.type != "sandbox.updated", feed))

    def work(client):
        for _ in range(rounds):
            with client.sandboxes.create() as own:
                own.run(["true"], check=True)
                client.sandboxes.get(shared.id).run(["true"], check=True)

    with ThreadPoolExecutor() as threads:
        followers = [threads.submit(follow, client) for client in clients]
        try:
            at_once(work, clients * 3)
        finally:
            shared.update(metadata={"work": "done"})
        *stored, _ = clients[0].events()
        assert [follower.result() for follower in followers] == [stored, stored]
    assert sum(event.type == "command.ended" for event in stored) == 2 * 6 * rounds
    last = collections.defaultdict(str)
    for e in stored:
        fields = e.sandbox_id, e.seq, e.at, e.type, e.actor, e.data
        assert e.hash == chain_hash(last[e.sandbox_id], *fields)
        last[e.sandbox_id] = e.hash
    shared.kill()


def test_a_policy_that_missed_its_node_is_sent_again_and_no_other(cluster):
    def each_node(call, *arguments):
        return [cluster.steer(port, call, *arguments) for port in cluster.ports]

    def sent_for(sandbox):
        return [hosts for id, hosts in itertools.chain(*each_node("policies")) if id == sandbox.id]

    create = cluster.servers[0].client.sandboxes.create
    with create(network=Network(allow=["one.test"])) as changed, create() as other:
        each_node("refuse_policies", True)
        with pytest.raises(Unavailable):
            changed.set_network(Network(allow=["two.test"]))
        each_node("refuse_policies", False)
        eventually(lambda: sent_for(changed)[-1] == ["two.test"], 60)
        eventually(lambda: not cluster.query("SELECT 1 FROM unsent_policies"))
        cluster.add_server()
        assert sent_for(other) == [[]]


def test_repair_finds_every_kind_of_difference_among_many_sandboxes(cluster):
    def ended():
        query = "SELECT id, end_reason FROM sandboxes WHERE state = 'ended' AND expires_at IS NULL"
        return {id: reason for id, reason in cluster.query(query) if id in all_ids}

    made = cluster.fill([600, 20, 600, 600])
    all_ids, (one, two, *_) = set(itertools.chain(*made.values())), cluster.ports
    cluster.steer(one, "expire", expired := made[one][0])
    cluster.steer(one, "adopt", ["sbstray"])
    eventually(lambda: ended() == {expired: "expired"})
    eventually(lambda: "sbstray" not in cluster.steer(one, "ids"), 60)
    unseen = "SELECT 1 FROM usage WHERE ended_at IS NULL AND seen_at < started_at + 1"
    eventually(lambda: not cluster.query(unseen), 60, pause=0.5)

    assert cluster.servers[1].client.sandboxes.get(made[two][0]).run(["true"]).exit_code == 0
    cluster.lose(two)
    wanted = {expired: "expired"} | dict.fromkeys(made[two], "node_lost")
    eventually(lambda: ended() == wanted, 60, pause=0.5)
