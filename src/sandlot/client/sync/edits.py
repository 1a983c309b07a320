# Generated from ../aio by scripts/generate_sync.py.
"""A sandbox's edits and batches."""

from __future__ import annotations

from sandlot.client.sync.calls import Calls


class EditCalls(Calls):
    pass
