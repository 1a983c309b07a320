"""The routes that make images: pull, import, build, load and commit."""

from __future__ import annotations

import asyncio
import base64
import contextlib
import dataclasses
import json
import re
from collections.abc import AsyncGenerator, Iterator

from pydantic import RootModel

from sandlot.archive import tar
from sandlot.doors.docker import images
from sandlot.doors.docker.bodies import Body, Config, variables
from sandlot.doors.docker.errors import ignored, message_of, refuse
from sandlot.doors.docker.records import Container, event
from sandlot.doors.docker.routing import Request, Router, parsed
from sandlot.doors.docker.wire import Reply, Response, Streamed, json_line, json_reply
from sandlot.model.access.team import Scope
from sandlot.model.errors import InvalidRequest, NotFound, SandlotError
from sandlot.model.network.policy import Network
from sandlot.model.protocols.blobs import once
from sandlot.model.sandboxes.files import FileType
from sandlot.model.sandboxes.sandbox import Resources
from sandlot.model.templates.build import BuildInfo, BuildSpec, Login
from sandlot.model.templates.platforms import check_platform

router = Router()

_ANSWER_SECONDS = 5
_IDENTITY_TOKEN = "<token>"
_IGNORED_OF_BUILDS = (
    *("cachefrom", "cgroupparent", "cpuperiod", "cpuquota", "cpusetcpus", "cpusetmems"),
    *("cpushares", "extrahosts", "memory", "memswap", "securityopt", "shmsize", "ulimits"),
)


class Credentials(Body):
    username: str = ""
    password: str = ""
    identitytoken: str = ""

    def login(self, request: Request, image: str) -> Login | None:
        name, secret = self.username, self.password
        if self.identitytoken:
            name, secret = _IDENTITY_TOKEN, self.identitytoken
        return request.control.builds.login_for(image, name, secret) if name and secret else None


def _header(request: Request, name: str) -> bytes:
    try:
        text = base64.urlsafe_b64decode(request.headers.get(name.lower(), "") + "==").strip()
    except ValueError:
        raise InvalidRequest(f"{name} is not base64") from None
    return b"{}" if text in (b"", b"null") else text


def _failure(error: SandlotError) -> bytes:
    return json_line({"errorDetail": {"message": message_of(error)}, "error": message_of(error)})


async def _start(request: Request, spec: BuildSpec) -> BuildInfo:
    """As in Docker, the build ends when its client leaves."""
    build = await request.control.builds.start(request.caller, spec)
    request.held.push_async_callback(request.control.builds.cancel, request.caller, build.id)
    return build


async def _follow(request: Request, build: BuildInfo) -> AsyncGenerator[str]:
    """Yields the log, and raises the build's failure."""
    items = request.control.builds.follow(request.caller, build.id, 0)
    async with contextlib.aclosing(items):
        async for item in items:
            if not isinstance(item, BuildInfo):
                yield item[1]
            elif item.error:
                raise SandlotError.from_json(item.error)


async def _finished(request: Request, build: BuildInfo) -> str:
    """Returns the new version."""
    async with contextlib.aclosing(_follow(request, build)) as log:
        async for _ in log:
            pass
    return (await request.control.builds.get(request.caller, build.id)).version or ""


def _statuses(lines: str) -> bytes:
    return b"".join(json_line({"status": line}) for line in lines.splitlines())


async def _import(request: Request) -> Reply:
    """Changes are applied by a second build, on top of the files."""
    if request.text("fromSrc") != "-":
        raise refuse("an import from a URL", "send the file")
    builds, caller = request.control.builds, request.caller
    text = images.joined(request.text("repo"), request.text("tag"))
    name, tag = images.name_and_tag(request.control, text)
    build = await _start(request, BuildSpec(name, "archive", tags=[tag]))
    await builds.send_input(caller, build.id, request.content)
    version = await _finished(request, build)
    if changes := request.query.get("changes"):
        lines = "\n".join([f"FROM {name}:{tag}", *changes]).encode()
        head = tar.header(tar.Member("Dockerfile", FileType.FILE, 0o644, 0, len(lines)))
        build = await _start(request, BuildSpec(name, "dockerfile", tags=[tag], network=Network()))
        await builds.send_input(
            caller, build.id, once(head + lines + tar.padding(len(lines)) + tar.END)
        )
        version = await _finished(request, build)
    return Reply(200, _statuses(images.image_id(version)))


