"""Gathers the nodes' reports for a round of repair, at a cost that does not grow with idle sandboxes.

Each round has the reports that call for action. The rest are audited node by node, beginning with the
one that has waited longest for any server, so servers share that work without agreeing on it.
"""

from __future__ import annotations

import time

from sandlot.cluster.membership import Membership
from sandlot.cluster.node.surveys import NodeSummary
from sandlot.cluster.node_client import NodeClient
from sandlot.cluster.sandbox_locations import SandboxLocations
from sandlot.model.protocols.node import SandboxReport, Survey

# Sandboxes a second. A server spends some 0.1 ms on auditing one, and 0.01 ms on listing one.
_AUDIT_RATE, _LISTING_RATE = 200, 1000
_MOST_AUDITED = 1000  # in one round, or one node's if those are more


class ClusterSurveys:
    def __init__(self, membership: Membership, locations: SandboxLocations) -> None:
        self._membership, self._locations = membership, locations
        self._serials: dict[NodeClient, int] = {}
        self._next_listing = self._next_audit = 0.0  # on the monotonic clock

    def list_all_next(self) -> None:
        """For when sandboxes may have vanished without a report."""
        self._next_listing = 0

    async def survey(self) -> Survey:
        if lists_all := (now := time.monotonic()) >= self._next_listing:
            self._serials, self._next_listing = {}, now
        summaries = await self._membership.ask_all(
            lambda member: member.service.surveys.summary(self._serials.get(member, 0))
        )
        reports = {}
        for member, summary in summaries.items():
            self._serials[member] = summary.serial
            self._locations.note_all(summary.arrived, member)
            reports[member] = summary.unsteady
        present = None
        if lists_all:
            present = {ref for summary in summaries.values() for ref in summary.arrived}
            self._next_listing = self._next_listing and now + len(present) / _LISTING_RATE
            self._locations.forget_old()
        reports |= await self._audit(summaries)
        return Survey([report for each in reports.values() for report in each], present)

    async def _audit(
        self, summaries: dict[NodeClient, NodeSummary]
    ) -> dict[NodeClient, list[SandboxReport]]:
        if (now := time.monotonic()) < self._next_audit:
            return {}
        chosen, count = [], 0
        for member in sorted(summaries, key=lambda member: -summaries[member].unaudited_seconds):
            if count and count + summaries[member].count > _MOST_AUDITED:
                break
            chosen.append(member)
            count += summaries[member].count
        self._next_audit = now + count / _AUDIT_RATE
        return await self._membership.ask_all(lambda m: m.service.surveys.audit(), among=chosen)
