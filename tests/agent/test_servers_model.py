"""What a server does with a model: /v1/agents, edits in plain words, and deep searches."""

import contextlib
import json
import re
import sqlite3
import time

import pytest
from support.harness import eventually, needs_writable_volumes
from support.model_protocols import Reply
from support.scripted_model import KEY, Refusal, call

from sandlot import (
    Client,
    EditConflict,
    FileNotFound,
    Limits,
    ModelFailed,
    OutOfCredit,
    UnknownEditForm,
)
from sandlot.client.replies import EventParser

pytestmark = pytest.mark.extended


def start(server, task, headers=None, **more):
    reply = server.http.post("/v1/agents", json={"task": task, **more}, headers=headers)
    assert reply.status_code == 201, reply.text
    return reply.json()


def follow(server, agent, after=0):
    reply = server.http.get(f"/v1/agents/{agent['id']}/steps", params={"after": after})
    *steps, (last, ended) = EventParser().feed(reply.content)
    assert last == "end"
    return [step for _, step in steps], ended


def tell(server, agent, text, **more):
    return server.http.post(f"/v1/agents/{agent['id']}/messages", json={"text": text, **more})


def dawdle(server, model, headers=None):
    model.script("Dawdle", [call("bash", command="sleep 600")])
    agent = start(server, "Dawdle", headers)
    sandbox = server.client.sandboxes.get(agent["sandbox_id"])
    return agent, sandbox, eventually(sandbox.commands, 90)[0]


def bearer(key):
    return {"Authorization": f"Bearer {key.key}"}


@needs_writable_volumes
def test_agents_work_side_by_side_on_a_volume(model_server, model):
    server = model_server
    server.client.volumes.create("team")
    wait = "until [ -e /data/a ]; do sleep 0.1; done; cat /data/a; env"
    model.script("Read it", [call("bash", command=wait)], lambda a: a.results[-1].split()[0])
    model.script(
        "Write it", [call("bash", command="echo hi > /data/b; mv /data/[b] /data/a")], "Ok"
    )
    spec, once = {"volumes": {"/data": "team"}}, {"Idempotency-Key": "once"}
    reader = start(server, "Read it", once, sandbox=spec)
    assert start(server, "Read it", once, sandbox=spec)["id"] == reader["id"]
    with server.http.stream("GET", f"/v1/agents/{reader['id']}/steps") as live:
        assert any("until [" in line for line in live.iter_lines())
    assert tell(server, reader, "More").status_code == 409
    writer = start(server, "Write it", sandbox=spec)

    steps, ended = follow(server, reader)
    assert [step["kind"] for step in steps] == ["message", "call", "result", "reply"]
    assert (steps[1]["arguments"], steps[3]["text"]) == ({"command": wait}, "hi")
    assert (ended["state"], ended["steps"], ended["tokens"]) == ("done", 2, 220)
    assert follow(server, reader, after=3)[0] == steps[3:]
    assert follow(server, writer)[1]["state"] == "done"
    listed = server.http.get("/v1/agents", params={"limit": 2}).json()["items"]
    assert [agent["id"] for agent in listed] == [writer["id"], reader["id"]]

    sandbox = server.client.sandboxes.get(reader["sandbox_id"])
    assert [event.type for event in sandbox.events(types=["agent.*"])] == [
        "agent.started",
        "agent.ended",
    ]
    sandbox.kill()
    assert tell(server, reader, "More").json()["error"]["code"] == "sandbox_ended"
    sandbox.erase()
    assert server.http.get(f"/v1/agents/{reader['id']}").status_code == 404


def test_budgets_end_a_turn_and_a_full_context_is_made_room_in(model_server, model):
    server = model_server
    model.script("Loop", *[[call("read_file", path=".")]] * 9)
    agent = start(server, "Loop", max_steps=2)
    ended = follow(server, agent)[1]
    assert (ended["state"], ended["steps"]) == ("out_of_budget", 2) and "2 steps" in ended["error"]
    tell(server, agent, "Loop", max_tokens=300)
    ended = follow(server, agent)[1]
    assert (ended["steps"], ended["error"]) == (5, "the budget of 300 tokens is spent")
    assert tell(server, agent, "Loop", max_steps=61).json()["error"]["code"] == "quota_exceeded"

    full = Refusal(
        400, "This model's maximum context length is 9 tokens", "context_length_exceeded"
    )
    model.script("Sum up", lambda asked: "Fits" if "I looped." in asked.said[0] else full)
    model.script("Summary so far", "I looped.")
    tell(server, agent, "Sum up")
    steps, ended = follow(server, agent)
    assert (steps[-1]["text"], ended["state"], ended["error"]) == ("Fits", "done", None)
    assert (steps[-2]["kind"], ended["steps"], ended["tokens"]) == ("summary", 6, 7 * 110)


