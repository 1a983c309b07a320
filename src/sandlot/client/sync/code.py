# Generated from ../aio by scripts/generate_sync.py.
"""A sandbox's cells and contexts."""

from __future__ import annotations

from sandlot.client.sync.calls import Calls


class CodeCalls(Calls):
    pass
