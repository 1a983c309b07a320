import contextlib
import io
import os
import re
import zipfile
from pathlib import Path

import pytest
from playwright.sync_api import expect
from support.console_browser import DESK, PHONE, Console
from support.desktops import wait_for_text
from support.harness import eventually, needs_writable_volumes
from support.scripted_model import call

from sandlot import Limits, SandlotError
from sandlot.model.network.policy import SERVERS_LOOPBACK

pytestmark = pytest.mark.extended

WAIT = "until [ -e /data/answer ]; do sleep 0.1; done; cp /data/answer copy.txt"
MARKUP = "<img src=x onerror=window.taken=1> ![a](http://elsewhere.test/a.png)"
REPLY = f"**Copied.** {MARKUP}\n\n```sh\ncat `ls`\n```\nSee `{MARKUP}`."


SLOW_MS = 300_000  # for a first plot, or a browser's start
CHART = """import pandas as pd
sales = pd.read_excel("Sales 2026.xlsx").groupby("Month", sort=False).Amount.sum()
sales.to_csv("by month.csv")
sales.plot.bar(title="Sales by month", rot=0, figsize=(6, 3))
print(*sales)"""
SUMMARY = """## Sales grew each month

| Month | Sales | Note |
|---|--:|---|
| Jan | {} | =1+1 |
| Feb | {} | **Up**, by a \\| lot |
| Mar | {} | [more](http://elsewhere.test/) |

- March was best, at ~2 or ~3 times January.
- The totals are in *by month.csv*."""


def spreadsheet(rows):
    """The least that makes an .xlsx file."""
    base = "http://schemas.openxmlformats.org"
    main, related = f"{base}/spreadsheetml/2006/main", f"{base}/officeDocument/2006/relationships"
    kind = "application/vnd.openxmlformats-officedocument.spreadsheetml"

    def cell(value):
        is_text = isinstance(value, str)
        return (
            f'<c t="inlineStr"><is><t>{value}</t></is></c>' if is_text else f"<c><v>{value}</v></c>"
        )

    def link(type, target):
        one = f'<Relationship Id="r1" Type="{related}/{type}" Target="{target}"/>'
        return f'<Relationships xmlns="{base}/package/2006/relationships">{one}</Relationships>'

    data = "".join(f"<row>{''.join(map(cell, row))}</row>" for row in rows)
    parts = {
        "[Content_Types].xml": f'<Types xmlns="{base}/package/2006/content-types">'
        f'<Override PartName="/xl/workbook.xml" ContentType="{kind}.sheet.main+xml"/></Types>',
        "_rels/.rels": link("officeDocument", "xl/workbook.xml"),
        "xl/_rels/workbook.xml.rels": link("worksheet", "sheet.xml"),
        "xl/workbook.xml": f'<workbook xmlns="{main}" xmlns:r="{related}"><sheets>'
        '<sheet name="Sales" sheetId="1" r:id="r1"/></sheets></workbook>',
        "xl/sheet.xml": f'<worksheet xmlns="{main}"><sheetData>{data}</sheetData></worksheet>',
    }
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name, text in parts.items():
            archive.writestr(name, text)
    return content.getvalue()


def look(console, name):
    """With SCREENSHOTS set to a folder, keeps the page as a phone and a desk show it."""
    for size in (PHONE, DESK) if os.environ.get("SCREENSHOTS") else ():
        console.page.set_viewport_size(size)
        path = Path(os.environ["SCREENSHOTS"], f"{name}-{size['width']}.png")
        console.page.screenshot(path=path, full_page=True)


@pytest.fixture
def tidy(client):
    yield
    for state in "running", "paused":
        for sandbox in client.sandboxes.list(state):
            sandbox.kill()


