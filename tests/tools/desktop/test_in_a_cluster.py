import contextlib
import os

import pytest
from support.desktops import ANY_TEXT, open_notepad, png_size, vnc, wait_for_text
from support.local_cluster import Cluster

pytestmark = [
    pytest.mark.slow,
    pytest.mark.timeout(3600),
    pytest.mark.skipif(os.geteuid() != 0, reason="the hosts of a cluster need root"),
]


def test_either_server_drives_and_shows_a_desktop_on_a_node(shared_server, tmp_path):
    shared_server.client.sandboxes.create("desktop").kill()  # only this one can build the template
    with contextlib.closing(Cluster(tmp_path, pool_size=0)) as cluster:
        one, two = cluster.start().servers
        with one.client.sandboxes.create("desktop", ttl=None) as sandbox:
            open_notepad(sandbox)
            sandbox.pause()
            there = two.client.sandboxes.get(sandbox.id)
            there.desktop.type(ANY_TEXT + "\n")
            wait_for_text(sandbox, ANY_TEXT + "\n")
            assert png_size(there.desktop.screenshot()) == (1280, 800)
            with vnc(two, sandbox):
                pass
        cluster.check_clean()
