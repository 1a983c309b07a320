"""Edits: diffs, SEARCH/REPLACE blocks and lazy edits."""