@pytest.mark.timeout(1800)
def test_a_new_user_drops_a_spreadsheet_and_gets_a_chart_and_a_file(
    console, client, model, tmp_path, tidy
):
    client.sandboxes.create("code").kill()  # whose first build outlasts the page's timeouts
    page, task = console.page, "Chart the sales by month, and sum them up"
    rows = [("Month", "Amount"), ("Jan", 100), ("Jan", 20), ("Feb", 200), ("Mar", 310)]
    (sheet := tmp_path / "Sales 2026.xlsx").write_bytes(spreadsheet(rows))
    model.script(
        task,
        [call("python", code=CHART, timeout=600)],
        [call("collect", paths=["by month.csv"])],
        lambda asked: SUMMARY.format(*re.findall(r"\d+", asked.results[0])),
    )
    console.follow("Agent")
    expect(page.get_by_label("Task", exact=True)).to_be_visible()
    console.drop(page.get_by_role("heading", level=1), sheet)  # which misses the form
    expect(page.get_by_label("Attached files")).to_contain_text("Sales 2026.xlsx")
    page.get_by_label("Task", exact=True).fill(task)
    look(console, "task")
    console.button("Start").click()

    agent = page.get_by_role("article", name=task)
    expect(agent.locator(".badge")).to_have_text("Done", timeout=SLOW_MS)
    expect(agent.locator(".prose td.number")).to_have_text(["120", "200", "310"])
    picture = agent.get_by_role("img", name="Picture 1.png")
    expect(picture).not_to_have_js_property("naturalWidth", 0)
    expect(agent.get_by_label("by month.csv", exact=True).get_by_role("row")).to_have_count(4)
    expect(agent).to_contain_text("at ~2 or ~3 times")
    expect(agent.locator(".prose a")).to_have_count(0)
    assert "Sales 2026.xlsx" in model.asked[-1].said[0]
    assert [console.download("Download Picture 1.png").read_bytes()] == model.asked[-1].pictures
    totals = console.download("Download by month.csv").read_text()
    assert totals == "Month,Amount\nJan,120\nFeb,200\nMar,310\n"
    table = console.download("Download this table").read_text("utf-8-sig").splitlines()
    assert table[1:3] == ['''"Jan","120","'=1+1"''', '"Feb","200","Up, by a | lot"']
    seen = console.main.inner_text()
    assert not re.search(r"[a-z2-7]{16}|/workspace|import pandas", seen), seen
    look(console, "answer")
    picture.scroll_into_view_if_needed()
    look(console, "picture")
    console.check_accessible()


def test_a_task_is_saved_and_run_again_also_with_new_files(
    console, client, server, model, tmp_path, tidy
):
    page, task, sandbox = console.page, "List the sheets", client.sandboxes.create()
    (sheet := tmp_path / "Sales 2026.xlsx").write_text("new")
    sandbox.files.write(sheet.name, "old")
    model.script(task, [call("bash", command="grep . *.xlsx -H")], lambda a: a.results[0])
    started = server.http.post("/v1/agents", json={"task": task, "sandbox_id": sandbox.id}).json()
    console.visit(f"agent?open={started['id']}")
    agent = page.get_by_role("article", name=task)
    console.button("Save task").click()
    console.dialog.get_by_label("Runs").select_option("week")
    console.dialog.get_by_label("On", exact=True).select_option("Friday")
    look(console, "save")
    console.answer("Save", {"Name": "Sales", "At": "17:30"})
    saved = page.get_by_role("list", name="Saved tasks")
    expect(saved).to_contain_text("Every Friday at 17:30 · next")
    console.button("Hide this agent").click()
    look(console, "saved")
    console.button("With new files").click()
    expect(page.get_by_label("Task", exact=True)).to_have_value(task)
    console.drop(page.get_by_label("Task", exact=True), sheet)
    expect(page.get_by_label("Attached files")).to_be_visible()
    console.button("Start").click()
    expect(agent.locator(".prose")).to_contain_text("Sales 2026 (2).xlsx:new")
    expect(agent.locator(".prose")).to_contain_text("Sales 2026.xlsx:old")
    console.button("Hide this agent").click()
    console.button("Run Sales").click()
    expect(agent.locator(".prose")).to_have_text("Sales 2026.xlsx:old")
    console.button("Delete Sales").click()
    console.answer("Delete")
    expect(saved).to_have_count(0)


