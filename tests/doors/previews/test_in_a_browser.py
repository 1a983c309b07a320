import pytest
from playwright.sync_api import expect
from support.console_browser import PATIENCE_MS, chromium
from support.programs import start_dev_server

from sandlot import Network, Resources

pytestmark = pytest.mark.extended

MODULE = """
document.querySelector("h1").textContent = "%s";
window.loads = (window.loads ?? 0) + 1;
import.meta.hot.accept();
"""


def start_vite(sandbox, command):
    """Vite listens for a moment to try the port, which `wait_for_port` may take for its start."""
    sandbox.start(command)
    sandbox.run("curl -s --retry 120 --retry-delay 1 --retry-all-errors localhost:5173", check=True)


@pytest.fixture
def page():
    with chromium() as browser:
        yield browser.new_page()


def test_a_page_and_its_assets_load_and_another_preview_cannot_use_them(sandbox, page):
    start_dev_server(sandbox)
    preview, other = sandbox.preview(8000), sandbox.preview(8000)
    page.goto(preview.url)
    assert (page.title(), page.url) == ("loaded", preview.origin + "/")
    assert page.evaluate("document.cookie") == ""
    page.goto(other.url)
    with page.expect_response(f"{preview.origin}/echo") as reply:
        page.evaluate(
            "url => { document.body.innerHTML = `<iframe src='${url}'>` }", f"{preview.origin}/echo"
        )
    assert reply.value.status == 401
    page.evaluate(
        "url => { document.body.innerHTML = `<iframe src='${url}'>` }", sandbox.preview(8000).url
    )
    expect(page.frame_locator("iframe").locator("h1")).to_have_text("page", timeout=PATIENCE_MS)


@pytest.mark.timeout(600)
def test_vite_reloads_a_module_without_reloading_the_page(client, page):
    with client.sandboxes.create(network=Network(["@npm"]), resources=Resources(cpus=2)) as sandbox:
        sandbox.run("npm install --no-audit --no-fund vite@8", check=True)
        sandbox.files.write("index.html", '<h1></h1><script type="module" src="/main.js"></script>')
        sandbox.files.write("main.js", MODULE % "before")
        start_vite(sandbox, "node_modules/.bin/vite")
        with page.expect_console_message(
            lambda said: "connected" in said.text, timeout=PATIENCE_MS
        ):
            page.goto(sandbox.preview(5173).url)
        expect(page.locator("h1")).to_have_text("before", timeout=PATIENCE_MS)
        sandbox.files.write("main.js", MODULE % "after")
        expect(page.locator("h1")).to_have_text("after", timeout=PATIENCE_MS)
        assert page.evaluate("window.loads") == 2


@pytest.mark.slow
@pytest.mark.timeout(1200)
def test_an_app_that_vite_scaffolds_today_reloads_hot(client, page):
    with client.sandboxes.create(network=Network(["@npm"]), resources=Resources(cpus=2)) as sandbox:
        sandbox.run("npm create -y vite@latest . -- --template react && npm install", check=True)
        start_vite(sandbox, "npm run dev")
        page.goto(sandbox.preview(5173).url, timeout=300_000)
        expect(page.locator("h1")).to_be_visible(timeout=300_000)
        page.evaluate("window.kept = true")
        sandbox.run("sed -i 's/<h1>/<h1>Edited /' src/App.jsx", check=True)
        expect(page.locator("h1")).to_contain_text("Edited", timeout=PATIENCE_MS)
        assert page.evaluate("window.kept")
