"""The desktop's calls, on each runtime. The template takes minutes to build."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.desktops import (
    ANY_TEXT,
    MANY_CHARACTERS,
    PATIENCE,
    ROOMY,
    open_notepad,
    png_size,
    wait_for_text,
)
from support.harness import ROOT, eventually

from sandlot import Conflict, DesktopFailed, InvalidRequest, Screen, TimedOut

pytestmark = [pytest.mark.slow, pytest.mark.timeout(3600)]

# It fills the screen, and the server below appends what it reports to the file `seen`.
PAGE = """<meta charset=utf-8><body style="margin: 0">
<textarea autofocus style="width: 100vw; height: 100vh"></textarea><script>
let sent = Promise.resolve();
const report = (...facts) => (sent = sent.then(() => fetch("/", {method: "POST", body: JSON.stringify(facts)})));
for (const name of ["mousedown", "mouseup", "dblclick"])
  addEventListener(name, (e) => report(name, e.screenX, e.screenY, e.button));
addEventListener("wheel", (e) => report("wheel", Math.sign(e.deltaX), Math.sign(e.deltaY)));
addEventListener("contextmenu", (e) => e.preventDefault());
addEventListener("keydown", (e) => e.key === "Escape" && report(e.target.value));
requestAnimationFrame(() => requestAnimationFrame(() => report("ready")));
</script>"""
SERVER = """
from http.server import *
class Handler(SimpleHTTPRequestHandler):
    def do_POST(self):
        with open("seen", "ab") as seen:
            seen.write(self.rfile.read(int(self.headers["Content-Length"])) + b"\\n")
        self.send_response(204), self.end_headers()