def test_a_refused_host_is_allowed_by_a_button_and_a_follow_up_takes_a_folder(
    console, client, model, site_port, tmp_path, tidy
):
    page, site = console.page, f"{SERVERS_LOOPBACK}:{site_port}"
    fetch = [call("bash", command=f"curl -s -o /dev/null -w '%{{http_code}}' http://{site}/")]
    model.script("Fetch it", fetch, "I need that site.")
    model.script("I have allowed", fetch, lambda asked: f"It says {asked.results[-1]}.")
    console.follow("Agent")
    page.get_by_text("Options").click()
    page.get_by_label("Works with").select_option("base")
    page.get_by_label("Task", exact=True).fill("Fetch it")
    console.button("Start").click()
    agent = page.get_by_role("article", name="Fetch it")
    expect(agent.get_by_label("Follow-up", exact=True)).to_be_visible()
    expect(agent).to_contain_text(f"kept from reaching {site}")
    look(console, "refused")
    console.button(f"Allow {site}").click()
    expect(agent).to_contain_text("It says 200.")
    expect(agent.locator(".refusal")).to_have_count(0)
    assert f"reached: {site}" in model.asked[-1].instructions

    (folder := tmp_path / "~ünï <b>/deep").mkdir(parents=True)
    (folder / "a.csv").write_bytes('\ufeffName;Sum\r\n"A; ""B""\r\nC";1,5\r\n'.encode())
    model.script("Show this", [call("collect", paths=["*/deep/a.csv"])], "Here.")
    expect(console.button("Send")).to_be_visible()
    console.drop(agent, folder.parent)
    expect(agent.get_by_label("Attached files")).to_contain_text("~ünï <b>1 file")
    agent.get_by_label("Follow-up", exact=True).fill("Show this")
    console.button("Send").click()
    expect(agent.locator(".result :is(th, td)")).to_have_text(["Name", "Sum", 'A; "B" C', "1,5"])
    expect(agent.get_by_label("Sent files")).to_have_text("~ünï <b>")
    expect(agent).to_contain_text("Done")
    console.button("Files").click()
    assert (
        console.download("Download ~ünï <b>/deep/a.csv").read_bytes()
        == (folder / "a.csv").read_bytes()
    )


@pytest.mark.slow
@pytest.mark.timeout(1800)
def test_the_agents_browser_shows_beside_its_conversation(console, client, server, model, tidy):
    sandbox = client.sandboxes.create("browser")
    sandbox.files.write("index.html", "<h1>Hello from the sandbox</h1>")
    sandbox.start("python3 -m http.server 8000")
    sandbox.wait_for_port(8000)

    def has_browser():  # which a busy machine may not start in time at the first try
        with contextlib.suppress(SandlotError):
            return sandbox.browser.goto("about:blank")

    eventually(has_browser, 400)
    visit = call("browser", action="goto", url="http://localhost:8000/")
    model.script("Browse", [visit, call("preview", port=8000)], "It greets.")
    agent = server.http.post("/v1/agents", json={"task": "Browse", "sandbox_id": sandbox.id}).json()
    console.visit(f"agent?open={agent['id']}")
    expect(console.main).to_contain_text("It greets.", timeout=SLOW_MS)
    live = console.page.get_by_role("complementary", name="Live view")
    expect(live.get_by_role("img")).to_be_visible()
    assert live.bounding_box()["y"] == console.page.get_by_role("article").bounding_box()["y"]
    link = console.page.get_by_role("link", name="Open the page")
    expect(link).to_have_attribute("href", sandbox.previews()[0].url)
    look(console, "browser")


