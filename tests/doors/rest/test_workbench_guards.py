"""Each way into the workbench needs `run`. The tests in tests/tools end open sessions with their key."""

import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from sandlot import Client, Forbidden, Unauthorized
from sandlot.model.access.team import Scope

pytestmark = pytest.mark.extended

SOCKETS = "ssh/tunnel", "ports/8000/tunnel", "desktop/vnc", "desktop/vnc?view_only=true"


def calls(sandbox):
    lsp, desktop, session = sandbox.lsp, sandbox.desktop, sandbox.debug_session("any")
    place = "a.py", 1, 1
    return [
        (sandbox.ide,),
        (sandbox.previews,),  # which would give the editor's and the desktop's links away
        (sandbox.preview, 9321),
        *[(call, "a.py") for call in (lsp.diagnostics, lsp.symbols, sandbox.debug)],
        *[(call, *place) for call in (lsp.definition, lsp.references, lsp.hover)],
        (lsp.rename, *place, "b"),
        *[(call,) for call in (session.wait, session.step, session.resume, session.close)],
        (session.evaluate, "1"),
        *[(call,) for call in (desktop.start, desktop.screenshot, desktop.url)],
        *[(call, 1, 1) for call in (desktop.move, desktop.click, desktop.scroll)],
        (desktop.drag, 1, 1, 2, 2),
        *[(call, "a") for call in (desktop.type, desktop.press, desktop.launch)],
    ]


def test_a_key_without_run_or_a_revoked_one_gets_in_nowhere(server, client, sandbox):
    without_run = client.keys.create("other", scopes=[s for s in Scope if s != Scope.RUN])
    revoked = client.keys.create("revoked", scopes=["read", "run"])
    before = list(sandbox.events())
    for key, error, cause in (without_run, Forbidden, "scope run"), (revoked, Unauthorized, "key"):
        with Client(server.url, key.key) as limited:
            theirs = limited.sandboxes.get(sandbox.id)
            if key is revoked:
                client.keys.revoke(key.id)
            for call, *arguments in calls(theirs):
                with pytest.raises(error, match=cause):
                    call(*arguments)
        for path in SOCKETS:
            url = f"ws{server.url[4:]}/v1/sandboxes/{sandbox.id}/{path}"
            with pytest.raises(InvalidStatus, match=f"HTTP {error.http_status}"):
                connect(url, additional_headers={"Authorization": f"Bearer {key.key}"}, proxy=None)
    assert list(sandbox.events()) == before