@router.route("POST /images/create", Scope.CONFIGURE)
async def pull(request: Request) -> Response:
    check_platform(request.text("platform"))
    if request.text("fromSrc"):
        return await _import(request)
    control, caller = request.control, request.caller
    if not (text := images.joined(request.text("fromImage"), request.text("tag"))):
        raise InvalidRequest("the parameter fromImage must name an image")
    name, tag = images.name_and_tag(control, text)
    before, build = None, None
    with contextlib.suppress(NotFound):
        before = (await control.templates.image(caller, f"{name}:{tag}")).version
    if not (before and images.is_built_in(control, name)):
        given = parsed(Credentials, _header(request, "X-Registry-Auth"), "X-Registry-Auth")
        spec = BuildSpec(name, "image", text, [tag], given.login(request, text))
        build = await _start(request, spec)
        # Some clients see a failure only in the status, so that waits for the registry's answer.
        try:
            await asyncio.wait_for(_finished(request, build), _ANSWER_SECONDS)
        except NotFound as error:
            raise NotFound(f"No such image: {text}: {error.message}", error.hint) from None
        except TimeoutError:
            pass

    async def progress() -> AsyncGenerator[bytes]:
        if build:
            async with contextlib.aclosing(_follow(request, build)) as log:
                async for lines in log:
                    yield _statuses(lines)
        is_new = (await control.templates.image(caller, f"{name}:{tag}")).version != before
        await request.records.log(caller, event("image", "pull", text, {"name": name}))
        outcome = "Downloaded newer image" if is_new else "Image is up to date"
        yield _statuses(f"Status: {outcome} for {text}")

    return Streamed(progress(), on_error=_failure)


def _mapping(request: Request, name: str) -> dict[str, str]:
    given = parsed(RootModel[dict[str, str | None] | None], request.text(name) or "null", name)
    return {key: value for key, value in (given.root or {}).items() if value is not None}


def _build_login(request: Request, warnings: list[str]) -> Login | None:
    name = "X-Registry-Config"
    given = parsed(RootModel[dict[str, Credentials]], _header(request, name), name).root
    logins = {}
    for address, credentials in given.items():
        host = address.rpartition("://")[2].partition("/")[0]
        with contextlib.suppress(InvalidRequest):
            if login := credentials.login(request, f"{host}/image"):
                logins[login.registry] = login
    for registry in list(logins)[1:]:
        warnings.append(ignored(f"the login for {registry}", "a build takes one; pull first"))
    return next(iter(logins.values()), None)


def _build_spec(request: Request, name: str, tag: str, warnings: list[str]) -> BuildSpec:
    if request.text("version") == "2" or request.text("outputs"):
        raise refuse("a build by BuildKit", "set DOCKER_BUILDKIT=0, as `sandlot env docker` does")
    if request.text("remote"):
        raise refuse("a build from a URL", "send the folder")
    if (mode := request.text("networkmode")) not in ("", "default", "bridge", "none"):
        raise refuse(f"a build in the network {mode}", "it has default and none")
    check_platform(request.text("platform"))
    for each in _IGNORED_OF_BUILDS:
        if request.text(each) not in ("", "0", "null", "[]"):
            warnings.append(ignored(each, "a build has no such setting"))
    if request.flag("pull") and not request.flag("nocache"):
        warnings.append(ignored("--pull", "pull the image first, or add --no-cache"))
    settings = request.engine.settings
    return BuildSpec(
        name,
        "dockerfile",
        tags=[tag],
        login=_build_login(request, warnings),
        dockerfile=request.text("dockerfile") or "Dockerfile",
        args=_mapping(request, "buildargs"),
        labels=_mapping(request, "labels"),
        target=request.text("target") or None,
        cache=not request.flag("nocache"),
        network=Network([] if mode == "none" else list(settings.internet)),
        resources=dataclasses.replace(Resources(), **settings.resources)
        if settings.resources
        else None,
        runtime=settings.runtime,
    )


