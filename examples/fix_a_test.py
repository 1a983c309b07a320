"""Tries edits until a failing test passes, and takes each bad one back."""

from sandlot import Sandbox

CODE = """\
def median(values):
    ordered = sorted(values)
    return ordered[len(ordered) // 2]
"""
TEST = """\
import unittest
from stats import median

class Median(unittest.TestCase):
    def test_odd(self):
        self.assertEqual(median([3, 1, 2]), 2)

    def test_even(self):
        self.assertEqual(median([4, 1, 2, 3]), 2.5)
"""
# A model would propose these, one after each failure.
PROPOSALS = [
    "return sum(ordered) // len(ordered)",
    "return (ordered[len(ordered) // 2] + ordered[(len(ordered) - 1) // 2]) / 2",
]
EDIT = "<<<<<<< SEARCH\n    return ordered[len(ordered) // 2]\n=======\n    {}\n>>>>>>> REPLACE\n"

with Sandbox.create() as sb:
    sb.files.write("stats.py", CODE)
    sb.files.write("test_stats.py", TEST)
    before = sb.snapshot()
    for proposal in PROPOSALS:
        edit = sb.edit(EDIT.format(proposal), "stats.py")
        result = sb.run("python3 -m unittest", timeout=60)
        print(result.stderr.splitlines()[-1])
        if result.exit_code == 0:
            print(edit.diff)
            break
        sb.rollback(before)
    before.delete()
