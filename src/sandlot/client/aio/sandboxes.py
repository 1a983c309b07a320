"""`Sandbox`, the handle on one sandbox, and `client.sandboxes`, which creates and finds them."""

from __future__ import annotations

import builtins
from collections.abc import Mapping, Sequence
from pathlib import PurePath
from typing import Any, Literal, Self

from sandlot.client.aio.browser import AsyncBrowser
from sandlot.client.aio.code import AsyncCodeCalls
from sandlot.client.aio.commands import (
    STDIN_CHUNK_BYTES,
    AsyncCommand,
    AsyncResult,
    OnOutput,
    checked,
)
from sandlot.client.aio.debug import AsyncDebugCalls
from sandlot.client.aio.desktop import AsyncDesktop
from sandlot.client.aio.edits import AsyncEditCalls
from sandlot.client.aio.files import AsyncFiles
from sandlot.client.aio.forwarding import AsyncForwardCalls
from sandlot.client.aio.git import AsyncGit
from sandlot.client.aio.ide import AsyncIdeCalls
from sandlot.client.aio.lsp import AsyncLsp
from sandlot.client.aio.previews import AsyncPreview
from sandlot.client.aio.records import AsyncRecordCalls
from sandlot.client.aio.search import AsyncSearchCalls
from sandlot.client.aio.services import AsyncService
from sandlot.client.aio.snapshots import AsyncSnapshot, snapshot_id
from sandlot.client.aio.tools import AsyncTools
from sandlot.client.aio.transport import AsyncTransport, default_transport, segment
from sandlot.client.arguments import Cmd, Patterns, command_spec
from sandlot.client.tool_specs import Dialect
from sandlot.model import codec
from sandlot.model.commands.command import CommandInfo, CommandSpec, Pty
from sandlot.model.errors import InvalidRequest
from sandlot.model.network.policy import Network
from sandlot.model.network.secret import check_names
from sandlot.model.payload import Payload
from sandlot.model.sandboxes.preview import PreviewSpec
from sandlot.model.sandboxes.sandbox import (
    Metrics,
    OnExpiry,
    Resources,
    SandboxInfo,
    SandboxSpec,
    SandboxUpdate,
)
from sandlot.model.sandboxes.service import Entrypoint
from sandlot.model.templates.template import LATEST, TemplateInfo


