"""Makes, wakes and stops the sandbox that holds a container's files."""

from __future__ import annotations

import contextlib
import dataclasses
import ipaddress
from collections.abc import AsyncGenerator

from sandlot.control.control import Control
from sandlot.doors.docker import networks, volumes
from sandlot.doors.docker.bodies import variables
from sandlot.doors.docker.containers import mounts
from sandlot.doors.docker.records import Container, Mounted
from sandlot.doors.docker.settings import DockerSettings
from sandlot.model.access.team import Caller
from sandlot.model.errors import (
    Conflict,
    FileNotFound,
    InvalidRequest,
    NotFound,
    QuotaExceeded,
    SandboxEnded,
)
from sandlot.model.network.policy import as_host
from sandlot.model.protocols.blobs import once
from sandlot.model.sandboxes.files import FileType
from sandlot.model.sandboxes.options import Options
from sandlot.model.sandboxes.sandbox import SandboxQuery, SandboxSpec, SandboxUpdate, State

_ID_KEY = "docker.container"
_FILLING_PATH, _FILLING_SECONDS = "/.sandlot-volume", 3600
_MAX_HOSTS_BYTES = 1 << 20


def _metadata(container: Container) -> dict[str, str]:
    return {_ID_KEY: container.id, "docker.name": container.name}


def host_lines(extra_hosts: list[str]) -> bytes:
    lines = []
    for entry in extra_hosts:
        name, _, address = entry.partition("=" if "=" in entry else ":")
        try:
            if not as_host(name):
                raise ValueError
            lines.append(f"{ipaddress.ip_address(address.strip('[]'))} {name}\n")
        except ValueError:
            raise InvalidRequest(
                f"Sandlot refuses --add-host {entry!r}: it takes a name and an IP address",
                "a container reaches the server's machine as host.sandlot.internal, if docker_internet has that",
            ) from None
    return "".join(lines).encode()


