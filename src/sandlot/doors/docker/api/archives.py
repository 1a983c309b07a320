"""The routes behind `docker cp`."""

from __future__ import annotations

import base64
import contextlib
import dataclasses
import json
import posixpath
import zlib
from collections.abc import AsyncGenerator, AsyncIterator, Iterator

from sandlot.archive import gunzip, sparse, tar
from sandlot.archive.tar import Member
from sandlot.control.files.files import AuditedSandboxFiles
from sandlot.doors.docker import views
from sandlot.doors.docker.records import Container
from sandlot.doors.docker.routing import Request, Router
from sandlot.doors.docker.wire import TAR, Reply, Streamed
from sandlot.model.access.team import Scope
from sandlot.model.errors import FileNotFound, InvalidRequest, NotADirectory, NotFound
from sandlot.model.sandboxes.files import FileInfo, FileType

router = Router()

_GO_TYPES = {FileType.DIRECTORY: 1 << 31, FileType.SYMLINK: 1 << 27, FileType.OTHER: 1 << 19}
_ZEROS = bytes(256 * 1024)
_GZIP = b"\x1f\x8b"


async def _files(request: Request, container: Container, user: str = "root") -> AuditedSandboxFiles:
    if not request.text("path"):
        raise InvalidRequest("the parameter path must not be empty")
    if not container.is_active:
        request.caller.require(Scope.MANAGE)  # since its sandbox has to run meanwhile
    awake = request.lifecycle.files_awake(request.caller, container)
    sandbox_id = await request.held.enter_async_context(awake)
    return await request.control.files(request.caller, sandbox_id, user, override_modes=True)


async def _stat(request: Request, files: AuditedSandboxFiles, *, follow: bool = False) -> FileInfo:
    """A final `/` or `/.` asks for a folder, and so follows a link."""
    as_folder = (given := request.text("path")).endswith(("/", "/."))
    try:
        info = await files.stat(posixpath.join("/", given), follow=follow or as_folder)
    except (FileNotFound, NotADirectory):
        raise NotFound(f"Could not find the file {given} in container {request.name}") from None
    if as_folder and info.type != FileType.DIRECTORY:
        raise InvalidRequest(f"{given}: not a directory")
    return info


def _name(request: Request) -> str:
    path = request.text("path")
    return "." if path.endswith("/.") else posixpath.basename(posixpath.normpath(f"/{path}")) or "."


async def _header(request: Request, files: AuditedSandboxFiles, info: FileInfo) -> dict[str, str]:
    target = ""
    if info.target:
        (found,) = await files.inspect([info.path], "user.none.")
        relative = posixpath.join(posixpath.dirname(info.path), info.target)
        target = found.real_path if found else posixpath.normpath(relative)
    facts = {
        "name": _name(request),
        "size": info.size,
        "mode": info.mode & 0o777 | _GO_TYPES.get(info.type, 0),
        "mtime": views.moment(info.modified_at.timestamp()),
        "linkTarget": target,
    }
    return {"X-Docker-Container-Path-Stat": base64.b64encode(json.dumps(facts).encode()).decode()}


@router.route("HEAD /containers/{}/archive", Scope.RUN)
async def stat(request: Request) -> Reply:
    files = await _files(request, await request.container())
    return Reply(200, headers=await _header(request, files, await _stat(request, files)))


class _Rewriter:
    """Writes parsed members as a tar again, with holes as zeros, since not every client reads them."""

    def __init__(self) -> None:
        self._size = 0

    def add(self, item: Member | bytes | sparse.Hole) -> Iterator[bytes]:
        if isinstance(item, Member):
            yield tar.padding(self._size) + tar.header(item)
            self._size = item.size
        elif isinstance(item, bytes):
            yield item
        else:
            yield from (_ZEROS[: item.size - at] for at in range(0, item.size, len(_ZEROS)))

    def end(self) -> bytes:
        return tar.padding(self._size) + tar.END


async def _packed(files: AuditedSandboxFiles, top: FileInfo, name: str) -> AsyncGenerator[bytes]:
    """Docker's archive has the file or folder itself, and Sandlot's has a folder's contents."""
    parser, out = sparse.Parser(), _Rewriter()
    if top.type != FileType.FILE:
        mtime = top.modified_at.timestamp()
        yield b"".join(out.add(Member(name, top.type, top.mode, mtime, target=top.target)))
    if top.type != FileType.SYMLINK:
        async with contextlib.aclosing(files.pack(top.path)) as pieces:
            async for data in pieces:
                for item in parser.feed(data):
                    if isinstance(item, Member):
                        path = name if top.type == FileType.FILE else f"{name}/{item.name}"
                        item = dataclasses.replace(item, name=path)
                    for piece in out.add(item):
                        yield piece
    yield out.end()


@router.route("GET /containers/{}/archive", Scope.RUN)
async def download(request: Request) -> Streamed:
    files = await _files(request, await request.container())
    if (info := await _stat(request, files)).type == FileType.OTHER:
        raise InvalidRequest(f"{info.path} is not a file, folder or link")
    return Streamed(_packed(files, info, _name(request)), TAR, await _header(request, files, info))


async def _uncompressed(content: AsyncIterator[bytes]) -> AsyncGenerator[bytes]:
    first = b""
    while len(first) < len(_GZIP) and (data := await anext(content, b"")):
        first += data

    async def whole() -> AsyncGenerator[bytes]:
        yield first
        async for data in content:
            yield data

    try:
        async for data in gunzip.pieces(whole(), whole=True) if first[:2] == _GZIP else whole():
            yield data
    except zlib.error as error:
        raise InvalidRequest(f"the archive is not valid gzip: {error}") from None


async def _relative(content: AsyncIterator[bytes]) -> AsyncGenerator[bytes]:
    """Clients send names that begin with a slash, and archives without their end."""
    parser, out = tar.Parser(rooted=True), _Rewriter()
    async for data in _uncompressed(content):
        items = list(parser.feed(data))
        for item in items:
            if isinstance(item, Member) and item.type == FileType.OTHER:
                raise InvalidRequest(f"the entry {item.name!r} is not a file, folder or link")
        yield b"".join(piece for item in items for piece in out.add(item))
    if not parser.is_between_members:
        parser.close()
    yield out.end()


@router.route("PUT /containers/{}/archive", Scope.RUN)
async def upload(request: Request) -> Reply:
    """Files keep the archive's owners, unless `copyUIDGID` gives them to the container's user."""
    container = await request.container()
    user = container.config.User if request.flag("copyUIDGID") else ""
    files = await _files(request, container, user or "root")
    if (info := await _stat(request, files, follow=True)).type != FileType.DIRECTORY:
        raise InvalidRequest("extraction point is not a directory")
    await files.unpack(info.path, _relative(request.content), keep_owners=not user)
    return Reply(200)
