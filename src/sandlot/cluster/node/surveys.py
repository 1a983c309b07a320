"""Tells servers what is new or amiss among a node's sandboxes, so that they need not read every report."""

from __future__ import annotations

import itertools
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from sandlot.model.protocols.node import RunState, SandboxRef, SandboxReport


@dataclass(frozen=True)
class NodeSummary:
    unsteady: list[SandboxReport]
    arrived: list[SandboxRef]
    serial: int  # of the last arrival
    count: int
    unaudited_seconds: float  # since any server last read all reports


def _is_steady(report: SandboxReport) -> bool:
    needs_control = report.ending or report.due or report.needs_policy or report.save_error
    return not needs_control and report.run_state != RunState.SUSPENDED


class NodeSurveys:
    def __init__(self, reports: Callable[[], Awaitable[list[SandboxReport]]]) -> None:
        self._reports = reports
        self._arrivals: dict[SandboxRef, int] = {}
        self._serials, self._audited_at = itertools.count(1), time.monotonic()

    async def summary(self, after: int) -> NodeSummary:
        """`after` is an earlier summary's serial. With 0, every sandbox counts as arrived."""
        reports, known = await self._reports(), self._arrivals
        self._arrivals = {r.ref: known.get(r.ref) or next(self._serials) for r in reports}
        return NodeSummary(
            [report for report in reports if not _is_steady(report)],
            [ref for ref, serial in self._arrivals.items() if serial > after],
            max(self._arrivals.values(), default=0),
            len(reports),
            time.monotonic() - self._audited_at,
        )

    async def audit(self) -> list[SandboxReport]:
        self._audited_at = time.monotonic()
        return await self._reports()
