import subprocess
import sys

import pytest
from support.harness import FIRST_START_SECONDS, ROOT

pytestmark = pytest.mark.extended

EXPECTED = {
    "fix_a_test": "FAILED (failures=1)\nOK\ndiff --git a/stats.py",
    "best_of_n": "lzma wins",
    "evaluate_many": "3 of 4 passed\ncount: pass\nlargest: pass\nsmallest: FAIL\ntotal: pass\n",
    "plot_data": "{'north': 36, 'south': 34}\nWrote sales.png",
    "preview_app": "Visit 1 to /hello\nOpen http",
}


@pytest.mark.timeout(FIRST_START_SECONDS)
@pytest.mark.parametrize("name", EXPECTED)
def test_example(server, tmp_path, name):
    argv = [sys.executable, ROOT / "examples" / f"{name}.py"]
    done = subprocess.run(argv, env=server.env, cwd=tmp_path, input=b"", capture_output=True)
    assert done.stdout.decode().startswith(EXPECTED[name]), done.stderr
