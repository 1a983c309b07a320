"""Holds the parts that every route needs."""

from __future__ import annotations

from sandlot.control.control import Control
from sandlot.doors.docker.containers.lifecycle import Lifecycle
from sandlot.doors.docker.containers.sandboxes import Sandboxes
from sandlot.doors.docker.records import Records
from sandlot.doors.docker.settings import DockerSettings
from sandlot.doors.docker.volumes import Volumes
from sandlot.tools.toolbox import Toolbox


class Engine:
    def __init__(self, control: Control, tools: Toolbox, settings: DockerSettings) -> None:
        self.control, self.settings = control, settings
        self.records = Records(control.door_records)
        self.volumes = Volumes(control, self.records)
        self.sandboxes = Sandboxes(control, settings)
        self.lifecycle = Lifecycle(control, tools.tunnels, self.records, self.sandboxes)
