"""Ways out and ways in, secrets and volumes."""

import os

import pytest
from support.isolated_network import OTHER_PUBLIC, PUBLIC

pytestmark = pytest.mark.extended


def test_the_internet_is_open_until_it_is_narrowed(clients, internet):
    def program(public, other):
        with e2b.Sandbox.create() as sandbox:

            def reached():
                hosts = f"one.test {public} {other} private.test"
                script = f"for h in {hosts}; do curl -so /dev/null $h && echo $h; done; true"
                return sandbox.commands.run(script).stdout.split()

            assert reached() == ["one.test", public, other]
            sandbox.update_network({"deny_out": ["11.0.0.0/24"], "allow_out": [other]})
            assert reached() == [other]
            sandbox.update_network({"deny_out": ["0.0.0.0/0"], "allow_out": ["one.test"]})
            assert reached() == ["one.test"]
            assert sandbox.get_info().network["allow_out"] == ["one.test"]
            sandbox.update_network({"allow_internet_access": False})
            assert reached() == []

    clients.run(program, PUBLIC, OTHER_PUBLIC)


def test_the_operator_can_narrow_the_defaults(clients_of):
    def program():
        with e2b.Sandbox.create("theirs") as sandbox:
            assert (
                sandbox.commands.run("curl -s one.test; curl -s two.test; true").stdout
                == "hello from one.test"
            )
            assert httpx.get(f"http://{sandbox.get_host(80)}").status_code == 403
        with raises(e2b.SandboxException, match="allowPublicTraffic"):
            e2b.Sandbox.create(network={"allow_public_traffic": True})

    settings = {
        "e2b_internet": "one.test",
        "e2b_public_traffic": 0,
        "e2b_templates": '{theirs = "base"}',
    }
    clients_of(**settings).run(program)


def test_rules_set_headers_that_the_sandbox_never_sees(clients, server, internet):
    def program():
        secret = e2b.Secret.create("Api-Key", "first-value", metadata={"team": "a"})
        assert (secret.name, [s.name for s in e2b.Secret.list().next_items()]) == (
            "api-key",
            ["api-key"],
        )
        with raises(e2b.SecretException):
            e2b.Secret.create("api-key", "again")
        headers = {"Authorization": f"Bearer {e2b.Secret.fill(secret)}", "X-Plain": "exact"}
        rules = {
            "*.test": [{"transform": {"headers": {"X-Plain": "wide"}}}],
            "two.test": [{"transform": {"headers": {"X-Key": "literal-value"}}}],
            "api.test": [{"transform": {"headers": headers}}],
        }
        with e2b.Sandbox.create(network={"rules": rules}) as sandbox:

            def echo(url):
                return json.loads(
                    sandbox.commands.run(f"curl -s -H 'X-Plain: mine' {url}/echo").stdout
                )

            assert echo("https://api.test")["authorization"] == "Bearer ***********"
            assert echo("https://one.test")["x-plain"] == "wide"
            assert echo("http://api.test")["x-plain"] == "mine"
            updated = e2b.Secret.update(secret.secret_id, "second-value")
            assert (updated.version, updated.metadata) == (2, {"team": "a"})
            echo("https://api.test")
            assert e2b.Secret.destroy("api-key")
            assert "authorization" not in echo("https://api.test")
        return sandbox.sandbox_id

    events = server.client.sandboxes.get(clients.run(program)).events()
    sent = [request.headers.get("authorization") for request in internet.requests]
    assert sent == ["Bearer first-value", None, None, "Bearer second-value", None]
    assert sum(event.type == "secret.used" for event in events) == 2
    stored = b"".join(path.read_bytes() for path in server.home.folder.glob("sandlot.db*"))
    assert b"literal-value" not in stored and b"first-value" not in stored