def test_a_model_that_garbles_its_calls_is_told_so_and_goes_on(model_server, model):
    garbled = [("bash", '{"command": "tr'), ("bash", "[1]"), ("no\0tool", {})]
    garbled += [call("write_file", path="a", content="\ud800"), call("bash", command="echo \ud800")]
    model.script("Garble", garbled, "Odd \ud800\0 end")
    steps, ended = follow(model_server, agent := start(model_server, "Garble"))
    assert (ended["state"], ended["error"]) == ("done", None)
    assert [step["failed"] for step in steps if step["kind"] == "result"] == [True] * 5
    model.script("Go on", lambda asked: asked.results[0])
    tell(model_server, agent, "Go on")
    assert "not valid JSON" in follow(model_server, agent)[0][-1]["text"]


def test_an_agent_is_stopped_and_goes_on_even_after_a_crash(model_server, model):
    server = model_server
    agent, sandbox, command = dawdle(server, model)
    for _ in range(2):
        assert server.http.post(f"/v1/agents/{agent['id']}/stop").json()["state"] == "stopped"
    assert command.wait().signal == 9
    tell(server, agent, "Dawdle")
    eventually(lambda: len(sandbox.commands()) == 2)
    server.crash()
    server.start()
    ended = follow(server, agent)[1]
    assert ended["state"] == "failed" and "the server stopped" in ended["error"]
    model.script("Report", lambda asked: json.dumps([asked.said, asked.results]))
    tell(server, agent, "Report")
    said, results = json.loads(follow(server, agent)[0][-1]["text"])
    assert said == ["Dawdle", "Dawdle", "Report"]
    assert len(results) == 2 and all("was stopped" in result for result in results)


def test_an_agent_has_only_its_keys_rights_and_the_models_key_stays_secret(model_server, model):
    server, keys = model_server, model_server.client.keys
    agent, sandbox, _ = dawdle(server, model, bearer(key := keys.create("brief")))
    server.client.projects.set("other", Limits(sandboxes=0))
    stranger, path = bearer(keys.create("test", project="other")), f"/v1/agents/{agent['id']}"
    for method, route, body, status in [
        ("GET", path, None, 404),
        ("GET", f"{path}/steps", None, 404),
        ("POST", f"{path}/stop", None, 404),
        ("POST", f"{path}/messages", {"text": "Hi"}, 404),
        ("POST", "/v1/agents", {"task": "Hi", "sandbox_id": sandbox.id}, 404),
        ("POST", "/v1/agents", {"task": "Hi"}, 429),
    ]:
        assert server.http.request(method, route, json=body, headers=stranger).status_code == status
    assert server.http.get("/v1/agents", headers=stranger).json()["items"] == []
    weak = bearer(keys.create("test", scopes=["read", "manage"]))
    assert "scope run" in server.http.post("/v1/agents", json={"task": "Hi"}, headers=weak).text
    keys.revoke(key.id)
    assert "revoked" in follow(server, agent)[1]["error"]

    for refusal, words in (400, "[key] is odd"), (401, "refused the key"):
        model.script("Leak", Refusal(refusal, f"{KEY} is odd"))
        tell(server, agent, "Leak")
        assert words in follow(server, agent)[1]["error"]
    kept = [*server.home.folder.glob("sandlot.db*"), server.home.log]
    assert not [path for path in kept if KEY.encode() in path.read_bytes()]


def test_the_command_line_uses_the_servers_model_if_it_has_none(model_server, model, tmp_path):
    env = {name: value for name, value in model_server.env.items() if "_MODEL" not in name}
    model.script("Begin", [call("write_file", path="a", content="hi\n")], "Begun")
    model.script("Never end", *[[call("bash", command="true")]] * 3)
    flags = ["--out", tmp_path, "--max-steps", 2, "--chat"]
    ran = model_server.cli("agent", "Begin", *flags, env=env, input="Never end\n")
    assert (ran.returncode, ran.stdout) == (3, "Begun\n"), ran.stderr
    assert "budget of 2 steps" in ran.stderr and "Steps: 4. Tokens: 440." in ran.stderr
    assert "+hi" in next(tmp_path.glob("*/changes.patch")).read_text()


