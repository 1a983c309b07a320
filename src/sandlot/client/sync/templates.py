# Generated from ../aio by scripts/generate_sync.py.
"""Templates, and the builds that make them."""

from __future__ import annotations

import builtins
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TypedDict, Unpack

from sandlot.client import build_context
from sandlot.client.local_files import local_errors, read_chunks
from sandlot.client.sync.concurrency import call_back, closing, iterate, run_blocking
from sandlot.client.sync.files import LocalPath
from sandlot.client.sync.transport import Transport, segment
from sandlot.model import codec
from sandlot.model.errors import SandlotError
from sandlot.model.network.policy import Network
from sandlot.model.sandboxes.sandbox import Resources
from sandlot.model.templates.build import SENT_DOCKERFILE, BuildInfo, BuildSpec, Login
from sandlot.model.templates.template import TemplateInfo

OnLog = Callable[[str], object]


class Options(TypedDict, total=False):
    """The options that `pull`, `import_` and `build` share."""

    tags: builtins.list[str]
    runtime: str | None
    resources: Resources | None
    start: str | None
    ready: str | None
    ready_timeout: float
    pool_size: int | None
    network: Network | None
    secrets: builtins.list[str]
    timeout: float


class Templates:
    """`pull`, `build` and `import_` return when the template is ready, or raise the build's error."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    def pull(
        self,
        name: str,
        image: str,
        *,
        login: Login | None = None,
        on_log: OnLog | None = None,
        **options: Unpack[Options],
    ) -> BuildInfo:
        """Makes a template of an image. Always asks the registry what the tag points to now."""
        return self._run_build(
            BuildSpec(name, "image", image, login=login, **options), None, on_log
        )

    def import_(
        self,
        name: str,
        archive: LocalPath,
        *,
        image: str | None = None,
        on_log: OnLog | None = None,
        **options: Unpack[Options],
    ) -> BuildInfo:
        """Makes a template of a `docker save` or OCI archive, or a root's tar. `image` picks among several."""
        spec = BuildSpec(name, "archive", image, **options)
        with local_errors():
            return self._run_build(spec, run_blocking(read_chunks, Path(archive)), on_log)

    def build(
        self,
        name: str,
        folder: LocalPath,
        *,
        dockerfile: LocalPath | None = None,
        args: Mapping[str, str] | None = None,
        target: str | None = None,
        cache: bool = True,
        login: Login | None = None,
        on_log: OnLog | None = None,
        **options: Unpack[Options],
    ) -> BuildInfo:
        spec = BuildSpec(
            name,
            "dockerfile",
            login=login,
            dockerfile=SENT_DOCKERFILE,
            args=dict(args or {}),
            target=target,
            cache=cache,
            **options,
        )
        with local_errors():
            chunks = run_blocking(
                build_context.pack, Path(folder), Path(dockerfile) if dockerfile else None
            )
            return self._run_build(spec, chunks, on_log)

    def _run_build(
        self, spec: BuildSpec, input: Iterator[bytes] | None, on_log: OnLog | None
    ) -> BuildInfo:
        reply = self._transport.call("POST", "/builds", codec.dump_given(spec), creates=True)
        build_id = reply["id"]
        try:
            if input:
                self._transport.call(
                    "PUT", f"/builds/{build_id}/input", content=iterate(input), repeatable=False
                )
            info = self.follow(build_id, on_log)
        except KeyboardInterrupt:
            self._transport.call("POST", f"/builds/{build_id}/cancel")
            raise
        if info.error:
            raise SandlotError.from_json(info.error)
        return info

    def follow(self, build_id: str, on_log: OnLog | None = None) -> BuildInfo:
        """Passes a build's log to `on_log` from its start, and returns the ended build."""
        path, params = f"/builds/{segment(build_id)}/log", {"after": 0}
        with closing(self._transport.follow(path, params)) as events:
            while True:
                kind, data = next(events)
                if kind == "end":
                    return codec.load(BuildInfo, data)
                if kind == "log":
                    params["after"] = data["end"]
                    if on_log:
                        call_back(on_log, data["text"])

    def builds(self, name: str | None = None) -> builtins.list[BuildInfo]:
        """Newest first."""
        return [
            codec.load(BuildInfo, item)
            for item in self._transport.all_pages("/builds", {"name": name})
        ]

    def get(self, name: str) -> TemplateInfo:
        return codec.load(
            TemplateInfo,
            self._transport.call("GET", f"/templates/{segment(name, slashes=True)}"),
        )

    def list(self) -> builtins.list[TemplateInfo]:
        items: Sequence[object] = (self._transport.call("GET", "/templates"))["items"]
        return [codec.load(TemplateInfo, item) for item in items]

    def tag(self, reference: str, tag: str) -> TemplateInfo:
        """Moves `tag` to the version that NAME, NAME:TAG or NAME@VERSION stands for."""
        reply = self._transport.call(
            "POST", f"/templates/{segment(reference, slashes=True)}/tags", {"tag": tag}
        )
        return codec.load(TemplateInfo, reply)

    def set_pool(self, name: str, size: int) -> TemplateInfo:
        return codec.load(
            TemplateInfo,
            self._transport.call(
                "PUT", f"/templates/{segment(name, slashes=True)}/pool", {"size": size}
            ),
        )

    def delete(self, reference: str) -> None:
        """NAME deletes all versions, NAME@VERSION one, and NAME:TAG only the tag."""
        self._transport.call("DELETE", f"/templates/{segment(reference, slashes=True)}")
