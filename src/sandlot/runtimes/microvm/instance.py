"""The `Instance` of a microVM: one QEMU process. The guest's root owns its kernel, and is not trusted."""

from __future__ import annotations

import asyncio
import contextlib
import os
import re
import shutil
import socket
from collections.abc import AsyncIterator, Sequence
from pathlib import Path

from sandlot.model.errors import HostNotReady, SaveFailed, Unavailable, Unsupported
from sandlot.model.protocols.runtime import Allocation, BootPlan
from sandlot.model.sandboxes.sandbox import MIB
from sandlot.model.tasks import finish_in_thread
from sandlot.runtimes.microvm import checkpoint, images, install, memory, options
from sandlot.runtimes.microvm.accelerator import PRELOAD, Accelerator
from sandlot.runtimes.microvm.behind_wall import INSTALLED, Programs
from sandlot.runtimes.microvm.guest_port import Event, GuestPort
from sandlot.runtimes.microvm.images import BLANK_DISK, DISK, RootImage
from sandlot.runtimes.microvm.monitor import Monitor
from sandlot.runtimes.wall import Share

_KVM_BOOT_SECONDS, _EMULATED_BOOT_SECONDS = 30, 600
_RESTORE_SECONDS, _QEMU_SECONDS, _INIT_SECONDS, _MERGE_SECONDS = 120, 60, 10, 3600
_MAX_DISK_LAYERS = 8
_MAX_DEVICES_BYTES = 64 * MIB
_SAVED = "saved"  # the folder of the layers that it runs from


