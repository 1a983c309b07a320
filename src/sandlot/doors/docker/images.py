"""Presents templates as images."""

from __future__ import annotations

import hashlib
import re
import secrets

from sandlot.control.control import Control
from sandlot.model.access.team import Caller
from sandlot.model.errors import InvalidRequest, NotFound
from sandlot.model.templates.template import LATEST, ImageInfo

_UNTAGGED = "untagged"  # the template of images that were given no name
_DIGEST_TAG = "sha256-"  # an image that was pulled by digest is tagged with it
_ID = re.compile(r"(?:sha256:)?([0-9a-f]{4,64})")


def image_id(version: str) -> str:
    return "sha256:" + hashlib.sha256(version.encode()).hexdigest()


def tags_of(image: ImageInfo) -> list[str]:
    return [n for n in image.names if not n.startswith(f"{_UNTAGGED}:") and not _is_digest(n)]


def digests_of(image: ImageInfo) -> list[str]:
    return [name.replace(f":{_DIGEST_TAG}", "@sha256:") for name in filter(_is_digest, image.names)]


def _is_digest(name: str) -> bool:
    return name.rpartition(":")[2].startswith(_DIGEST_TAG)


def name_and_tag(control: Control, text: str) -> tuple[str, str]:
    """Where an image of that name is stored. Without a name, a new place."""
    if not text:
        return _UNTAGGED, secrets.token_hex(8)
    name, tag, digest = control.templates.normalise(text)
    return name, digest.replace(":", "-") if digest else tag or LATEST


def joined(repository: str, tag: str) -> str:
    """Clients send a digest in the place of a tag too."""
    if not (repository and tag):
        return repository
    if ":" in tag:
        return f"{repository.partition('@')[0]}@{tag}"
    return re.sub(r":[^:/]*\Z", "", repository) + f":{tag}"


async def find(control: Control, caller: Caller, text: str) -> ImageInfo:
    """By name, or by the start of its id."""
    start = _ID.fullmatch(text)
    try:
        if not (start and (len(start[1]) == 64 or ":" in text)):
            return await control.templates.image(caller, text)
    except NotFound:
        pass
    except InvalidRequest as error:
        raise InvalidRequest(f"invalid reference format: {error.message}", error.hint) from None
    images = await control.templates.images(caller) if start else []
    found = [i for i in images if start and image_id(i.version).startswith(f"sha256:{start[1]}")]
    if len(found) != 1:
        raise NotFound(f"No such image: {text}")
    return found[0]


def is_built_in(control: Control, name: str) -> bool:
    return any(each.name == name for each in control.public_templates)
