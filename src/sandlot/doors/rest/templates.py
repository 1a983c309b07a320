"""Routes that list, tag and delete templates, and size their pools."""

from dataclasses import dataclass, field

from sandlot.doors.http import routing
from sandlot.doors.http.dependencies import Caller, Control
from sandlot.model.access.team import Scope
from sandlot.model.checks import Strict
from sandlot.model.paging import Page
from sandlot.model.templates.template import LATEST, PublicTemplate, TemplateInfo

router = routing.router("/v1", "templates", changes=Scope.CONFIGURE)


@dataclass(frozen=True)
class TagRequest(Strict):
    tag: str


@dataclass(frozen=True)
class PoolRequest(Strict):
    size: int


@dataclass(frozen=True)
class CommitRequest(Strict):
    """`changes` are lines of a Dockerfile that change no file, such as `CMD` and `ENV`."""

    name: str
    tag: str = LATEST
    changes: list[str] = field(default_factory=list)


@router.get("/public-templates", openapi_extra=routing.OPEN)
async def list_public_templates(control: Control) -> Page[PublicTemplate]:
    """List the built-in templates."""
    return Page(control.public_templates, None)


@router.get("/templates")
async def list_templates(caller: Caller, control: Control) -> Page[TemplateInfo]:
    """List templates, on one page."""
    return Page(await control.templates.describe(caller), None)


@router.get("/templates/{name:path}")
async def get_template(name: str, caller: Caller, control: Control) -> TemplateInfo:
    """Get a template and its versions."""
    return (await control.templates.describe(caller, name))[0]


@router.delete("/templates/{reference:path}", status_code=204)
async def delete_template(reference: str, caller: Caller, control: Control) -> None:
    """Delete a template, a version or a tag.

    `NAME` deletes all versions, `NAME@VERSION` one version, and `NAME:TAG` only the tag. Existing
    sandboxes are not affected.
    """
    await control.templates.delete(caller, reference)


@router.post("/templates/{reference:path}/tags")
async def tag_template(
    reference: str, body: TagRequest, caller: Caller, control: Control
) -> TemplateInfo:
    """Tag a version of a template."""
    return await control.templates.tag(caller, reference, body.tag)


@router.post("/sandboxes/{sandbox_id}/commit")
async def commit_sandbox(
    sandbox_id: str, body: CommitRequest, caller: Caller, control: Control
) -> TemplateInfo:
    """Make a template of a sandbox's files."""
    await control.image_imports.commit(
        caller, sandbox_id, body.name, body.tag, changes=body.changes
    )
    return (await control.templates.describe(caller, body.name))[0]


@router.put("/templates/{name:path}/pool")
async def set_pool(name: str, body: PoolRequest, caller: Caller, control: Control) -> TemplateInfo:
    """Set the size of a template's pool of ready sandboxes."""
    return await control.templates.set_pool(caller, name, body.size)