@router.route("POST /build", Scope.CONFIGURE)
async def build(request: Request) -> Streamed:
    control, caller, is_quiet = request.control, request.caller, request.flag("q")
    texts, warnings = [text for text in request.query.get("t", ()) if text], list[str]()
    (name, tag), *others = (images.name_and_tag(control, text) for text in texts or [""])
    started = await _start(request, _build_spec(request, name, tag, warnings))
    await control.builds.send_input(caller, started.id, request.content)

    def said(text: str) -> bytes:
        return b"" if is_quiet or not text else json_line({"stream": text})

    async def progress() -> AsyncGenerator[bytes]:
        yield said("".join(f"[Warning] {warning}\n" for warning in warnings))
        async with contextlib.aclosing(_follow(request, started)) as log:
            async for text in log:
                yield said(text)
        version = (await control.builds.get(caller, started.id)).version or ""
        for other in others:
            await control.templates.copy(caller, f"{name}@{version}", *other)
        yield json_line({"aux": {"ID": (id := images.image_id(version))}})
        yield json_line({"stream": f"{id}\n" if is_quiet else f"Successfully built {id[7:19]}\n"})
        for each in [(name, tag), *others] if texts else ():
            yield said(f"Successfully tagged {':'.join(each)}\n")

    return Streamed(progress(), on_error=_failure)


@router.route("POST /build/prune", Scope.CONFIGURE)
async def prune(request: Request) -> Reply:
    """The server evicts the layers of builds by itself, past `image_cache_mib`."""
    return json_reply({"CachesDeleted": None, "SpaceReclaimed": 0})


@router.route("POST /images/load", Scope.CONFIGURE)
async def load(request: Request) -> Streamed:
    """Clients read the outcome, also a bad archive's, only from a stream."""
    lines = []
    try:
        for image in await request.control.image_imports.load(request.caller, request.content):
            names = [f"Loaded image: {tag}\n" for tag in images.tags_of(image)]
            names = names or [f"Loaded image ID: {images.image_id(image.version)}\n"]
            lines += [json_line({"stream": name}) for name in names]
    except InvalidRequest as error:
        lines = [_failure(error)]
    return Streamed(once(b"".join(lines)))


def _quoted(text: str) -> str:
    return '"' + re.sub(r'(["$\\])', r"\\\1", text) + '"'


def _instructions(config: Config) -> Iterator[str]:
    """Dockerfile lines that give an image these settings."""
    for word, pairs in ("ENV", variables(config.Env)), ("LABEL", config.Labels):
        for name, value in pairs.items():
            if "\n" in name + value:
                raise refuse(f"a commit with {name}", "its value has a line break")
            yield f"{word} {_quoted(name)}={_quoted(value)}"
    for word, text in ("USER", config.User), ("WORKDIR", config.WorkingDir):
        yield from [f"{word} {_quoted(text)}"] * bool(text)
    yield from (f"EXPOSE {_quoted(port)}" for port in config.ExposedPorts)
    yield from [f"STOPSIGNAL {config.StopSignal}"] * bool(config.StopSignal)
    yield f"ENTRYPOINT {json.dumps(config.Entrypoint or [])}"
    yield f"CMD {json.dumps(config.Cmd or [])}"


@router.route("POST /commit", Scope.CONFIGURE, Scope.MANAGE)
async def commit(request: Request) -> Reply:
    caller, given = request.caller, await request.body(Config)
    container = await request.records.find(caller, Container, request.text("container"))
    text = images.joined(request.text("repo"), request.text("tag"))
    name, tag = images.name_and_tag(request.control, text)
    own, update = container.config, given.model_dump(exclude_defaults=True)
    update.update(Env=[*own.Env, *given.Env], Labels=own.Labels | given.Labels)
    changes = [
        *_instructions(own.model_copy(update=update)),
        *(line for change in request.query.get("changes", ()) for line in change.splitlines()),
    ]
    if not container.sandbox_id:
        async with request.lifecycle.files_awake(caller, container):
            container = await request.records.reload(caller, container)
    assert container.sandbox_id
    image = await request.control.image_imports.commit(
        caller, container.sandbox_id, name, tag, changes=changes
    )
    await request.records.log(caller, container.event("commit"))
    return json_reply({"Id": images.image_id(image.version)}, 201)
