"""Connections, secrets and previews."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def _of_a_sandbox(name: str, *columns: sa.Column) -> None:  # type: ignore[type-arg]
    parent = sa.ForeignKey("sandboxes.id", ondelete="CASCADE")
    op.create_table(
        name,
        sa.Column("number", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), primary_key=True),
        sa.Column("id", sa.Text(), nullable=False, unique=True),
        sa.Column("sandbox_id", sa.Text(), parent, nullable=False),
        *columns,
    )
    op.create_index(f"{name}_by_sandbox", name, ["sandbox_id", "number"])


def upgrade() -> None:
    _of_a_sandbox(
        "connections",
        sa.Column("allowed", sa.Boolean(), nullable=False),
        sa.Column("open", sa.Boolean(), nullable=False),
        sa.Column("details", sa.JSON(), nullable=False),
    )
    op.create_index("connections_by_verdict", "connections", ["sandbox_id", "allowed"])
    op.create_index("connections_by_openness", "connections", ["open"])
    _of_a_sandbox(
        "previews",
        sa.Column("project_id", sa.Text(), sa.ForeignKey("projects.id"), nullable=False),
        sa.Column("port", sa.Integer(), nullable=False),
        sa.Column("public", sa.Boolean(), nullable=False),
        sa.Column("origin", sa.Text(), nullable=False),
        sa.Column("own_port", sa.Integer()),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("expires_at", sa.Double()),
    )
    op.create_table(
        "secrets",
        sa.Column("number", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), primary_key=True),
        sa.Column("project_id", sa.Text(), sa.ForeignKey("projects.id"), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("hosts", sa.JSON(), nullable=False),
        sa.Column("header", sa.Text()),
        sa.Column("query", sa.Text()),
        sa.Column("sealed", sa.LargeBinary(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("updated_at", sa.Double(), nullable=False),
        sa.UniqueConstraint("project_id", "name", name="secrets_by_name"),
    )
