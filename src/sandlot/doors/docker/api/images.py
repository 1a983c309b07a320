"""The routes that list, describe, tag and remove images."""

from __future__ import annotations

import contextlib
from fnmatch import fnmatchcase

from sandlot.doors.docker import images, views
from sandlot.doors.docker.api.creating import config_of
from sandlot.doors.docker.errors import NotImplementedHere
from sandlot.doors.docker.records import Container, event
from sandlot.doors.docker.routing import Request, Router
from sandlot.doors.docker.wire import Reply, json_reply
from sandlot.model.access.team import Scope
from sandlot.model.errors import Conflict, InvalidRequest, NotFound
from sandlot.model.templates.platforms import ARCHITECTURE
from sandlot.model.templates.template import ImageInfo

router = Router()


async def _image(request: Request) -> ImageInfo:
    return await images.find(request.control, request.caller, request.name)


def _names(image: ImageInfo) -> views.Json:
    return {
        "Id": images.image_id(image.version),
        "RepoTags": images.tags_of(image),
        "RepoDigests": images.digests_of(image),
        "Size": image.size_bytes,
    }


def _is_dangling(image: ImageInfo) -> bool:
    return not (images.tags_of(image) or images.digests_of(image))


@router.route("GET /images/json")
async def listing(request: Request) -> Reply:
    filters = request.filters("reference", "label", "dangling", "until")
    patterns = [*filters.values("reference"), *filter(None, [request.text("filter")])]
    patterns = [p.removeprefix("docker.io/").removeprefix("library/") for p in patterns]

    def matches(tag: str) -> bool:
        forms = tag, tag.rpartition(":")[0]
        return not patterns or any(fnmatchcase(form, p) for p in patterns for form in forms)

    found: list[views.Json] = []
    for image in await request.control.templates.images(request.caller):
        tags, labels = list(filter(matches, images.tags_of(image))), image.template.config.labels
        if (
            (tags or not patterns)
            and filters.labelled(labels)
            and filters.flag("dangling", _is_dangling(image))
            and filters.old_enough(image.created_at.timestamp())
        ):
            facts = {
                "RepoTags": tags,
                "Labels": labels,
                "Created": int(image.created_at.timestamp()),
            }
            found.append(
                {**_names(image), **facts, "ParentId": "", "SharedSize": -1, "Containers": -1}
            )
    return json_reply(sorted(found, key=lambda each: -each["Created"]))


@router.route("GET /images/{}/json")
async def inspect(request: Request) -> Reply:
    image = await _image(request)
    config = config_of(image.template).model_dump()
    return json_reply(
        {
            **_names(image),
            "Created": views.moment(image.created_at.timestamp()),
            "Config": {
                name: value for name, value in config.items() if name != "Healthcheck" or value
            },
            "Architecture": ARCHITECTURE,
            "Os": "linux",
            **dict.fromkeys(("Parent", "Comment", "Author", "DockerVersion"), ""),
            "GraphDriver": {"Name": "sandlot", "Data": {"Version": image.version}},
            "RootFS": {"Type": "layers", "Layers": [images.image_id(image.version)]},
            "Metadata": {"LastTagTime": views.moment(None)},
        }
    )


@router.route("GET /images/{}/history")
async def history(request: Request) -> Reply:
    """A template is one layer, however it was made."""
    image = await _image(request)
    layer = {
        "Id": images.image_id(image.version),
        "Created": int(image.created_at.timestamp()),
        "CreatedBy": "",
        "Tags": images.tags_of(image),
        "Size": image.size_bytes,
        "Comment": "",
    }
    return json_reply([layer])


@router.route("POST /images/{}/tag", Scope.CONFIGURE)
async def tag(request: Request) -> Reply:
    image, text = await _image(request), images.joined(request.text("repo"), request.text("tag"))
    if not text or "@" in text:
        raise InvalidRequest("the parameters repo and tag must give a name without a digest")
    place = images.name_and_tag(request.control, text)
    await request.control.templates.copy(request.caller, f"@{image.version}", *place)
    entry = event("image", "tag", images.image_id(image.version), {"name": ":".join(place)})
    await request.records.log(request.caller, entry)
    return Reply(201)


async def _delete(request: Request, image: ImageInfo) -> list[views.Json]:
    await request.control.templates.delete(request.caller, f"@{image.version}")
    id = images.image_id(image.version)
    await request.records.log(request.caller, event("image", "delete", id, {"name": id}))
    return [*({"Untagged": tag} for tag in images.tags_of(image)), {"Deleted": id}]


def _is_built_in(request: Request, image: ImageInfo) -> bool:
    return any(images.is_built_in(request.control, n.rpartition(":")[0]) for n in image.names)


@router.route("DELETE /images/{}", Scope.CONFIGURE)
async def remove(request: Request) -> Reply:
    """An image that a container uses can only lose its names."""
    image, force, names = await _image(request), request.flag("force"), []
    own = [*images.tags_of(image), *(n for n in image.names if ":sha256-" in n)]
    with contextlib.suppress(InvalidRequest):
        name = ":".join(images.name_and_tag(request.control, request.name))
        names = [name] if name in own else []
    containers = await request.records.all(request.caller, Container)
    user = next((each for each in containers if each.version == image.version), None)
    if not names and len(own) > 1 and not force:
        raise Conflict(
            f"conflict: unable to delete {request.name} (must be forced) -"
            " image is referenced in multiple repositories"
        )
    is_last = not names or len(own) == 1
    if is_last and not user and not _is_built_in(request, image):
        return json_reply(await _delete(request, image))
    if is_last and user and not (force and own):
        raise Conflict(
            f"conflict: unable to remove {request.name} - container {user.id[:12]} is using it"
        )
    for name in names or own:
        await request.control.templates.delete(request.caller, name)
    return json_reply([{"Untagged": name} for name in names or own])


@router.route("POST /images/prune", Scope.CONFIGURE)
async def prune(request: Request) -> Reply:
    filters = request.filters("dangling", "label", "label!", "until")
    takes_all = not filters.flag("dangling", True)
    used = {each.version for each in await request.records.all(request.caller, Container)}
    removed, freed = [], 0
    for image in await request.control.templates.images(request.caller):
        if (
            (takes_all or _is_dangling(image))
            and image.version not in used
            and not _is_built_in(request, image)
            and filters.labelled(image.template.config.labels)
            and filters.old_enough(image.created_at.timestamp())
        ):
            with contextlib.suppress(NotFound):
                removed += await _delete(request, image)
                freed += image.size_bytes
    return json_reply({"ImagesDeleted": removed or None, "SpaceReclaimed": freed})


@router.route("GET /images/get")
@router.route("GET /images/{}/get")
@router.route("POST /images/{}/push")
async def export(request: Request) -> Reply:
    raise NotImplementedHere("Sandlot cannot save or push an image, since it keeps no layers")