class Machine:
    saves_memory = True
    _monitor: Monitor | None = None
    _port: GuestPort | None = None

    def __init__(
        self,
        programs: Programs,
        plan: BootPlan,
        allocation: Allocation,
        accelerator: Accelerator,
        root: RootImage,
    ) -> None:
        self._programs, self._plan, self._tap = programs, plan, allocation.tap
        self._accelerator, self._root = accelerator, root
        self._folder = allocation.folder / "machine"
        self._saved = self._folder / _SAVED
        self._saved.mkdir(parents=True)
        self._disk_layers: list[str] = []

    async def boot(self) -> None:
        """Starts a kernel afresh."""
        sizes, initrd = self._plan.resources, self._folder / "initrd"
        await images.make_disk(self._programs, self._folder, sizes.disk_mib)
        (self._folder / BLANK_DISK).rename(self._saved / BLANK_DISK)
        images.write_initrd(self._programs.path(install.GUEST), Path(self._plan.tools), initrd)
        patience = _EMULATED_BOOT_SECONDS if self._accelerator.counter_khz else _KVM_BOOT_SECONDS
        async with _within(patience, "its kernel did not boot"):
            how = options.to_boot(INSTALLED, sizes, self._accelerator)
            _, port = await self._start(how, [], [Share(initrd, options.INITRD)])
            await port.acknowledged()

    async def boot_from(self, folder: Path) -> None:
        saved = checkpoint.read(folder)
        self._accelerator.check_fits(saved.accelerator)
        if saved.resources.sizes != self._plan.resources.sizes:
            raise HostNotReady("it was saved with other sizes")
        if saved.root_checksum != self._root.checksum:
            raise HostNotReady("its template's files are not those that it was saved with")
        self._accelerator, self._disk_layers = saved.accelerator, saved.disk_layers
        await finish_in_thread(lambda: saved.link(folder, self._saved))
        shutil.copyfile(self._saved / BLANK_DISK, self._folder / DISK)
        async with _within(_RESTORE_SECONDS, "it did not come back"):
            monitor, port = await self._start(options.to_restore(), saved.memory)
            await monitor.migrate("migrate-incoming", f"{options.SAVED}/{checkpoint.DEVICES}")
            await monitor.call("cont")
            await port.tell(Event.RESTORED)
            await port.tell(Event.CONTINUED)  # this time, the time is fresh when it arrives

    async def _start(
        self, how: Sequence[str], extents: Sequence[memory.Extent], more: Sequence[Share] = ()
    ) -> tuple[Monitor, GuestPort]:
        sizes, devices = self._plan.resources, self._folder / checkpoint.DEVICES
        (self._saved / "map").write_bytes(memory.encode_map(extents, options.SAVED))
        devices.touch()
        shares = [
            Share(self._root.path, options.ROOT),
            Share(self._saved, options.SAVED),
            Share(Path(self._plan.tools, PRELOAD), f"/{PRELOAD}"),
            Share(self._folder / DISK, options.DISK, writable=True),
            Share(devices, options.DEVICES, writable=True),
            *more,
        ]
        # With room for the tables of ext4 and qcow2. It binds a QEMU that is taken over.
        largest_file = sizes.disk_mib * MIB * 9 // 8 + _MAX_DEVICES_BYTES
        argv = [
            *(*install.command(INSTALLED, "prlimit"), f"--fsize={largest_file}", "--core=0"),
            *install.command(INSTALLED, install.QEMU, "--preload", f"/{PRELOAD}"),
            *options.machine(INSTALLED, sizes, self._accelerator, self._disk_layers),
            *how,
        ]
        with contextlib.ExitStack() as passed:
            streams, ends = [], []
            for ours, its in socket.socketpair(), socket.socketpair():
                ends.append(passed.enter_context(its).fileno())
                streams.append(await asyncio.open_connection(sock=ours))
            self._monitor, self._port = Monitor(*streams[0]), GuestPort(*streams[1])
            stand_in = passed.enter_context(open(os.memfd_create("unused"), "wb"))
            stand_in.truncate(options.ram_bytes(sizes))
            device = passed.enter_context(self._accelerator.open_device())
            assert self._tap is not None
            descriptors = self._tap, *ends, stand_in.fileno(), device.fileno()
            self._pid, self._exited = await self._programs.start(argv, shares, descriptors)
        await self._monitor.call("qmp_capabilities")
        return self._monitor, self._port

    def _private_bytes(self) -> int:
        with contextlib.suppress(OSError, ValueError):
            if not self._exited.done():
                _, resident, shared, *_ = Path(f"/proc/{self._pid}/statm").read_text().split()
                return (int(resident) - int(shared)) * 4096
        return 0

    def memory_bytes(self) -> int:
        """The guest's cache counts too. Its RAM is the limit, so the keeper never has to step in."""
        return min(self._private_bytes(), self._plan.resources.memory_mib * MIB)

    def cpu_seconds(self) -> None:
        return None

    def overhead_bytes(self) -> int:
        return self._private_bytes() - self.memory_bytes()

    def disk_bytes(self) -> int:
        return (self._folder / DISK).stat().st_blocks * 512

    def freeze(self) -> None:
        """An idle Linux sleeps. It must also run on, to give its free memory back."""

    def thaw(self) -> None:
        pass

    async def _tell(self, event: Event) -> None:
        """A guest that does not listen harms only itself."""
        assert self._port
        with contextlib.suppress(Unavailable):
            async with _within(_INIT_SECONDS, "its init did not answer"):
                await self._port.tell(event)

    async def set_suspended(self, suspended: bool) -> None:
        assert self._monitor
        if suspended:
            await self._tell(Event.STOPPING)
        async with _within(_QEMU_SECONDS, "QEMU did not answer"):
            await self._monitor.call("stop" if suspended else "cont")
        if not suspended:
            await self._tell(Event.CONTINUED)

    async def checkpoint(self, folder: Path) -> None:
        try:
            await self._merge_disk_layers()
            async with _within(_QEMU_SECONDS, "QEMU did not answer"):
                start = await self._save_devices()
            await finish_in_thread(lambda: self._store(start, folder))
        except (OSError, Unavailable) as error:
            raise SaveFailed(f"the microVM could not be saved: {error}") from None

    async def _merge_disk_layers(self) -> None:
        """Moves all that is in use to the top layer, if those below are many or mostly outdated."""
        assert self._monitor
        stored = sum((self._saved / layer).stat().st_size for layer in self._disk_layers)
        depth, size = len(self._disk_layers), self._plan.resources.disk_mib * MIB
        if depth < _MAX_DISK_LAYERS and (depth < 2 or stored <= size * 9 // 8):
            return
        job = {"device": options.disk_node(depth), "job-id": "merge", "auto-dismiss": False}
        async with _within(_MERGE_SECONDS, "its disk was not merged"):
            await self._monitor.call("block-stream", job)
            (ended,) = await self._monitor.poll(
                "query-jobs", lambda jobs: jobs[0]["status"] == "concluded"
            )
            await self._monitor.call("job-dismiss", {"id": "merge"})
        if "error" in ended:
            raise OSError(ended["error"])
        self._disk_layers = []

    async def _save_devices(self) -> int:
        """This also flushes the disk. Returns where QEMU has the guest's memory."""
        assert self._monitor
        await self._monitor.migrate("migrate", options.DEVICES)
        said = await self._monitor.call("human-monitor-command", {"command-line": "gpa2hva 0"})
        if not (address := re.search(r"is 0x([0-9a-f]{1,12})\s*$", str(said))):
            raise OSError("QEMU did not say where its memory is")
        return int(address[1], 16)

    def _store(self, start: int, folder: Path) -> None:
        with (self._folder / checkpoint.DEVICES).open("rb") as devices:
            (folder / checkpoint.DEVICES).write_bytes(devices.read(_MAX_DEVICES_BYTES))
        sizes = self._plan.resources
        extents = memory.Memory(self._pid, start, options.ram_bytes(sizes), self._saved).save(
            folder
        )
        layers = checkpoint.save_disk(self._folder / DISK, self._saved, self._disk_layers, folder)
        saved = checkpoint.Saved(self._accelerator, sizes, self._root.checksum, extents, layers)
        saved.write(folder)

    async def restore(self, plan: BootPlan) -> bool:
        raise Unsupported("a microVM has no kernel that could stand by")

    def kill(self) -> None:
        self._programs.kill(self._pid)

    def _close_channels(self) -> None:
        for channel in self._monitor, self._port:
            if channel:
                channel.close()

    async def discard(self) -> None:
        """Ends QEMU if it was started, and leaves the wall open for another."""
        if hasattr(self, "_pid"):
            self.kill()
            await asyncio.shield(self._exited)
        self._close_channels()
        await asyncio.to_thread(shutil.rmtree, self._folder, ignore_errors=True)

    async def wait(self) -> str:
        await asyncio.shield(self._exited)
        self._close_channels()
        return await self._programs.close()


@contextlib.asynccontextmanager
async def _within(seconds: int, failure: str) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(seconds):
            yield
    except TimeoutError:
        raise Unavailable(f"{failure} within {seconds} s") from None
