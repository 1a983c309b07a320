"""One machine whose state is in PostgreSQL and S3."""

import asyncio
import contextlib
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.harness import eventually
from support.scripted_model import ScriptedModel
from support.tcp_relay import Relay

from sandlot import AsyncClient, Unavailable

pytestmark = pytest.mark.extended

LONG = "head -c 200000 /dev/zero | tr '\\0' x"  # so much that it goes to a blob
COUNT_UNTIL_TOLD = "touch begun; until [ -e enough ]; do echo $((++n)); sleep 0.05; done; echo $n"


@pytest.fixture
def model():
    with ScriptedModel() as model:
        yield model


def refusal(server, *arguments, **settings):
    env = server.env | {f"SANDLOT_{name.upper()}": value for name, value in settings.items()}
    done = server.cli(*arguments, env=env)
    assert done.returncode
    return done.stderr


def test_calls_wait_out_a_restart_of_postgresql_if_they_are_safe_to_repeat(postgres, new_server):
    server = new_server(log_requests=True).store_in(postgres).start()
    sandbox = server.client.sandboxes.create()
    sandbox.files.write("a", "")

    async def create():
        async with AsyncClient(server.url, server.key) as client:
            return (await client.sandboxes.create()).id

    def refusals(route):
        lines = server.home.log.read_text().splitlines()
        return sum(f"POST {route} 503" in line for line in lines)

    with ThreadPoolExecutor() as threads:
        postgres.stop()
        try:
            eventually(lambda: server.http.get("/health").status_code == 503)
            ran = threads.submit(sandbox.run, "echo ran >> runs; cat runs")
            made = threads.submit(asyncio.run, create())
            with pytest.raises(Unavailable, match="database"):
                sandbox.files.move("a", "b")
            eventually(lambda: refusals("/v1/sandboxes") > 1)
            eventually(lambda: refusals("/v1/sandboxes/{sandbox_id}/commands") > 1)
            assert refusals("/v1/sandboxes/{sandbox_id}/files/move") == 1
        finally:
            postgres.start()
        assert ran.result().stdout == "ran\n"
        assert {each.id for each in server.client.sandboxes.list()} == {sandbox.id, made.result()}
    eventually(lambda: server.http.get("/health").is_success)
    server.cli("server", "stop")


def test_a_home_moves_and_then_outlasts_outages(s3, postgres, new_server, model, tmp_path):
    server = new_server(**model.settings).start()
    client = server.client
    client.secrets.set("TOKEN", "hush", hosts=["api.test"])
    sandbox = client.sandboxes.create(secrets=["TOKEN"])
    made = sandbox.run(f"{LONG} | tee out", collect=["out"])
    counter = sandbox.start("n=41; echo asking >&2; read; echo $((n + 1))", stdin=True)
    eventually(lambda: counter.info().output_bytes)  # which a snapshot keeps in a blob
    snapshot = sandbox.snapshot()
    assert server.cli("server", "stop").returncode == 0
    events = server.query("SELECT number, hash FROM events ORDER BY number")

    server.store_in(postgres, s3)
    with contextlib.closing(Relay(s3.port)) as relay:
        server.env["SANDLOT_BLOB_URL"] = relay.reroute(server.env["SANDLOT_BLOB_URL"])
        assert "sandlot server move" in refusal(server, "serve")
        for _ in range(2):
            assert (moved := server.cli("server", "move")).returncode == 0, moved.stderr
        assert server.query("SELECT number, hash FROM events ORDER BY number") == events
        os.rename(server.home.folder / "moved", tmp_path / "originals")
        assert "set database_url" in refusal(server, "serve", database_url="")
        assert "is empty" in refusal(server, "serve", database_url=postgres.new_database())
        assert "pg_dump" in refusal(server, "server", "backup", tmp_path / "backup")

        server.start()
        sandbox.set_secrets(["TOKEN"])  # which decrypts it
        assert sandbox.command(made.id).wait().stdout == "x" * 200_000
        with client.sandboxes.create(snapshot=snapshot.id) as copy:
            copy.command(counter.id).write("\n")
            assert copy.command(counter.id).wait().stdout == "42\n"

        relay.is_cut = True
        with pytest.raises(Unavailable, match="S3"):
            made.artifacts[0].read_bytes()
        with pytest.raises(Unavailable, match="S3"):
            sandbox.rollback(snapshot.id)
        collecting = sandbox.start("echo late > late", collect=["late"])
        eventually(lambda: "taken up again" in server.home.log.read_text())
        relay.is_cut = False
        assert [a.read_bytes() for a in collecting.wait().artifacts] == [b"late\n"]
        assert made.artifacts[0].read_bytes() == b"x" * 200_000

        is_down = threading.Event()
        model.script("Think", lambda _: is_down.wait(120) and "Thought of it")
        agent = server.http.post("/v1/agents", json={"task": "Think", "sandbox_id": sandbox.id})
        with ThreadPoolExecutor() as threads:
            waiting = threads.submit(sandbox.run, COUNT_UNTIL_TOLD)
            eventually(lambda: model.asked and sandbox.run("test -e begun").exit_code == 0, 90)
            setbacks = server.home.log.read_text().count("taken up again")
            postgres.stop()
            try:
                is_down.set()
                reply = server.http.get(f"/v1/sandboxes/{sandbox.id}")
                assert reply.status_code == 503 and "database" in reply.json()["error"]["message"]
                eventually(lambda: server.home.log.read_text().count("taken up again") > setbacks)
            finally:
                postgres.start()
                eventually(lambda: server.http.get(f"/v1/sandboxes/{sandbox.id}").is_success)
                sandbox.files.write("enough", "")
            *numbers, last = map(int, waiting.result().stdout.split())
            assert numbers == list(range(1, last + 1))
        steps = server.http.get(f"/v1/agents/{agent.json()['id']}/steps").text
        assert "Thought of it" in steps and '"done"' in steps
        counter.write("\n")
        assert counter.wait().stdout == "42\n"
        sandbox.kill()
        server.check_clean()
        server.cli("server", "stop")
