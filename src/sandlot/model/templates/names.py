"""Parses the names of templates, which may be any that Docker takes for an image."""

from __future__ import annotations

import re

from sandlot.model.checks import check_text
from sandlot.model.errors import InvalidRequest
from sandlot.model.templates.template import check_tag

_MAX_NAME = 255
_PART = r"[a-z0-9][a-z0-9_.-]*+"
_NAME = re.compile(rf"(?:{_PART}:[0-9]{{1,5}}/)?{_PART}(?:/{_PART})*+")
_DOCKER_HUB = re.compile(r"(?:(?:index\.)?docker\.io/)?(?:library/(?=[^/]+\Z))?")


def short(name: str) -> str:
    """Leaves out what Docker does, so that `docker.io/library/redis` is `redis`."""
    return _DOCKER_HUB.sub("", name, count=1)


def checked(name: object) -> str:
    """Returns the short form."""
    if not isinstance(name, str) or len(name) > _MAX_NAME or not _NAME.fullmatch(name):
        raise InvalidRequest(
            f"{name!r} cannot name a template",
            f"use up to {_MAX_NAME} lower-case letters, digits and _ . - /, with a letter or digit first",
        )
    return short(name)


def split(reference: str) -> tuple[str, str | None, str | None]:
    """Splits NAME[:TAG][@VERSION], and checks no part. The version may be an image's digest."""
    check_text("template", reference, 512)
    rest, at, version = reference.partition("@")
    name, colon, tag = rest.rpartition(":")
    if not colon or "/" in tag:  # or it is a registry's port
        return short(rest), None, version if at else None
    return short(name), tag, version if at else None


def parse(reference: str) -> tuple[str, str | None, str | None]:
    """As `split`, but refuses a bad name or tag."""
    name, tag, version = split(reference)
    if tag is not None:
        check_tag(tag)
    return checked(name), tag, version