class AsyncSandbox(
    AsyncCodeCalls,
    AsyncDebugCalls,
    AsyncIdeCalls,
    AsyncEditCalls,
    AsyncSearchCalls,
    AsyncRecordCalls,
    AsyncForwardCalls,
):
    """Leaving a `with` block kills a sandbox that `create` or `fork` made, and leaves any other alone."""

    def __init__(
        self,
        transport: AsyncTransport,
        sandbox_id: str,
        *,
        owned: bool,
        template: str | None = None,
    ) -> None:
        self._transport, self._owned, self._template = transport, owned, template
        self._path = f"/sandboxes/{segment(sandbox_id)}"
        self.id = sandbox_id
        self.files = AsyncFiles(transport, self._path)
        self.service = AsyncService(transport, self._path)
        self.git = AsyncGit(transport, self._path)
        self.lsp = AsyncLsp(transport, self._path)
        self.browser = AsyncBrowser(transport, self._path)
        self.desktop = AsyncDesktop(transport, self._path)

    def __repr__(self) -> str:
        return f"<Sandbox {self.id}>"

    @staticmethod
    async def create(
        template: str | None = None,
        *,
        image: str | None = None,
        snapshot: AsyncSnapshot | str | None = None,
        runtime: str | None = None,
        ttl: float | None = 900,
        idle_timeout: float | None = None,
        on_expiry: OnExpiry = "kill",
        auto_resume: bool = True,
        wait: float = 0,
        resources: Resources | None = None,
        network: Network | None = None,
        env: Mapping[str, str] | None = None,
        secrets: Sequence[str] = (),
        volumes: Mapping[str, str] | None = None,
        metadata: Mapping[str, str] | None = None,
        name: str | None = None,
        autosave: bool | None = None,
        entrypoint: Entrypoint | bool = False,
    ) -> AsyncSandbox:
        """Short for `Client().sandboxes.create`."""
        return await AsyncSandboxes(default_transport()).create(
            template,
            image=image,
            snapshot=snapshot,
            runtime=runtime,
            ttl=ttl,
            idle_timeout=idle_timeout,
            on_expiry=on_expiry,
            auto_resume=auto_resume,
            wait=wait,
            resources=resources,
            network=network,
            env=env,
            secrets=secrets,
            volumes=volumes,
            metadata=metadata,
            name=name,
            autosave=autosave,
            entrypoint=entrypoint,
        )

    @staticmethod
    async def get(id: str) -> AsyncSandbox:
        return await AsyncSandboxes(default_transport()).get(id)

    @staticmethod
    async def list(
        state: str | None = None, metadata: Mapping[str, str] | None = None
    ) -> builtins.list[AsyncSandbox]:
        return await AsyncSandboxes(default_transport()).list(state, metadata)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._owned:
            await self.kill()

    async def info(self) -> SandboxInfo:
        return codec.load(SandboxInfo, await self._transport.call("GET", self._path))

    async def extend(self, ttl: float | None) -> SandboxInfo:
        """Lets the sandbox live at least `ttl` seconds from now. None removes the expiry."""
        return await self._change("extend", {"ttl": ttl})

    async def update(
        self, *, name: str | None = None, metadata: Mapping[str, str] | None = None
    ) -> SandboxInfo:
        """Changes only what is given. `metadata` replaces all labels, and `name=""` removes the name."""
        change = SandboxUpdate(name, None if metadata is None else dict(metadata))
        return codec.load(
            SandboxInfo, await self._transport.call("PATCH", self._path, codec.dump(change))
        )

    async def resize(self, resources: Resources) -> SandboxInfo:
        """Files stay. Processes stay if only `memory_mib` changes, and otherwise end."""
        if not isinstance(resources, Resources):
            raise InvalidRequest(f"resources must be a Resources, not {type(resources).__name__}")
        return await self._change("resize", codec.dump(resources))

    async def _change(self, action: str, body: object = None, method: str = "POST") -> SandboxInfo:
        return codec.load(
            SandboxInfo, await self._transport.call(method, f"{self._path}/{action}", body)
        )

    async def pause(self, memory: bool = True) -> SandboxInfo:
        """Returns once the state is safely stored. Without `memory`, only the disk is kept."""
        return await self._change("pause", {"memory": memory})

    async def resume(self) -> SandboxInfo:
        return await self._change("resume")

    async def snapshot(self, name: str | None = None, *, memory: bool = True) -> AsyncSnapshot:
        """Without `memory`, the snapshot has only the disk, and the sandbox is not interrupted."""
        reply = await self._transport.call(
            "POST", f"{self._path}/snapshots", {"name": name, "memory": memory}, creates=True
        )
        return AsyncSnapshot(self._transport, reply)

    async def commit(
        self, name: str, tag: str = LATEST, *, changes: Sequence[str] = ()
    ) -> TemplateInfo:
        """Makes a template of its files. `changes` are Dockerfile lines, such as `CMD` and `ENV`."""
        body = {"name": name, "tag": tag, "changes": changes}
        reply = await self._transport.call("POST", f"{self._path}/commit", body)
        return codec.load(TemplateInfo, reply)

    async def rollback(self, snapshot: AsyncSnapshot | str) -> Self:
        """Turns this sandbox back to a snapshot, which may be given by id or name."""
        await self._change("rollback", {"snapshot": snapshot_id(snapshot)})
        return self

    async def fork(self, n: int = 1, *, memory: bool = True) -> builtins.list[AsyncSandbox]:
        """Makes `n` copies with live processes, or without `memory` of the disk. A failure leaves none."""
        infos = await self._transport.call(
            "POST", f"{self._path}/fork", {"count": n, "memory": memory}, creates=True
        )
        return [
            AsyncSandbox(self._transport, i["id"], owned=True, template=i["template"])
            for i in infos
        ]

    async def set_network(self, network: Network) -> SandboxInfo:
        """Replaces the policy. Open connections that it forbids are closed by the time this returns."""
        body = codec.dump_given(network) if isinstance(network, Network) else network
        return await self._change("network", body, "PUT")

    async def set_secrets(self, secrets: Sequence[str]) -> SandboxInfo:
        """Replaces the sandbox's secrets. Commands started from now on get their variables."""
        return await self._change("secrets", {"secrets": check_names(secrets)}, "PUT")

    async def preview(
        self, port: int, ttl: float | None = 3600, public: bool = False
    ) -> AsyncPreview:
        """Makes a URL for the server on `port`. With `ttl=None` it lasts as long as the sandbox."""
        spec = codec.dump(PreviewSpec(port, ttl, public))
        reply = await self._transport.call("POST", f"{self._path}/previews", spec, creates=True)
        return AsyncPreview(self._transport, reply, (await self._transport.endpoint()).url)

    async def previews(self) -> builtins.list[AsyncPreview]:
        items = (await self._transport.call("GET", f"{self._path}/previews"))["items"]
        server_url = (await self._transport.endpoint()).url
        return [AsyncPreview(self._transport, item, server_url) for item in items]

    async def kill(self) -> None:
        await self._transport.call("DELETE", self._path)

    async def metrics(self) -> Metrics:
        return codec.load(Metrics, await self._transport.call("GET", f"{self._path}/metrics"))

    async def wait_for_port(self, port: int, timeout: float = 30) -> None:
        """Raises TimedOut unless something in the sandbox listens on the port in time."""
        await self._transport.call(
            "GET", f"{self._path}/ports/{segment(str(port))}", params={"timeout": timeout}
        )

    def tools(self, dialect: Dialect) -> AsyncTools:
        """This sandbox as tools for Anthropic's or OpenAI's tool calling."""
        return AsyncTools(self, dialect)

    async def command(self, id: str) -> AsyncCommand:
        command = AsyncCommand(self._transport, self.id, id)
        await command.info()
        return command

    async def commands(self) -> builtins.list[AsyncCommand]:
        """Oldest first. Includes ended commands."""
        items = await self._transport.all_pages(f"{self._path}/commands")
        return [AsyncCommand(self._transport, self.id, item["id"]) for item in items]

    async def _post(self, spec: CommandSpec, **more: object) -> Any:
        return await self._transport.call(
            "POST", f"{self._path}/commands", codec.dump({**vars(spec), **more}), creates=True
        )

    async def start(
        self,
        cmd: Cmd,
        *,
        cwd: str | PurePath | None = None,
        env: Mapping[str, str] | None = None,
        user: str | None = None,
        timeout: float | None = None,
        cpu_time: float | None = None,
        login: bool = False,
        collect: Patterns = (),
        collect_on: Literal["always", "success"] = "always",
        stdin: bool = False,
        pty: Pty | tuple[int, int] | bool | None = None,
    ) -> AsyncCommand:
        """Starts a command in the background. `pty` is a size, as rows and columns, or True."""
        spec = command_spec(
            cmd,
            cwd,
            env,
            collect,
            pty,
            user=user,
            timeout=timeout,
            cpu_time=cpu_time,
            login=login,
            collect_on=collect_on,
            stdin=stdin,
        )
        return AsyncCommand(self._transport, self.id, (await self._post(spec))["id"])

    async def run(
        self,
        cmd: Cmd,
        *,
        cwd: str | PurePath | None = None,
        env: Mapping[str, str] | None = None,
        user: str | None = None,
        input: str | bytes | None = None,
        timeout: float | None = None,
        cpu_time: float | None = None,
        login: bool = False,
        collect: Patterns = (),
        collect_on: Literal["always", "success"] = "always",
        on_stdout: OnOutput | None = None,
        on_stderr: OnOutput | None = None,
        check: bool = False,
    ) -> AsyncResult:
        """Runs a command to its end. A string goes to the shell, and a list is executed directly.

        A command that fails is a result, and with `check` raises CommandFailed.
        """
        data = input.encode() if isinstance(input, str) else bytes(input or b"")
        piped = len(data) > STDIN_CHUNK_BYTES
        spec = command_spec(
            cmd,
            cwd,
            env,
            collect,
            None,
            user=user,
            timeout=timeout,
            cpu_time=cpu_time,
            login=login,
            collect_on=collect_on,
            stdin=piped,
        )
        inline = Payload.of(data) if data and not piped else None
        reply = await self._post(spec, input=inline, wait=not (piped or on_stdout or on_stderr))
        if reply["stdout"]:
            stdout, stderr = (
                codec.load(Payload, reply[stream]).to_bytes() for stream in ("stdout", "stderr")
            )
            return checked(
                AsyncResult(self._transport, codec.load(CommandInfo, reply), stdout, stderr), check
            )
        command = AsyncCommand(self._transport, self.id, reply["id"])
        if piped:
            return checked(await command._communicate(data, on_stdout, on_stderr), check)
        if reply["truncated"] and not (on_stdout or on_stderr):
            return checked(await command._stored_result(), check)
        return await command.wait(on_stdout=on_stdout, on_stderr=on_stderr, check=check)


