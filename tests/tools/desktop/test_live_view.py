"""Who sees a desktop, and who can type on it, over VNC and through `url()`."""

import re
import struct
from urllib.parse import parse_qs, urlsplit

import pytest
from playwright.sync_api import expect
from support.console_browser import chromium
from support.desktops import PATIENCE, open_notepad, vnc, wait_for_text
from websockets.exceptions import ConnectionClosed, InvalidStatus

pytestmark = [pytest.mark.slow, pytest.mark.timeout(3600)]

SOCKET_FROM_PAGE = """path => new Promise(done => {
  const socket = new WebSocket(`ws://${location.host}/${path}`);
  socket.onmessage = () => done("greeted");
  socket.onclose = () => done("closed");
})"""


@pytest.fixture
def sandbox(client, runtime):
    with client.sandboxes.create("desktop", runtime=runtime, ttl=None) as sandbox:
        yield sandbox


def until_closed(socket):
    with pytest.raises(ConnectionClosed):
        while True:
            socket.recv(PATIENCE)


def type_over_vnc(socket, keysyms):
    """Returns once the server has read the keys, since it answers a later request for a pixel."""
    for keysym in keysyms:
        socket.send(b"".join(struct.pack(">BBxxI", 4, is_down, keysym) for is_down in (1, 0)))
    socket.send(struct.pack(">BBHHHH", 3, 0, 0, 0, 1, 1))
    socket.recv(PATIENCE)


def test_watching_starts_nothing_and_takes_no_input_and_taking_over_is_on_record(server, sandbox):
    with pytest.raises(InvalidStatus) as refusal, vnc(server, sandbox):
        pass
    assert b"no_desktop" in refusal.value.response.body
    open_notepad(sandbox)
    for view_only, key in (True, "w"), (False, "é"):
        with vnc(server, sandbox, view_only=view_only) as socket:
            type_over_vnc(socket, [ord(key), 0xFF0D])
    wait_for_text(sandbox, "é\n")
    assert [event.type for event in sandbox.events()].count("desktop.taken_over") == 1


def test_it_needs_the_scope_run_and_ends_with_its_key(server, client, sandbox):
    sandbox.desktop.start()
    reader = client.keys.create("reader", scopes=["read", "manage"])
    with pytest.raises(InvalidStatus, match="403"), vnc(server, sandbox, reader.key, True):
        pass
    runner = client.keys.create("runner", scopes=["read", "run"])
    with vnc(server, sandbox, runner.key) as socket:
        client.keys.revoke(runner.id)
        until_closed(socket)
    with vnc(server, sandbox) as socket:
        sandbox.pause(memory=False)
        until_closed(socket)
    assert sandbox.info().state == "paused"


def test_the_url_shows_the_desktop_in_a_browser_until_its_key_ends(server, client, sandbox):
    def visit(url):
        page = browser.new_page()
        page.goto(url, timeout=PATIENCE * 1000)
        connected = re.compile("noVNC_connected")
        expect(page.locator("html")).to_have_class(connected, timeout=PATIENCE * 1000)
        return page

    open_notepad(sandbox)
    key = client.keys.create("visitor", scopes=["read", "run"])
    env = server.env | {"SANDLOT_URL": server.url, "SANDLOT_API_KEY": key.key}
    url = server.cli("desktop", sandbox.id, "--print", env=env).stdout.strip()
    assert not url.startswith(server.url)
    with chromium() as browser:
        page, watcher = visit(url), visit(sandbox.desktop.url(view_only=True))
        page.locator("#noVNC_container canvas").click()
        page.keyboard.type("by hand\n")
        wait_for_text(sandbox, "by hand\n")

        (path,) = parse_qs(urlsplit(url).query)["path"]
        assert page.evaluate(SOCKET_FROM_PAGE, path) == "greeted"
        assert page.evaluate(SOCKET_FROM_PAGE, "websockify") == "closed"
        assert watcher.evaluate(SOCKET_FROM_PAGE, path) == "closed"

        client.keys.revoke(key.id)
        expect(page.locator("#noVNC_container canvas")).to_have_count(0, timeout=PATIENCE * 1000)
        assert page.goto(url).status == 404
