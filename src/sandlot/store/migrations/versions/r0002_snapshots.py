"""Paused sandboxes, snapshots and forks."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("sandboxes", sa.Column("pause", sa.JSON()))
    op.add_column("sandboxes", sa.Column("kept_until", sa.Double()))
    op.add_column("sandboxes", sa.Column("parent_id", sa.Text()))
    op.create_index("sandboxes_by_keeping", "sandboxes", ["kept_until"])
    op.add_column(
        "commands", sa.Column("paused_seconds", sa.Double(), nullable=False, server_default="0")
    )
    op.add_column(
        "artifacts", sa.Column("generation", sa.Integer(), nullable=False, server_default="1")
    )
    op.create_table(
        "snapshots",
        sa.Column("number", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), primary_key=True),
        sa.Column("id", sa.Text(), nullable=False, unique=True),
        sa.Column("project_id", sa.Text(), sa.ForeignKey("projects.id"), nullable=False),
        sa.Column("name", sa.Text()),
        sa.Column("sandbox_id", sa.Text(), nullable=False),
        sa.Column("spec", sa.JSON(), nullable=False),
        sa.Column("template", sa.JSON(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("checkpoint", sa.JSON()),
        sa.Column("commands", sa.JSON(), nullable=False),
        sa.Column("ready", sa.Boolean(), nullable=False),
    )
    op.create_index("snapshots_by_name", "snapshots", ["project_id", "name"])
    op.create_index("snapshots_by_sandbox", "snapshots", ["sandbox_id"])
    op.create_index("snapshots_by_readiness", "snapshots", ["ready"])
