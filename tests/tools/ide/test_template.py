"""The template `ide` takes minutes to build, so these run only with `scripts/test -m slow`."""

import contextlib
import os
import re
import textwrap

import httpx2
import pytest
from playwright.sync_api import expect
from support.console_browser import Console, chromium
from support.harness import ROOT, eventually

from sandlot import Network, Resources

pytestmark = [pytest.mark.slow, pytest.mark.timeout(3600)]

# In each, the name `area` is defined in the first file and used in the second, which breaks once
# the first takes another type.
PROJECTS = {
    "python": {
        "shapes.py": "def area(side: int): ...\n",
        "main.py": "from shapes import area\narea(2)\n",
        "other.py": "import shapes\nshapes.area(3)\n",
    },
    "typescript": {
        "shapes.ts": "export function area(side: number) { return side; }\n",
        "main.ts": 'import { area } from "./shapes";\narea(2);\n',
        "other.js": 'import { area } from "./shapes";\narea(3);\n',
    },
    "go": {
        "shapes.go": "package main\n\nfunc area(side int) {}\n",
        "main.go": "package main\n\nfunc main() { area(2) }\n",
        "go.mod": "module shapes\n\ngo 1.21\n",
    },
    "rust": {
        "src/shapes.rs": "pub fn area(_side: i32) {}\n",
        "src/main.rs": "mod shapes;\nfn main() { shapes::area(2); }\n",
        "Cargo.toml": '[package]\nname = "shapes"\nversion = "0.1.0"\nedition = "2021"\n',
    },
    "cpp": {
        "shapes.h": "inline void area(int side) {}\n",
        "main.cpp": '#include "shapes.h"\nint main() { area(2); }\n',
        "other.cpp": '#include "shapes.h"\nvoid other() { area(3); }\n',
    },
}
OTHER_TYPES = {
    "python": "str",
    "typescript": "string",
    "go": "string",
    "rust": "&str",
    "cpp": "char*",
}


def place_of(name, path, text):
    """The last one."""
    before = text[: text.rindex(name)]
    return path, before.count("\n") + 1, len(before.rpartition("\n")[2]) + 1


def try_language(sandbox, language):
    files = {f"{language}/{path}": text for path, text in PROJECTS[language].items()}
    for path, text in files.items():
        sandbox.files.write(path, text)
    if language in ("python", "typescript", "cpp"):
        sandbox.run(["git", "init", language], check=True)
    (library, source), (main, user), *_ = files.items()
    lsp, use = sandbox.lsp, place_of("area", main, user)

    def errors():
        return [(d.path, d.line) for d in lsp.diagnostics(main) if d.severity == "error"]

    [found] = lsp.definition(*use)
    assert (found.path, found.line, found.column) == place_of("area", library, source)
    assert "side" in lsp.hover(*use)
    assert "area" in [symbol.name for symbol in lsp.symbols(library)]
    assert len(lsp.references(*use)) == sum(text.count("area") for text in files.values())
    assert errors() == []
    sandbox.files.write(library, re.sub(r"\b(int|number|i32)\b", OTHER_TYPES[language], source))
    assert errors() == [use[:2]]
    sandbox.files.write(library, source)
    assert errors() == []
    lsp.rename(*use, "surface")
    for path, text in files.items():
        assert sandbox.files.read_text(path) == text.replace("area", "surface")
    assert errors() == []


def test_python_and_typescript_are_served_and_the_sandbox_still_goes_idle(client, runtime):
    with client.sandboxes.create("ide", runtime=runtime) as sandbox:
        try_language(sandbox, "python")
        try_language(sandbox, "typescript")
    with client.sandboxes.create(
        "ide", runtime=runtime, idle_timeout=20, on_expiry="pause"
    ) as idle:
        for name in "a.py", "a.ts":
            idle.files.write(name, "a\n")
            assert idle.lsp.diagnostics(name)
        idle.ide()
        eventually(lambda: idle.info().state == "paused", 200, 1)
        assert idle.lsp.diagnostics("a.py")


def test_other_languages_are_served_once_their_servers_are_installed(client):
    options = {"network": Network(["@apt"]), "resources": Resources(cpus=2, memory_mib=3072)}
    with client.sandboxes.create("ide", **options) as sandbox:
        packages = "golang-go gopls cargo rust-analyzer rust-src clangd"
        install = f"apt-get update && apt-get install -y --no-install-recommends {packages}"
        sandbox.run(install, user="root", check=True)
        for language in "go", "rust", "cpp":
            try_language(sandbox, language)


def test_the_manual_s_examples_run(server, monkeypatch):
    monkeypatch.setenv("SANDLOT_URL", server.url)
    monkeypatch.setenv("SANDLOT_API_KEY", server.key)
    examples = re.findall(r"```py\n(.*?)```", (ROOT / "docs/ide.md").read_text(), re.DOTALL)
    assert examples
    for example in examples:
        exec(textwrap.dedent(example), {})