class Sandboxes:
    """Every method needs the container's lock. The caller saves the container afterwards."""

    def __init__(self, control: Control, settings: DockerSettings) -> None:
        self._control, self._settings = control, settings

    async def wake(self, caller: Caller, container: Container) -> str:
        """Returns the id of the running sandbox, which is made at first use."""
        if not container.sandbox_id:
            return await self._make(caller, container)
        try:
            await self._control.resuming.resume(caller, container.sandbox_id)
        except (SandboxEnded, NotFound) as error:
            raise Conflict(
                f"the container's files are gone, since {error.message}", "remove the container"
            ) from None
        return container.sandbox_id

    async def _make(self, caller: Caller, container: Container) -> str:
        spec = SandboxSpec(
            template=f"@{container.version}",
            ttl=None,
            resources=container.resources,
            env={"HOSTNAME": container.config.Hostname, **variables(container.config.Env)},
            metadata=_metadata(container),
            auto_resume=False,
            network=networks.policy_of(container, self._settings.internet),
            volumes=mounts.volumes_of(container.mounts),
            autosave=not container.host.AutoRemove,
            runtime=container.runtime,
        )
        for mount in container.mounts:
            if mount.type == "volume" and mount.prepare and not mount.read_only:
                await self._fill(caller, spec, mount)
        options = Options(
            binds=mounts.binds_of(container.mounts), tmpfs=mounts.tmpfs_of(container.mounts)
        )
        sandbox_id = await self._create(caller, spec, options)
        try:
            await self._set_up(caller, sandbox_id, container)
        except Exception:
            await self._control.killing.kill(caller, sandbox_id)
            raise
        container.sandbox_id = sandbox_id
        return sandbox_id

    async def _create(self, caller: Caller, spec: SandboxSpec, options: Options) -> str:
        try:
            return (await self._control.creating.create(caller, spec, options=options)).id
        except QuotaExceeded:
            limit = (await self._control.projects.get(caller, caller.project_id)).limits.ttl
            if limit is None:
                raise
        limited = dataclasses.replace(spec, ttl=limit)
        return (await self._control.creating.create(caller, limited, options=options)).id

    async def _set_up(self, caller: Caller, sandbox_id: str, container: Container) -> None:
        folders = [*container.config.Volumes, *mounts.anonymous(container.host)]
        if container.makes_workdir:
            folders.append(container.config.WorkingDir)
        lines = host_lines(container.host.ExtraHosts)
        if not (folders or lines):
            return
        files = await self._control.files(caller, sandbox_id, "root")
        mounted = {mount.path for mount in container.mounts}
        for folder in sorted(set(folders) - mounted):
            await files.mkdir(folder, exist_ok=True)
        if lines:
            hosts = await _head(files.read("/etc/hosts"))
            await files.write("/etc/hosts", once(hosts + lines), size=None, mode=0o644)

    async def _fill(self, caller: Caller, spec: SandboxSpec, mount: Mounted) -> None:
        """As in Docker, an empty volume gets the files, owner and mode of the folder that it hides."""
        control, name = self._control, volumes.own_name(mount.source)
        with await control.door_records.lock(f"filling/{caller.project_id}/{name}"):
            if await (await control.volumes.files(caller, name)).entries("/"):
                return
            helper = SandboxSpec(
                spec.template,
                ttl=_FILLING_SECONDS,
                volumes={_FILLING_PATH: name},
                runtime=spec.runtime,
            )
            helper_id = await self._create(caller, helper, Options(keeps_changes=False))
            try:
                files = await control.files(caller, helper_id, "root")
                with contextlib.suppress(FileNotFound):
                    if (
                        top := await files.stat(mount.path, follow=True)
                    ).type != FileType.DIRECTORY:
                        return
                    await files.unpack(_FILLING_PATH, files.pack(mount.path), keep_owners=True)
                    await files.set_owner_and_mode(_FILLING_PATH, top.uid, top.gid, top.mode)
            finally:
                await control.killing.kill(caller, helper_id)

    async def stop(self, caller: Caller, container: Container) -> None:
        """Ends the sandbox's processes, and keeps its files."""
        if container.sandbox_id:
            with contextlib.suppress(SandboxEnded, NotFound):
                await self._control.pausing.pause(caller, container.sandbox_id, memory=False)

    async def kill(self, caller: Caller, container: Container) -> None:
        if container.sandbox_id:
            with contextlib.suppress(NotFound):
                await self._control.killing.kill(caller, container.sandbox_id)

    async def set_network(self, caller: Caller, container: Container) -> None:
        network = networks.policy_of(container, self._settings.internet)
        if container.sandbox_id:
            with contextlib.suppress(SandboxEnded, NotFound):
                await self._control.policies.set_network(caller, container.sandbox_id, network)

    async def rename(self, caller: Caller, container: Container) -> None:
        await self.set_network(caller, container)
        if container.sandbox_id:
            with contextlib.suppress(SandboxEnded, NotFound):
                change = SandboxUpdate(metadata=_metadata(container))
                await self._control.sandboxes.update(caller, container.sandbox_id, change)

    async def stored_bytes(self, caller: Caller, container: Container) -> int:
        if container.sandbox_id:
            with contextlib.suppress(NotFound):
                info = await self._control.sandboxes.get(caller, container.sandbox_id)
                return info.stored_bytes or 0
        return 0

    async def kill_unrecorded(self, caller: Caller, container: Container) -> None:
        """A server may have stopped between making the sandbox and saving the container."""
        query = SandboxQuery([State.RUNNING, State.PAUSED], {_ID_KEY: container.id})
        for view in (await self._control.sandboxes.page(caller, query, None, 10)).items:
            await self._control.killing.kill(caller, view.info.id)


async def _head(pieces: AsyncGenerator[bytes]) -> bytes:
    content = b""
    async with contextlib.aclosing(pieces):
        async for data in pieces:
            if len(content := content + data) > _MAX_HOSTS_BYTES:
                break
    return content
