"""Templates, pulled images, builds and volumes."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def _of_a_project(name: str, *parts: Any) -> None:
    op.create_table(
        name,
        sa.Column("number", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), primary_key=True),
        sa.Column("project_id", sa.Text(), sa.ForeignKey("projects.id"), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        *parts,
    )


def upgrade() -> None:
    _of_a_project(
        "template_versions",
        sa.Column("version", sa.Text(), nullable=False),
        sa.Column("details", sa.JSON(), nullable=False),
        sa.UniqueConstraint("project_id", "name", "version", name="template_versions_by_name"),
    )
    _of_a_project(
        "template_pools",
        sa.Column("size", sa.Integer(), nullable=False),
        sa.UniqueConstraint("project_id", "name", name="template_pools_by_name"),
    )
    _of_a_project(
        "images",
        sa.Column("version", sa.Text(), nullable=False),
        sa.Column("layers", sa.JSON(), nullable=False),
        sa.Column("used_at", sa.Double(), nullable=False),
        sa.UniqueConstraint("project_id", "name", name="images_by_name"),
    )
    _of_a_project(
        "builds",
        sa.Column("id", sa.Text(), nullable=False, unique=True),
        sa.Column("details", sa.JSON(), nullable=False),
        sa.Column("log", sa.LargeBinary(), nullable=False),
        sa.Column("attempt", sa.Text()),
        sa.Column("fingerprint", sa.Text()),
        sa.Column("ended_at", sa.Double()),
        sa.UniqueConstraint("project_id", "attempt", name="builds_by_attempt"),
    )
    _of_a_project(
        "volumes",
        sa.Column("size_mib", sa.Integer(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("attempt", sa.Text()),
        sa.UniqueConstraint("project_id", "name", name="volumes_by_name"),
    )
