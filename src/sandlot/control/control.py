"""Wires the parts of control together, for the doors and tools, and runs their background loops."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, ExitStack
from dataclasses import dataclass
from functools import partial

from sandlot.control.access.keys import Keys
from sandlot.control.access.oauth_grants import OAuthGrants
from sandlot.control.access.projects import Projects
from sandlot.control.access.sessions import Sessions
from sandlot.control.agents.agents import Agents
from sandlot.control.agents.saved_tasks import SavedTasks
from sandlot.control.agents.scheduler import Scheduler
from sandlot.control.agents.turns import AgentTurns
from sandlot.control.builds.build_log import BuildLog
from sandlot.control.builds.build_steps import StepServices, kill_abandoned
from sandlot.control.builds.builds import Builds
from sandlot.control.builds.image_imports import ImageImports
from sandlot.control.builds.template_builder import TemplateBuilder
from sandlot.control.builds.uploads import Uploads
from sandlot.control.commands.commands import Commands
from sandlot.control.commands.input import CommandInput
from sandlot.control.commands.logs import CommandLogs
from sandlot.control.context import Context
from sandlot.control.door_records import DoorRecords
from sandlot.control.files.artifacts import Artifacts
from sandlot.control.files.files import AuditedSandboxFiles
from sandlot.control.files.volumes import Volumes
from sandlot.control.jobs.jobs import Jobs
from sandlot.control.lifecycle_lock import LifecycleLock
from sandlot.control.network.connections import Connections
from sandlot.control.network.policies import Policies
from sandlot.control.network.secrets import Secrets
from sandlot.control.output.recorder import Recorder
from sandlot.control.previews import PORTS_CHANGED, Origins, Previews
from sandlot.control.private_networks import PrivateNetworks
from sandlot.control.project_deletion import ProjectDeletion
from sandlot.control.records.events import EventLog
from sandlot.control.records.records import Records
from sandlot.control.records.retention import Retention
from sandlot.control.repair import Repair
from sandlot.control.sandboxes import out_of_credit
from sandlot.control.sandboxes.after_copy import AfterCopy
from sandlot.control.sandboxes.auto_pause import AutoPause
from sandlot.control.sandboxes.changes import ChangeFinder
from sandlot.control.sandboxes.creating import Creating
from sandlot.control.sandboxes.forking import Forking
from sandlot.control.sandboxes.killing import Killing
from sandlot.control.sandboxes.metrics import SandboxMetrics
from sandlot.control.sandboxes.pausing import Pausing
from sandlot.control.sandboxes.resizing import Resizing
from sandlot.control.sandboxes.resuming import Resuming
from sandlot.control.sandboxes.rollback import Rollbacks
from sandlot.control.sandboxes.sandboxes import Sandboxes
from sandlot.control.sandboxes.snapshots import Snapshots
from sandlot.control.sandboxes.starting import Starting
from sandlot.control.sandboxes.ttl import Ttl
from sandlot.control.services import Services
from sandlot.control.templates.images import Images
from sandlot.control.templates.templates import TEMPLATES_CHANGED, Templates
from sandlot.control.tool_runs import ToolRun
from sandlot.control.usage import UsageReports
from sandlot.control.webhooks.webhooks import Webhooks
from sandlot.images import builtin
from sandlot.images.oci.pull import Registries
from sandlot.images.template_store import TemplateStore
from sandlot.model.access.team import Caller
from sandlot.model.agent import Assistant
from sandlot.model.checks import check_text
from sandlot.model.errors import SandlotError
from sandlot.model.outage import retry_during_outage
from sandlot.model.sandboxes.sandbox import SandboxSpec
from sandlot.model.tasks import Tasks
from sandlot.model.templates.template import Template
from sandlot.store.sql.peers import RESYNC

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TemplateSources:
    """Where templates come from. `base` is that template, or the image to build it on."""

    template_store: TemplateStore
    registries: Registries
    image_cache_bytes: int
    base: Template | str
    base_pool: int


class Control:
    def __init__(
        self,
        context: Context,
        sources: TemplateSources,
        origins: Origins,
        assistant: Assistant | None,
    ) -> None:
        self._context, self._tasks = context, Tasks()
        lock, store = LifecycleLock(context), sources.template_store

        self.keys = Keys(context.db, context.vault)
        self.sessions = Sessions(context.db, self.keys)
        self.projects = Projects(context.db, context.limits.paused_retention, context.runtimes)
        self.oauth_grants = OAuthGrants(context.db, context.vault, self.keys)
        self.signing_key = context.vault.signing_key()

        connections = self.connections = Connections(context)
        policies = self.policies = Policies(context, lock, connections)
        self.secrets = Secrets(context, policies)
        recorder = self._recorder = Recorder(context, connections)

        images = self._images = Images(
            context, store, sources.registries, sources.image_cache_bytes
        )
        templates = self.templates = Templates(context, store, images, sources.base_pool)
        self.public_templates = builtin.listing()

        after_copy = AfterCopy(context, policies)
        self.reseeders = after_copy.reseeders
        starting = Starting(context, recorder, policies, after_copy)
        resuming = self.resuming = Resuming(context, lock, recorder, policies)
        self.commands = Commands(context, recorder, resuming)
        self.command_input = CommandInput(context, resuming)
        self.logs = CommandLogs(context, recorder, resuming)
        services = self.services = Services(
            context, recorder, resuming, self.commands, self.command_input, self.logs
        )
        resuming.after_boot = services.after_boot  # which needs commands, which resume
        self.pausing = Pausing(context, lock, recorder, resuming)
        self.auto_pause = AutoPause(context, lock, self.pausing)
        self.changes = ChangeFinder(context, resuming, store)
        killing = self.killing = Killing(context, lock, recorder, self.changes)
        creating = self.creating = Creating(
            context, lock, policies, connections, templates, starting, killing, services
        )
        self.sandboxes = Sandboxes(context, lock, resuming)
        self.ttl = Ttl(context, lock, resuming)
        self.resizing = Resizing(context, lock, self.pausing, resuming)
        snapshots = self.snapshots = Snapshots(context, lock)
        self.forking = Forking(context, lock, snapshots, starting, services)
        self.rollbacks = Rollbacks(context, lock, recorder, policies, after_copy, services)
        self.metrics = SandboxMetrics(context)

        self.artifacts = Artifacts(context)
        self.volumes = Volumes(context)
        self._private_networks = PrivateNetworks(context, resuming, services)
        self.previews = Previews(context, resuming, origins)

        self._step_services = StepServices(
            context, lock, creating, killing, self.commands, self.logs, connections
        )
        builder = TemplateBuilder(self._step_services, store, images, templates, sources.base)
        templates.built_in = builder.built_in  # which needs sandboxes, which need templates
        self.builds = Builds(context, store, builder, policies)
        self.image_imports = ImageImports(context, lock, store, images, templates)
        self.uploads = Uploads(context, store)
        self.jobs = Jobs(context, self.keys, self.projects, creating, killing, self.commands)
        self.webhooks = Webhooks(context)
        self.agent_turns = AgentTurns(context.db, self.keys, self.sessions)
        self.agents = Agents(context, creating, self.agent_turns, assistant)
        self.saved_tasks = SavedTasks(context, self.agents, snapshots)
        scheduler = Scheduler(context.db, self.saved_tasks, self.keys, killing, self._tasks)

        self.door_records = DoorRecords(context)
        self.events = EventLog(context)
        self.records = Records(context, connections)
        self.retention = Retention(context)
        self.usage = UsageReports(context)
        self.project_deletion = ProjectDeletion(
            context,
            killing,
            snapshots,
            templates,
            images,
            self.builds,
            self.jobs,
            self.retention,
            self._tasks,
        )
        sweeps = (
            policies.send_unsent,
            self.project_deletion.sweep,
            self.webhooks.sweep,
            self.agent_turns.sweep,
            scheduler.sweep,
            self.previews.sweep,
            services.sweep,
            self.uploads.sweep,
            self.retention.sweep,
            partial(out_of_credit.sweep, context, self.auto_pause, killing),
        )
        self._repair = Repair(
            context, recorder, lock, policies, killing, self.ttl, self.auto_pause, snapshots, sweeps
        )

    def require_database(self) -> None:
        self._context.db.require_reachable()

    async def files(
        self, caller: Caller, sandbox_id: str, user: str | None, *, override_modes: bool = False
    ) -> AuditedSandboxFiles:
        if user is not None:
            check_text("user", user, 255)
        sandbox = await self.resuming.wake(caller, sandbox_id)
        return AuditedSandboxFiles(self._context, caller, sandbox, user, override_modes)

    async def keep_awake(
        self, caller: Caller, sandbox_id: str
    ) -> AbstractAsyncContextManager[None]:
        return self.resuming.keep_awake(caller, await self._context.sandbox(caller, sandbox_id))

    async def tool_run(self, caller: Caller, sandbox_id: str) -> ToolRun:
        return ToolRun(self._context, caller, await self.resuming.wake(caller, sandbox_id))

    async def lock(self, name: str) -> ExitStack:
        """Takes a tool's lock among all servers. Closing the result releases it."""
        return await self._context.peers.acquire(f"tool/{name}")

    async def prepare(self, caller: Caller, spec: SandboxSpec) -> AsyncGenerator[tuple[int, str]]:
        """Pulls or builds the template of `spec`, and yields the log. Goes on if the caller leaves."""
        progress = BuildLog()

        async def work() -> SandlotError | None:
            try:
                async with self.templates.use(
                    caller, spec, lambda line: progress.write(line + "\n")
                ):
                    return None
            except SandlotError as error:
                return error

        async for piece in progress.follow(task := self._tasks.start(work())):
            yield piece
        if failure := task.result():
            raise failure

    async def take_over(self) -> None:
        """Cleans up what the previous server left unfinished, however it ended."""
        await self._repair.take_over()
        await self.connections.take_over()
        await self.builds.fail_abandoned()

    async def open(self) -> None:
        await self._repair.once()
        await self._repeat_on(RESYNC, self._clean_up)
        if self._context.peers.alone:
            await self.previews.match_ports()
        else:
            await self._repeat_on(PORTS_CHANGED, self.previews.match_ports)
            await self._repeat_on(TEMPLATES_CHANGED, self.templates.fill_pools)
            self._tasks.start(self._repair.sweep_checkpoints_forever())
        self._tasks.start(self._repair.forever())
        self._tasks.start(self.connections.forever())
        self._tasks.start(self._private_networks.forever())
        self._tasks.start(self.jobs.forever())
        self._tasks.start(self.webhooks.forever())
        self._tasks.start(self._images.sweep_forever())
        self._tasks.start(self._images.sweep_shared_forever())

    async def _clean_up(self) -> None:
        await self.builds.fail_abandoned()
        await kill_abandoned(self._step_services)
        await self.connections.store()

    async def _repeat_on(self, topic: str, work: Callable[[], Awaitable[None]]) -> None:
        """Runs `work` now, and again at each announcement of `topic` and after each resync."""

        async def repeat(announced: asyncio.Event) -> None:
            while await announced.wait():
                announced = self._context.peers.next_announcement(topic)
                try:
                    await retry_during_outage(work)
                except Exception:
                    log.exception("the work after an announcement of %r failed", topic)

        announced = self._context.peers.next_announcement(topic)
        await work()
        self._tasks.start(repeat(announced))

    async def close(self) -> None:
        await self.builds.stop()
        await self._tasks.stop()
        await self.connections.catch_up_all()
        await self.services.close()
        await self.changes.stop()
        await self.auto_pause.stop()
        await self.resuming.stop()
        await self.commands.stop()
        await self._recorder.stop()