def block(old, new, name=""):
    return f"{name}\n<<<<<<< SEARCH\n{old}\n=======\n{new}\n>>>>>>> REPLACE"


def test_an_instruction_in_plain_words_becomes_a_checked_edit(model_server, model):
    sandbox = model_server.client.sandboxes.create()
    for name in "a.py", "b.py":
        sandbox.files.write(name, "tries = 1\r\nwait = 1\r\n")
    model.script("Try thrice", block("= 1", "= 3"))
    model.script("That changed nothing", f"Sure:\n```\n{block('tries = 1', 'tries = 3')}\n```")
    result = sandbox.edit("Try thrice", "a.py")
    assert sandbox.files.read_text("a.py") == "tries = 3\r\nwait = 1\r\n"
    assert "wait = 1" in model.asked[-1].said[0] and "read the diff" in result.warnings[0]
    assert [event.data["tokens"] for event in sandbox.events(types=["model.asked"])] == [110, 110]

    sandbox.files.write("wide.py", "tries = 1\n".encode("utf-16"))
    sandbox.edit("Try thrice", "wide.py")
    assert ">\ntries = 1\n" in model.asked[-1].said[0]

    model.script("Shrug", "Which one?")
    with pytest.raises(EditConflict, match=r"Which one\?"):
        sandbox.edit("Shrug", "a.py")
    model.script("Stray", block("tries = 1", "tries = 9", "b.py"))
    with pytest.raises(EditConflict, match="does not fit"):
        sandbox.edit("Stray", "a.py")
    assert sandbox.files.read_text("b.py").startswith("tries = 1")
    with pytest.raises(UnknownEditForm, match="needs a path"):
        sandbox.edit("Try thrice")
    with pytest.raises(FileNotFound):
        sandbox.edit("Try thrice", "none.py")


def test_a_deep_search_follows_leads_and_returns_only_what_was_chosen(model_server, model):
    sandbox = model_server.client.sandboxes.create()
    sandbox.files.write("api.py", "def login(user):\n    return gate(user)\n")
    sandbox.files.write("rules.py", "def gate(who):\n    return who.strikes < 3\n")

    def steer(asked):
        if found := re.search(r"\[(\d+)] rules.py", asked.said[0]):
            return f'Here: {{"places": [{found[1]}]}}'
        return json.dumps({"lookups": [{"definitions": "gate"}, {"grep": 7}, "nonsense"]})

    model.script("Question: what blocks a login", steer)
    assert [hit.path for hit in sandbox.search("what blocks a login")] == ["api.py"]
    (hit,) = sandbox.search("what blocks a login", deep=True)
    assert (hit.path, hit.line, hit.name) == ("rules.py", 1, "gate")
    model.script("Question: invent", '{"places": [99]}')
    with pytest.raises(ModelFailed, match="named no places"):
        sandbox.search("invent", deep=True)


def test_an_agent_is_refused_a_sandbox_of_an_unknown_runtime(model_server):
    body = {"task": "Never", "sandbox": {"runtime": "abacus"}}
    reply = model_server.http.post("/v1/agents", json=body)
    assert reply.is_client_error and "abacus" in reply.text and "gvisor" in reply.text


