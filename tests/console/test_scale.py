"""Prints how smooth the console stays, beside a page of it that is at rest. Run it with `-m slow -s`."""

import statistics
from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect

SANDBOXES, RUNNING, LINES = 500, 20, 100_000
# Frames come in milliseconds from one to the next, while `element` scrolls by `step` in each.
SCROLL = """async (element, step) => {
  const frame = () => new Promise(requestAnimationFrame), times = [];
  element.scrollTo(0, 0);
  for (let count = 0; count <= 240; count++) { times.push(await frame()); element.scrollBy(0, step) }
  return times.slice(1).map((time, index) => time - times[index]);
}"""


def report(console, what, selector, step):
    protocol = console.context.new_cdp_session(console.page)
    protocol.send("Performance.enable", {"timeDomain": "threadTicks"})

    def busy_seconds():
        metrics = protocol.send("Performance.getMetrics")["metrics"]
        return next(each["value"] for each in metrics if each["name"] == "TaskDuration")

    before, frames = busy_seconds(), console.page.locator(selector).evaluate(SCROLL, step)
    work, elements = busy_seconds() - before, console.page.locator("*").count()
    print(
        f"\n{what}: frames {statistics.median(frames):.1f} ms apart,"
        f" p95 {statistics.quantiles(frames, n=20)[-1]:.1f} ms;"
        f" {1000 * work / len(frames):.1f} ms of CPU for each; {elements} elements"
    )
    assert elements < 2500


@pytest.mark.slow
@pytest.mark.timeout(1200)
def test_500_sandboxes_and_a_log_of_100_000_lines(console, client):
    def make(number):
        sandbox = client.sandboxes.create(metadata={"number": str(number)})
        if number < SANDBOXES - RUNNING:
            sandbox.kill()
        return sandbox

    report(console, "At rest", "html", 0)
    with ThreadPoolExecutor(3) as pool:
        made = list(pool.map(make, range(SANDBOXES)))
    console.visit("sandboxes?view=all")
    expect(console.row(made[-1].id)).to_contain_text("iB")
    report(console, f"{SANDBOXES} sandboxes", "html", 130)
    expect(console.row(made[0].id)).to_be_in_viewport()

    made[-1].run(f"seq -f 'line %g of a log, with some words after it' {LINES}")
    console.visit(f"sandboxes/{made[-1].id}/commands")
    console.shows(f"{LINES:,} lines")
    report(console, f"{LINES} lines, a screen of new ones in each frame", ".log", 8400)
    expect(console.page.locator(".line").last).to_contain_text(f"line {LINES} ")
    for sandbox in made[-RUNNING:]:
        sandbox.kill()
