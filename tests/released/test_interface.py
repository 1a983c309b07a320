"""A program written against a release keeps working. RECORD_INTERFACE=1 records what was added."""

import os

from released import surface


def test_the_interface_keeps_all_that_was_released(server):
    old, new = surface.recorded(), surface.present(server.http.get("/openapi.json").json())
    assert surface.breaks(old, new) == []
    if os.environ.get("RECORD_INTERFACE"):
        surface.record(old := new)
    added = sorted(name for name in new if new[name] != old.get(name))
    assert added == [], "these stay for ever once released; if so meant, set RECORD_INTERFACE=1"


def test_a_break_is_told_from_an_addition():
    old = {"f()": {"a at 0", "b at 1", "needs a"}, "g()": set()}
    assert surface.breaks(old, {"f()": {"a at 0", "b at 1", "c"}, "g()": set(), "h()": set()}) == []
    assert surface.breaks(old, {"f()": {"a at 0", "b", "needs b"}}) == [
        "f() lost b at 1",
        "f() now needs b",
        "g() is gone",
    ]