class AsyncSandboxes:
    def __init__(self, transport: AsyncTransport) -> None:
        self._transport = transport

    async def create(
        self,
        template: str | None = None,
        *,
        image: str | None = None,
        snapshot: AsyncSnapshot | str | None = None,
        runtime: str | None = None,
        ttl: float | None = 900,
        idle_timeout: float | None = None,
        on_expiry: OnExpiry = "kill",
        auto_resume: bool = True,
        wait: float = 0,
        resources: Resources | None = None,
        network: Network | None = None,
        env: Mapping[str, str] | None = None,
        secrets: Sequence[str] = (),
        volumes: Mapping[str, str] | None = None,
        metadata: Mapping[str, str] | None = None,
        name: str | None = None,
        autosave: bool | None = None,
        entrypoint: Entrypoint | bool = False,
    ) -> AsyncSandbox:
        """Starts a sandbox from `template` (by default `base`), `image`, or `snapshot` with its processes.

        `ttl` counts from when the sandbox is ready, and None means no expiry. `wait` is how long to queue
        if the server is full. `runtime` defaults to the snapshot's, the template's, or else the server's.
        `entrypoint` runs the image's ENTRYPOINT and CMD as `service`, and waits for its HEALTHCHECK.
        """
        spec = SandboxSpec(
            template=template,
            image=image,
            snapshot=None if snapshot is None else snapshot_id(snapshot),
            runtime=runtime,
            ttl=ttl,
            idle_timeout=idle_timeout,
            on_expiry=on_expiry,
            auto_resume=auto_resume,
            wait=wait,
            resources=resources,
            network=Network() if network is None else network,
            env=dict(env or {}),
            secrets=check_names(secrets),
            volumes=dict(volumes or {}),
            metadata=dict(metadata or {}),
            name=name,
            autosave=autosave,
            entrypoint=entrypoint,
        )
        info = await self._transport.call(
            "POST", "/sandboxes", codec.dump_given(spec), creates=True
        )
        return AsyncSandbox(self._transport, info["id"], owned=True, template=info["template"])

    async def get(self, id: str) -> AsyncSandbox:
        """Finds any sandbox by its id, or one that has not ended by its name."""
        info = await AsyncSandbox(self._transport, id, owned=False).info()
        return AsyncSandbox(self._transport, info.id, owned=False, template=info.template)

    async def list(
        self, state: str | None = None, metadata: Mapping[str, str] | None = None
    ) -> builtins.list[AsyncSandbox]:
        """Newest first. Includes ended sandboxes, unless `state` is given."""
        pairs = [f"{key}={value}" for key, value in (metadata or {}).items()]
        items = await self._transport.all_pages("/sandboxes", {"state": state, "metadata": pairs})
        return [
            AsyncSandbox(self._transport, i["id"], owned=False, template=i["template"])
            for i in items
        ]