ThreadingHTTPServer(("127.0.0.1", 8000), Handler).serve_forever()
"""
TYPESCRIPT = """
import assert from "node:assert/strict";
import { InvalidRequest, Sandbox } from "sandlot";
const { desktop } = await Sandbox.get(process.argv[1]);
assert.deepEqual(await desktop.start(), { width: 1280, height: 800 });
await desktop.launch("xterm -maximized -e 'cat > typed'", { timeout: 120 });
await desktop.move(5, 500);
await desktop.click(300, 300, { count: 2 });
await desktop.drag(300, 300, 320, 320);
await desktop.scroll(300, 300, { direction: "up" });
await desktop.type("é👍");
await desktop.press("Enter");
assert.equal((await (await desktop.screenshot()).readBytes())[1], "P".charCodeAt(0));
assert.match(await desktop.url({ viewOnly: true }), /view_only=1/);
await assert.rejects(desktop.click(5000, 0), InvalidRequest);
"""


@pytest.fixture
def sandbox(client, runtime):
    with client.sandboxes.create("desktop", runtime=runtime, resources=ROOMY, ttl=None) as sandbox:
        yield sandbox


def test_a_terminal_gets_any_text_and_keys(sandbox):
    open_notepad(sandbox)
    desktop = sandbox.desktop
    desktop.press("CapsLock")
    desktop.type(f"{ANY_TEXT}\r\n{MANY_CHARACTERS}")
    for key in "Control+J", "a", "A", "Shift+b", "+", "ü", "Space", "x", "Backspace", "Return":
        desktop.press(key)
    wait_for_text(sandbox, f"{ANY_TEXT}\n{MANY_CHARACTERS}\naAB+ü \n")
    logged = [event for event in sandbox.events() if event.type.startswith("desktop.")]
    assert [event.type for event in logged[:2]] == ["desktop.started", "desktop.launch"]
    assert "Привет" not in str(logged) and "ü" not in str(logged)
    assert sandbox.commands() == []


def test_no_key_repeats_however_late_its_release(sandbox):
    open_notepad(sandbox)
    sandbox.run("xset r rate 1 250", check=True)  # after a millisecond
    sandbox.desktop.type(text := "The Quick Brown Fox\n" * 200)
    wait_for_text(sandbox, text)
    assert "auto repeat:  on" in sandbox.run("xset q").stdout


def test_a_browser_gets_the_pointer_and_any_text(sandbox):
    def seen():
        return [json.loads(line) for line in sandbox.files.read_text("seen").splitlines()]

    def after(action, *arguments, expect, **options):
        count = len(seen())
        action(*arguments, **options)
        eventually(lambda: len(seen()) >= count + len(expect), PATIENCE)
        assert seen()[count:] == expect

    sandbox.files.write("index.html", PAGE), sandbox.files.write("seen", "")
    sandbox.start(["python3", "-c", SERVER]), sandbox.wait_for_port(8000)
    desktop = sandbox.desktop
    after(desktop.launch, "chromium http://localhost:8000", timeout=PATIENCE, expect=[["ready"]])
    left, right = (
        [[name, 300, 400, button] for name in ("mousedown", "mouseup")] for button in (0, 2)
    )
    after(desktop.click, 300, 400, count=2, expect=[*left, *left, ["dblclick", 300, 400, 0]])
    after(desktop.click, 300, 400, button="right", expect=right)
    dragged = [["mousedown", 100, 500, 0], ["mouseup", 700, 600, 0]]
    after(desktop.drag, 100, 500, 700, 600, expect=dragged)
    after(desktop.scroll, 300, 400, amount=1, expect=[["wheel", 0, 1]])
    after(desktop.scroll, 300, 400, "left", 1, expect=[["wheel", -1, 0]])
    text = ANY_TEXT.replace("\t", "\n") + MANY_CHARACTERS
    desktop.type("old"), desktop.press("ctrl+a"), desktop.type(text)
    after(desktop.press, "Escape", expect=[[text]])
    assert sandbox.connections() == []  # it asks for nothing by itself
    assert sandbox.browser.goto("data:text/html,<title>Headless</title>").title == "Headless"


def test_the_headless_browser_draws_though_no_desktop_runs(sandbox):
    sandbox.browser.goto("data:text/html,Headless")
    assert png_size(sandbox.browser.screenshot()) == (1280, 720)


def test_first_calls_at_once_share_one_desktop_and_texts_stay_whole(sandbox):
    with ThreadPoolExecutor(3) as threads:
        shots = threads.map(lambda _: sandbox.desktop.screenshot(), range(3))
        assert set(map(png_size, shots)) == {(1280, 800)}
        open_notepad(sandbox)
        lines = [MANY_CHARACTERS[start::3] + "\n" for start in range(3)]
        list(threads.map(sandbox.desktop.type, lines))
    assert sandbox.run("pgrep -cx Xvfb; pgrep -cx xfwm4").stdout == "1\n1\n"
    eventually(lambda: sorted(sandbox.files.read_text("typed").splitlines(True)) == lines)


def test_failures_name_their_cause_and_press_nothing(sandbox):
    desktop = sandbox.desktop
    assert desktop.start(800, 600) == desktop.start() == Screen(800, 600)
    open_notepad(sandbox)
    for kind, cause, call in [
        (Conflict, "already running, at 800 by 600", lambda: desktop.start(1024, 768)),
        (InvalidRequest, "off the screen", lambda: desktop.click(800, 10)),
        (InvalidRequest, "off the screen", lambda: desktop.drag(100, 100, 10, 600)),
        (InvalidRequest, "no key 'Entr'", lambda: desktop.press("Shift+Entr")),
        (InvalidRequest, "not one of the modifiers", lambda: desktop.press("a+b")),
        (DesktopFailed, "127.*not found", lambda: desktop.launch("no-such-program")),
        (TimedOut, "opened no window", lambda: desktop.launch("sleep 600", timeout=1)),
    ]:
        with pytest.raises(kind, match=cause):
            call()
    desktop.launch("true")
    desktop.type("plain\n")
    wait_for_text(sandbox, "plain\n")


def test_a_fork_has_the_open_window_and_each_gets_its_own_keys(sandbox, client, runtime):
    if not client.status().runtimes[runtime].memory_snapshots:
        pytest.skip(f"{runtime} cannot save memory")
    # The shell holds the unfinished line. A container's copy would lose one that the terminal holds.
    notepad = """'stty -icanon; while read -r line; do echo "$line" >> typed; done'"""
    sandbox.desktop.launch(f"xterm -maximized -e bash -c {notepad}", timeout=PATIENCE)
    sandbox.desktop.type("ready\nboth, then ")
    wait_for_text(sandbox, "ready\n")
    (child,) = sandbox.fork()
    with child:
        sandbox.pause()
        for each, text in (sandbox, "pärent\n"), (child, "chïld\n"):
            each.desktop.type(text)
            wait_for_text(each, f"ready\nboth, then {text}")
            assert png_size(each.desktop.screenshot()) == (1280, 800)


def test_it_starts_again_at_its_size_after_a_pause_without_memory(sandbox):
    sandbox.desktop.start(1024, 768)
    open_notepad(sandbox)
    sandbox.pause(memory=False)
    assert png_size(sandbox.desktop.screenshot()) == (1024, 768)
    open_notepad(sandbox)
    sandbox.desktop.type("again\n")
    wait_for_text(sandbox, "again\n")


def test_a_desktop_that_nobody_uses_is_idle(client):
    with client.sandboxes.create("desktop", idle_timeout=5, on_expiry="pause") as sandbox:
        open_notepad(sandbox)
        sandbox.desktop.url()
        eventually(lambda: sandbox.info().state == "paused", PATIENCE, pause=1)


def test_the_typescript_sdk_drives_it(server, client):
    subprocess.run(ROOT / "scripts/build_typescript", check=True)
    with client.sandboxes.create("desktop", ttl=None) as sandbox:
        node = ["node", "--input-type=module", "--eval", TYPESCRIPT, sandbox.id]
        subprocess.run(node, cwd=ROOT / "sdk/typescript", env=server.env, check=True)
        wait_for_text(sandbox, "é👍\n")
