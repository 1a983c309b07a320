"""The model's tool `computer`, on a real desktop."""

import pytest
from support.desktops import PATIENCE, wait_for_text
from support.harness import eventually

pytestmark = [pytest.mark.slow, pytest.mark.timeout(3600)]

# xev prints each event that its window gets.
BUTTONS = r"grep -A2 ^ButtonPress events | grep -oE 'root:\S+\)|button [0-9]' | xargs"


def test_each_action_reaches_the_desktop_and_shows_its_result(client, runtime):
    def act(action, **arguments):
        result = tools.call("computer", {"action": action, **arguments})
        assert not result.failed, result
        [picture] = result.images
        assert picture.size == (1280, 800)
        return picture

    with client.sandboxes.create("desktop", runtime=runtime, ttl=None) as sandbox:
        tools = sandbox.tools("anthropic")
        empty = act("screenshot")
        assert act("launch", text="xterm -maximized -e 'cat > typed'") != empty
        act("type", text="Grüße")
        act("press", text="Enter")
        wait_for_text(sandbox, "Grüße\n")

        act("launch", text="xev -geometry 600x400+100+100 -event button > events")
        act("click", x=200, y=200)
        act("double_click", x=210, y=200)
        act("right_click", x=220, y=200)
        act("scroll", x=230, y=200, amount=1)
        act("drag", x=240, y=200, to_x=300, to_y=300)
        act("move", x=0, y=0)
        presses = (200, 1), (210, 1), (210, 1), (220, 3), (230, 5), (240, 1)
        expected = " ".join(f"root:({x},200) button {button}" for x, button in presses)
        eventually(lambda: sandbox.run(BUTTONS).stdout.strip() == expected, PATIENCE, pause=1)
        assert sandbox.run("xdotool getmouselocation").stdout.startswith("x:0 y:0 ")
        assert "view_only=1" in tools.call("computer", {"action": "url"})

        for arguments, cause in [
            ({"action": "click", "x": 1280, "y": 0}, "off the screen"),
            ({"action": "click", "x": 1}, "needs y"),
            ({"action": "launch", "text": "absent"}, "not found"),
        ]:
            result = tools.call("computer", arguments)
            assert result.failed and cause in result, result
