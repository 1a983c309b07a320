"""What a door keeps for its clients, such as Docker's containers, and when output was stored."""

import sqlalchemy as sa
from alembic import op

revision = "0016"
down_revision = "0015"


def upgrade() -> None:
    op.create_table(
        "door_records",
        sa.Column("number", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), primary_key=True),
        sa.Column("id", sa.Text(), nullable=False, unique=True),
        sa.Column("project_id", sa.Text(), sa.ForeignKey("projects.id"), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("parent_id", sa.Text()),
        sa.Column("content", sa.Text(), nullable=False),
        sa.UniqueConstraint("project_id", "kind", "name", name="door_records_by_name"),
    )
    op.create_index("door_records_by_parent", "door_records", ["parent_id"])
    op.add_column("output", sa.Column("at", sa.Double()))
