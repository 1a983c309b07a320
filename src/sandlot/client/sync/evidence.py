# Generated from ../aio by scripts/generate_sync.py.
"""A sandbox's evidence."""

from __future__ import annotations

from sandlot.client.sync.calls import Calls


class EvidenceCalls(Calls):
    pass
