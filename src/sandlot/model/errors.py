"""Defines Sandlot's errors. An error's `code` selects the same class on both sides of the API."""

from __future__ import annotations

import errno
import math
import os
from collections.abc import Mapping
from typing import Any, ClassVar

_BY_CODE: dict[str, type[SandlotError]] = {}


class SandlotError(Exception):
    """`message` says what happened, and `hint`, where there is one, what to do."""

    code: ClassVar[str] = "internal"
    http_status: ClassVar[int] = 500
    retryable: ClassVar[bool] = False
    os_error: ClassVar[int | None] = None

    def __init__(self, message: str, hint: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint
        if self.os_error is not None:
            self.errno: int | None = self.os_error

    def __init_subclass__(cls) -> None:
        _BY_CODE.setdefault(cls.code, cls)

    def __str__(self) -> str:
        return f"{self.message} (hint: {self.hint})" if self.hint else self.message

    def to_json(self) -> dict[str, Any]:
        return {"code": self.code, "message": self.message, "hint": self.hint}

    def headers(self) -> dict[str, str]:
        """The headers of the HTTP reply that carries this error."""
        return {}

    @staticmethod
    def from_json(body: Mapping[str, Any]) -> SandlotError:
        kind = _BY_CODE.get(body["code"], SandlotError)
        error = kind(body["message"], body.get("hint"))
        vars(error)["code"] = body["code"]  # a newer server may know more codes
        return error


class InvalidRequest(SandlotError):
    code, http_status = "invalid_request", 400


class InvalidSetting(InvalidRequest):
    code = "invalid_setting"


class Unsupported(InvalidRequest):
    """The sandbox's runtime cannot do that."""

    code = "unsupported"


class TooLarge(InvalidRequest):
    code, http_status = "too_large", 413


class Unauthorized(SandlotError):
    code, http_status = "unauthorized", 401

    def headers(self) -> dict[str, str]:
        return {"WWW-Authenticate": "Bearer"}


class Forbidden(SandlotError):
    code, http_status = "forbidden", 403


class NotFound(SandlotError):
    code, http_status = "not_found", 404


class Conflict(SandlotError):
    code, http_status = "conflict", 409


class SandboxEnded(Conflict):
    code = "sandbox_ended"


class SandboxPaused(Conflict):
    code = "sandbox_paused"


class SaveFailed(Conflict):
    """A pause or a snapshot failed, and the sandbox is as it was before."""

    code = "save_failed"


class SnapshotDamaged(Conflict):
    """A snapshot, or the stored state of a paused sandbox, cannot be restored."""

    code = "snapshot_damaged"


class BuildFailed(InvalidRequest):
    code = "build_failed"


class PullFailed(InvalidRequest):
    """A registry could not be reached, refused, or sent something other than it promised."""

    code = "pull_failed"


class ServiceFailed(Conflict):
    """A template's start command failed."""

    code = "service_failed"


class TimedOut(SandlotError, TimeoutError):
    code, http_status, retryable = "timed_out", 408, True


class NoCapacity(SandlotError):
    code, http_status, retryable = "no_capacity", 503, True


class TooManySandboxes(NoCapacity):
    """The project already runs as many sandboxes as its limits allow."""

    code, http_status = "too_many_sandboxes", 429


class QuotaExceeded(SandlotError):
    code, http_status = "quota_exceeded", 403


class OutOfCredit(QuotaExceeded):
    code, http_status = "out_of_credit", 402


class RateLimited(SandlotError):
    code, http_status, retryable = "rate_limited", 429, True
    retry_after = 1

    @staticmethod
    def for_seconds(message: str, seconds: float) -> RateLimited:
        error = RateLimited(message, f"try again in {math.ceil(seconds)} s")
        error.retry_after = math.ceil(seconds)
        return error

    def headers(self) -> dict[str, str]:
        return {"Retry-After": str(self.retry_after)}


class Unavailable(SandlotError):
    """The server, or the sandbox, cannot be reached just now."""

    code, http_status, retryable = "unavailable", 503, True


class PortClosed(SandlotError):
    code, http_status, retryable = "port_closed", 502, True


class HostNotReady(SandlotError):
    """This machine cannot run sandboxes as it is set up."""

    code, http_status = "host_not_ready", 503


class CommandFailed(SandlotError):
    """Raised by `check=True`. `result` is the command's `Result`."""

    code = "command_failed"
    result: Any


class FileError(SandlotError, OSError):
    code, http_status = "file_error", 400


class FileNotFound(NotFound, FileError, FileNotFoundError):
    code, os_error = "file_not_found", errno.ENOENT


class ProgramNotFound(FileNotFound):
    code = "program_not_found"


class FileExists(Conflict, FileError, FileExistsError):
    code, os_error = "file_exists", errno.EEXIST


class IsADirectory(FileError, IsADirectoryError):
    code, os_error = "is_a_directory", errno.EISDIR


class NotADirectory(FileError, NotADirectoryError):
    code, os_error = "not_a_directory", errno.ENOTDIR


class PermissionDenied(FileError, PermissionError):
    code, http_status, os_error = "permission_denied", 403, errno.EACCES


class NotExecutable(PermissionDenied):
    code = "not_executable"


class DiskFull(FileError):
    code, http_status, os_error = "disk_full", 409, errno.ENOSPC


_FILE_ERRORS: Mapping[int, type[FileError]] = {
    errno.ENOENT: FileNotFound,
    errno.EEXIST: FileExists,
    errno.EISDIR: IsADirectory,
    errno.ENOTDIR: NotADirectory,
    errno.EACCES: PermissionDenied,
    errno.EPERM: PermissionDenied,
    errno.ENOSPC: DiskFull,
}


def no_user(user: str | None) -> InvalidRequest:
    return InvalidRequest(f"the sandbox has no user {user!r}")


def file_error(number: int, path: str) -> FileError:
    cause = "Not a regular file" if number == errno.ENXIO else os.strerror(number)
    return _FILE_ERRORS.get(number, FileError)(f"{cause}: {path!r}")
