"""A server that may keep the memory of built-in templates from one test to the next."""

import contextlib
import json

import pytest
from harness import Server


class WarmServer(Server):
    def leaks(self):
        rows = self.query("SELECT details FROM template_versions")
        kept = [saved["id"] for (row,) in rows if (saved := json.loads(row)["saved"])]
        return [leak for leak in super().leaks() if not any(id in leak for id in kept)]


@pytest.fixture(scope="module")
def warm_server(tmp_path_factory):
    server = WarmServer(tmp_path_factory.mktemp("home"), paused_in_memory=0)
    with contextlib.closing(server):
        server.start().client.sandboxes.create("code").kill()
        yield server