@pytest.mark.slow
@pytest.mark.timeout(3600)
def test_the_agents_desktop_shows_beside_its_conversation(console, client, server, model, tidy):
    sandbox, page = client.sandboxes.create("desktop", ttl=None), console.page
    model.script(
        "Take a note",
        [call("computer", action="launch", text="xterm -maximized -e 'cat > typed'")],
        [call("computer", action="type", text="By the agent\n")],
        lambda asked: f"I saw {len(asked.pictures)} pictures.",
    )
    task = {"task": "Take a note", "sandbox_id": sandbox.id}
    console.visit(f"agent?open={server.http.post('/v1/agents', json=task).json()['id']}")
    expect(console.main).to_contain_text("I saw 2 pictures.", timeout=SLOW_MS)
    live = page.get_by_role("complementary", name="Live view")
    expect(live.get_by_role("status")).to_have_text("Watching.", timeout=SLOW_MS)
    assert live.bounding_box()["y"] == page.get_by_role("article").bounding_box()["y"]
    console.button("Take over").click()
    console.shows("You have control.")
    live.locator("canvas").click(), page.keyboard.type("By hand\n")
    wait_for_text(sandbox, "By the agent\nBy hand\n")
    look(console, "desktop")
    console.check_accessible()
    console.visit("sandboxes")  # before the sandbox's end cuts the view


@needs_writable_volumes
def test_two_agents_work_side_by_side_on_one_volume(console, client, model):
    page = console.page
    model.script("Wait for it", [call("bash", command=WAIT)], REPLY)
    model.script("Answer it", [call("bash", command="echo 42 > /data/answer")], "Answered.")
    model.script("Idle", [call("bash", command="sleep 600")], "Rested.")
    client.volumes.create("team")
    client.projects.set("default", Limits(ttl=1000))
    console.follow("Agent")
    page.get_by_text("Options").click()
    page.get_by_label("Works with").select_option("base")
    page.get_by_label("Shared volume").select_option("team")  # which stays for the next

    def start(task):
        page.get_by_label("Task", exact=True).fill(task)
        console.button("Start").click()
        expect(page.get_by_label("Task", exact=True)).to_be_empty()
        return page.get_by_role("article", name=task)

    waiting = start("Wait for it")
    waiting.get_by_label("Show code").check()
    expect(waiting.locator("summary")).to_contain_text("until [ -e /data/answer ]")
    expect(waiting.get_by_role("button", name="Stop")).to_be_visible()
    answering = start("Answer it")
    expect(answering).to_contain_text("Answered.")
    expect(waiting).to_contain_text(f"Copied. {MARKUP}")
    expect(waiting.locator(".prose :is(b, pre, code)")).to_have_text(
        ["Copied.", "cat `ls`", MARKUP]
    )
    assert waiting.bounding_box()["y"] == answering.bounding_box()["y"]

    answering.get_by_label("Follow-up", exact=True).fill("Idle")
    answering.get_by_role("button", name="Send").click()
    expect(answering).to_contain_text("sleep 600")
    answering.get_by_role("button", name="Stop").click()
    expect(answering).to_contain_text("Stopped")
    page.reload()
    expect(answering.locator(".message")).to_have_text(["Answer it", "Idle"])
    waiting.get_by_role("button", name="Changes").click()
    expect(waiting.locator(".change.added")).to_contain_text("42")
    console.check_accessible()
    console.follow("The files of the volume team")
    expect(console.row("answer")).to_be_visible()
    for sandbox in client.sandboxes.list("running"):
        sandbox.kill()
    client.projects.set("default", Limits())


def test_without_a_model_it_says_how_to_set_one(browser, shared_server):
    with contextlib.closing(Console(browser, shared_server)) as console:
        console.sign_in().follow("Agent")
        console.shows("No model is configured")
        console.shows("model_key")