def test_a_rule_cannot_send_a_secret_beyond_its_hosts(clients, server, internet):
    def program():
        rule = [{"transform": {"headers": {"X-Key": e2b.Secret.fill("BOUND")}}}]
        with e2b.Sandbox.create(network={"rules": {"*.test": rule}}) as sandbox:
            sandbox.commands.run("curl -s https://api.test https://one.test")

    server.client.secrets.set("BOUND", "bound-value", hosts=["api.test"])
    clients.run(program)
    assert [request.headers.get("x-key") for request in internet.requests] == ["bound-value", None]


def test_everything_works_by_name_over_tls(clients):
    def program():
        network = {"allow_public_traffic": False, "mask_request_host": "app.test:${PORT}"}
        lifecycle = {"on_timeout": "pause", "auto_resume": True}
        with e2b.Sandbox.create(network=network, lifecycle=lifecycle) as sandbox:
            sandbox.files.write(
                "serve.py",
                "import http.server as h\n"
                "class Page(h.BaseHTTPRequestHandler):\n"
                "  def do_GET(s): s.send_response(200); s.end_headers(); s.wfile.write(bytes(s.headers))\n"
                "h.HTTPServer(('127.0.0.1', 8000), Page).serve_forever()",
            )
            url, token = f"https://{sandbox.get_host(8000)}", sandbox.traffic_access_token
            with_token = httpx.Client(headers={"e2b-traffic-access-token": token})
            assert "port is not open" in with_token.get(url).text
            sandbox.commands.run("python3 serve.py", background=True, timeout=0)
            while with_token.get(url).status_code == 502:
                time.sleep(0.05)
            sandbox.pause()
            assert httpx.get(url).status_code == 403
            assert sandbox.get_info().state == "paused"
            seen = with_token.get(url).text
            assert "app.test:8000" in seen and token not in seen
            assert with_token.get(f"https://{sandbox.get_host(4)}").status_code == 400
            assert httpx.get(sandbox.download_url("serve.py")).text.startswith("import")
        assert "was not found" in with_token.get(url).text

    clients.run(
        program, env=dict.fromkeys(("E2B_API_URL", "E2B_SANDBOX_URL", "E2B_VOLUME_API_URL"))
    )


def test_the_ports_of_our_own_sandboxes_do_not_answer_by_name(server):
    with server.client.sandboxes.create() as sandbox:
        sandbox.start("python3 -m http.server 8000")
        sandbox.wait_for_port(8000)
        assert (
            server.http.get("/", headers={"Host": f"8000-{sandbox.id}.localhost"}).status_code
            == 502
        )


@pytest.mark.skipif(os.geteuid() != 0, reason="without root, the isolated network has only one id")
def test_volumes(clients):
    def program():
        volume = e2b.Volume.create("shared")
        assert [v.name for v in e2b.Volume.list()] == ["shared"]
        with raises(e2b.NotFoundException):
            volume.make_dir("/a/b")
        assert volume.make_dir("/a/b", force=True, mode=0o750).mode == 0o750
        assert volume.write_file("/a/b/in", "from outside").size == 12
        with raises(e2b.VolumeException):
            volume.write_file("/a/b/in", "again", force=False)
        with e2b.Sandbox.create(volume_mounts={"/data": volume}) as sandbox:
            sandbox.commands.run("rev /data/a/b/in > /data/a/out; ln -s /etc/passwd /data/link")
        again = e2b.Volume.connect(volume.volume_id)
        assert again.read_file("/a/out").strip() == "edistuo morf"
        assert [e.path for e in again.list("/a", depth=2)] == ["/a/b", "/a/b/in", "/a/out"]
        assert again.update_metadata("/a/out", uid=7, mode=0o600).uid == 7
        with raises(e2b.VolumeException, match="out of the volume"):
            again.update_metadata("/link", mode=0o777)
        other = e2b.Volume.create("other")
        url = f"{os.environ['E2B_API_URL']}/volumecontent/shared/dir?path=/"
        assert httpx.get(url, headers={"Authorization": f"Bearer {other.token}"}).status_code == 401
        again.remove("/a")
        assert not again.exists("/a/out") and e2b.Volume.destroy(volume.volume_id)

    clients.run(program)