def test_the_editor_starts_though_its_second_process_is_slow_to_load(client):
    with client.sandboxes.create("ide", env={"NODE_OPTIONS": "-r /workspace/slow.js"}) as sandbox:
        delay = "require('child_process').execSync('sleep 11; touch /workspace/slept')"
        sandbox.files.write("slow.js", f"if (process.env.CODE_SERVER_PARENT_PID) {delay}")
        sandbox.ide()
        assert sandbox.run("test -e slept").exit_code == 0


class Editor:
    """Set SCREENSHOTS to a folder, to keep pictures of it."""

    def __init__(self, page):
        self.page = page
        page.set_default_timeout(180_000)
        expect.set_options(timeout=180_000)

    def open(self, name):
        self.page.get_by_role("treeitem", name=name).first.click()
        self.shows_tab(name)

    def shows_tab(self, name):
        expect(self.page.locator(".tab.active")).to_contain_text(name)

    def picture(self, name):
        if folder := os.environ.get("SCREENSHOTS"):
            self.page.screenshot(path=f"{folder}/{name}.png")


def test_a_person_edits_runs_and_debugs_in_the_browser(server, runtime):
    with (
        server.client.sandboxes.create("ide", runtime=runtime, ttl=None) as sandbox,
        chromium() as browser,
        contextlib.closing(Console(browser, server)) as console,
    ):
        sandbox.files.write("shapes.py", "def area(side: int):\n    return side * side\n")
        sandbox.files.write("main.py", "from shapes import area\n\nsize = 7\narea(size)\nabsent\n")
        console.sign_in().visit(f"sandboxes/{sandbox.id}")
        with console.context.expect_page() as opened:
            console.button("Open editor").click()
        editor = Editor(page := opened.value)
        try:
            editor.open("main.py")
            assert page.evaluate("opener") is None
            expect(page.locator(".squiggly-error")).to_have_count(1)
            line = page.locator(".view-line", has_text="area(size)")
            line.click(position={"x": 10, "y": 5})
            page.keyboard.press("F9")
            page.keyboard.press("F12")
            editor.shows_tab("shapes.py")
            page.locator(".view-line", has_text="return side").click()  # which follows the tab
            page.keyboard.press("Control+End")
            page.keyboard.type("# typed")
            eventually(lambda: "# typed" in sandbox.files.read_text("shapes.py"), 120)

            sandbox.run("touch made-outside.txt", check=True)
            expect(page.get_by_role("treeitem", name="made-outside.txt")).to_be_visible()
            editor.open("main.py")
            page.keyboard.press("F5")
            expect(page.get_by_role("treeitem", name=re.compile("size, value 7"))).to_be_visible()
            editor.picture(f"debugging-{runtime}")
            page.keyboard.press("Shift+F5")

            page.keyboard.press("Control+Shift+F")
            expect(page.get_by_role("textbox", name=re.compile("^Search:"))).to_be_focused()
            page.keyboard.type("side * side\n")
            expect(page.get_by_text("1 result in 1 file").first).to_be_visible()
        finally:
            editor.picture(f"end-{runtime}")


def test_the_editor_follows_a_fork_and_a_pause_and_ends_with_its_key(forgetful_server, runtime):
    server = forgetful_server
    with (
        server.client.sandboxes.create("ide", name="dev", runtime=runtime, ttl=None) as sandbox,
        chromium() as browser,
    ):
        sandbox.files.write("my app/first.txt", "")
        key = server.client.keys.create("editor", scopes=["read", "run"])
        env = {**server.env, "SANDLOT_URL": server.url, "SANDLOT_API_KEY": key.key}
        done = server.cli("ide", "dev", "my app", "--print", env=env, timeout=400)
        assert done.returncode == 0, done.stderr
        editor = Editor(page := browser.new_page())
        page.goto(link := done.stdout.strip())
        editor.open("first.txt")
        [preview] = sandbox.previews()
        headers = {"Host": preview.origin.partition("//")[2]}
        assert httpx2.get(server.url, headers=headers, trust_env=False).status_code == 401

        with sandbox.fork()[0] as fork:
            fork.files.write("my app/second.txt", "")
            with browser.new_page() as other:
                forked = Editor(other)
                other.goto(fork.ide("my app").url)
                forked.open("second.txt")
        sandbox.pause()
        page.reload()
        editor.open("first.txt")

        server.client.keys.revoke(key.id)
        expect(page.get_by_text(re.compile("reconnect", re.I)).first).to_be_visible()
        editor.picture("revoked")
        assert page.goto(link).status == 404