def test_tokens_count_as_usage_and_stop_at_a_spending_cap(model_server, model):
    server = model_server  # where compute is free, and 100 tokens in and 10 out cost $0.15
    server.client.projects.set("thrifty")
    key = server.client.keys.create("capped", project="thrifty", spending_cap=0.45)
    client = Client(server.url, server.client.keys.create("lead", project="thrifty").key)
    with client.sandboxes.create() as sandbox:
        calls = [[call("read_file", path=f"/{number}")] for number in range(9)]
        model.script("Spend", Reply(calls=calls[0], tokens_in=150, cached=50), *calls[1:])
        agent = start(server, "Spend", bearer(key), sandbox_id=sandbox.id)
        path = f"/v1/agents/{agent['id']}"
        server.http.get(f"{path}/steps", headers=bearer(key))
        ended = server.http.get(path, headers=bearer(key)).json()
        assert (ended["state"], ended["steps"]) == ("failed", 3)
        assert "spending cap of $0.45 is used up" in ended["error"]
        again = server.http.post(f"{path}/messages", json={"text": "Spend"}, headers=bearer(key))
        assert again.json()["error"]["code"] == "out_of_credit"
        used = sandbox.usage()
        assert (used.tokens, used.cached_tokens) == (330, 50)
        assert used.cost == used.model_cost == pytest.approx(0.5)

        sandbox.files.write("a.py", "tries = 1\n")
        model.script("Try twice", block("tries = 1", "tries = 2"))
        with pytest.raises(OutOfCredit):
            Client(server.url, key.key).sandboxes.get(sandbox.id).edit("Try twice", "a.py")
        sandbox.edit("Try twice", "a.py")
    report = client.usage(by="key")
    assert {row.name: row.tokens for row in report.rows} == {"lead": 110, "capped": used.tokens}
    assert report.cost == pytest.approx(client.projects.list()[0].spent)
    assert report.tokens == client.usage(by="day").tokens == used.tokens + 110
    assert report.to_csv().splitlines()[1].endswith(",0.150000,110,0,0.150000,0.000")


def saved_task(server, saved):
    listed = server.http.get("/v1/saved-tasks").json()["items"]
    return next(each for each in listed if each["id"] == saved["id"])


def run_on_schedule(server, saved):
    """Makes the task due, and returns it once the server has dealt with that."""
    with contextlib.closing(sqlite3.connect(server.home.folder / "sandlot.db", 30)) as db, db:
        db.execute("UPDATE saved_tasks SET next_run_at = ?", [time.time() - 86400 * 3])
    eventually(lambda: server.query("SELECT next_run_at FROM saved_tasks")[0][0] > time.time(), 90)
    return saved_task(server, saved)


def test_a_saved_task_runs_again_from_its_files_when_asked_and_when_due(model_server, model):
    server, sandboxes = model_server, model_server.client.sandboxes
    source = sandboxes.create(name="desk", env={"TOKEN": "hidden-value-1"})
    source.files.write("in.txt", "saved")
    model.script("Quote", [call("bash", command="cat in.txt; echo $TOKEN")], lambda a: a.results[0])
    agent = {"task": "Quote", "sandbox_id": source.id, "files": ["in.txt"]}
    body = {"name": "Daily quote", "agent": agent, "schedule": {"every": "day"}}
    key = server.client.keys.create("planner")
    saved = server.http.post("/v1/saved-tasks", json=body, headers=bearer(key)).json()
    assert "T09:00:00" in saved["next_run_at"] and "hidden" not in json.dumps(saved)
    assert server.http.post("/v1/saved-tasks", json=body).status_code == 409
    source.kill()
    path = f"/v1/saved-tasks/{saved['id']}"

    asked = server.http.post(f"{path}/runs").json()
    steps, _ = follow(server, asked)
    assert (steps[0]["files"], steps[-1]["text"]) == (["in.txt"], "savedhidden-value-1")

    def scheduled():
        steps, ended = follow(server, {"id": run_on_schedule(server, saved)["last_agent_id"]})
        assert steps[-1]["text"] == "savedhidden-value-1"
        return sandboxes.get(ended["sandbox_id"])

    unattended, kept = scheduled(), scheduled()
    kept.files.write("mine.txt", "work")
    scheduled()
    states = [each.info().state for each in (sandboxes.get(asked["sandbox_id"]), unattended, kept)]
    assert states == ["running", "ended", "running"]

    server.client.keys.revoke(key.id)
    assert "expired or been revoked" in run_on_schedule(server, saved)["error"]
    brief = bearer(server.client.keys.create("brief", ttl=0.5 * 3600))
    far = {"schedule": {"every": "month", "day": (time.gmtime().tm_mday + 13) % 28 + 1}}
    assert "expires before" in server.http.put(f"{path}/schedule", json=far, headers=brief).text
    changed = server.http.put(f"{path}/schedule", json={"schedule": None}).json()
    assert (changed["next_run_at"], changed["error"]) == (None, None)
    assert server.http.delete(path).status_code == 204
    assert (
        not server.client.snapshots.list() and server.http.post(f"{path}/runs").status_code == 404
    )
