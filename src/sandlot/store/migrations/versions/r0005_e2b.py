"""Sandboxes' options, commands' process ids, secrets' versions, and uploads for builds."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("sandboxes", sa.Column("options", sa.JSON(), nullable=False, server_default="{}"))
    op.add_column("commands", sa.Column("pid", sa.Integer()))
    op.add_column("secrets", sa.Column("version", sa.Integer(), nullable=False, server_default="1"))
    op.add_column("secrets", sa.Column("metadata", sa.JSON(), nullable=False, server_default="{}"))
    op.create_table(
        "uploads",
        sa.Column("number", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), primary_key=True),
        sa.Column("project_id", sa.Text(), sa.ForeignKey("projects.id"), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("id", sa.Text(), nullable=False, unique=True),
        sa.Column("size", sa.BigInteger()),
        sa.Column("used_at", sa.Double(), nullable=False),
    )
    op.create_index("uploads_by_name", "uploads", ["project_id", "name"])
