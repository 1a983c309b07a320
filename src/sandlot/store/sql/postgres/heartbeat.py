"""Sends this server's heartbeats, evicts servers whose heartbeats stop, and receives announcements.

It has a thread of its own, so that a busy event loop is not taken for a dead server.
"""

from __future__ import annotations

import contextlib
import json
import logging
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import psycopg

from sandlot.model.errors import Unavailable
from sandlot.store.sql.postgres.connections import Connector
from sandlot.store.sql.postgres.writer import CHANNEL, EVERYTHING, notify

log = logging.getLogger(__name__)

BEAT_SECONDS = 0.5
# Counted in this server's own beats, not in seconds, so that an outage evicts nobody.
_SILENT_BEATS = 20


@dataclass(frozen=True)
class Callbacks:
    """Called on the heartbeat's thread."""

    announcement: Callable[[str, str], None]
    beat: Callable[[], None]
    connected: Callable[[], None]
    evicted: Callable[[], None]


class Heartbeat:
    def __init__(self, connector: Connector, server_id: str, callbacks: Callbacks) -> None:
        self._connector, self._id, self._callbacks = connector, server_id, callbacks
        self.is_failing = False
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._run, name="heartbeat", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopped.set()

    def _run(self) -> None:
        while not self._stopped.is_set():
            with (
                contextlib.suppress(Unavailable, psycopg.Error),
                contextlib.closing(self._connector.connect()) as driver,
            ):
                self._beat_on(driver)
            self.is_failing = True
            self._stopped.wait(BEAT_SECONDS)

    def _beat_on(self, driver: psycopg.Connection[Any]) -> None:
        driver.execute(f"LISTEN {CHANNEL}; SET synchronous_commit = off")
        self._callbacks.connected()
        silences: dict[tuple[str, int], int] = {}
        while not self._stopped.is_set():
            driver.execute("UPDATE servers SET beats = beats + 1 WHERE id = %s", [self._id])
            beats = dict(driver.execute("SELECT id, beats FROM servers").fetchall())
            if beats.pop(self._id, None) is None:
                self._callbacks.evicted()
                self._stopped.set()
                return
            self.is_failing = False
            self._callbacks.beat()
            silences = {seen: silences.get(seen, 0) + 1 for seen in beats.items()}
            for seen, count in silences.items():
                if count > _SILENT_BEATS:
                    self._evict(driver, *seen)
            for message in driver.notifies(timeout=BEAT_SECONDS):
                sender, topic, subject, _ = json.loads(message.payload)
                if sender != self._id:
                    self._callbacks.announcement(topic, subject)

    def _evict(self, driver: psycopg.Connection[Any], server_id: str, beats: int) -> None:
        # A server's row is locked while it writes, and a long write delays its heartbeat.
        silent = "SELECT id FROM servers WHERE id = %s AND beats = %s FOR UPDATE SKIP LOCKED"
        with driver.transaction():
            driver.execute("SET LOCAL synchronous_commit = on")
            delete = f"DELETE FROM servers WHERE id IN ({silent}) RETURNING host"
            if gone := driver.execute(delete, [server_id, beats]).fetchone():
                log.warning("the server on %s has gone silent, and its work is taken over", gone[0])
                driver.execute(notify(server_id, EVERYTHING))
