import shutil

import pytest
from support.caches import copy_of_cache

from sandlot import HostNotReady

pytestmark = pytest.mark.extended


def test_with_the_cache_deleted_the_homes_copy_serves_or_the_error_says_what_to_do(
    new_server, tmp_path
):
    cache, aside = copy_of_cache(tmp_path / "cache"), tmp_path / "aside"
    client = new_server(cache=cache, paused_in_memory=0).start().client
    with client.sandboxes.create() as sandbox:
        sandbox.files.write("work", "kept")
        cache.rename(aside)
        for act in client.sandboxes.create, sandbox.snapshot:
            with pytest.raises(HostNotReady, match="cache is deleted") as raised:
                act()
            assert "sandlot server stop" in raised.value.hint
        aside.rename(cache)

        sandbox.snapshot()  # from now on the home has the template
        shutil.rmtree(cache)
        sandbox.pause(memory=False)
        assert sandbox.run("cat work").stdout == "kept"
        with client.sandboxes.create() as fresh:
            assert fresh.run("python3 -c 'print(1)'").stdout == "1\n"
