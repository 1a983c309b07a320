"""Keys' rights, projects' limits, usage, and what changed in sandboxes that have ended."""

import json

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"

_ALL = json.dumps(["read", "run", "manage", "configure", "keys", "operator"])


def upgrade() -> None:
    op.add_column("projects", sa.Column("limits", sa.JSON(), nullable=False, server_default="{}"))
    op.add_column("api_keys", sa.Column("scopes", sa.JSON(), nullable=False, server_default="[]"))
    op.execute(f"UPDATE api_keys SET scopes = '{_ALL}'")  # there was only the owner's
    op.add_column("api_keys", sa.Column("sandbox_id", sa.Text()))
    for name in "spending_cap", "expires_at", "revoked_at":
        op.add_column("api_keys", sa.Column(name, sa.Double()))
    op.create_index("events_by_project", "events", ["project_id", "number"])
    op.create_index("events_of_projects", "events", ["project_id", "sandbox_id", "seq"])
    op.create_table(
        "usage",
        sa.Column("number", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), primary_key=True),
        sa.Column("project_id", sa.Text(), sa.ForeignKey("projects.id"), nullable=False),
        sa.Column("key_id", sa.Text(), nullable=False),
        sa.Column("sandbox_id", sa.Text(), nullable=False),
        sa.Column("units", sa.Double(), nullable=False),
        sa.Column("price", sa.Double(), nullable=False),
        sa.Column("started_at", sa.Double(), nullable=False),
        sa.Column("seen_at", sa.Double(), nullable=False),
        sa.Column("ended_at", sa.Double()),
    )
    op.create_index("usage_by_sandbox", "usage", ["sandbox_id"])
    op.create_index("usage_by_project", "usage", ["project_id", "ended_at"])
    op.create_index("usage_by_end", "usage", ["ended_at"])
    op.create_table(
        "last_changes",
        sa.Column(
            "sandbox_id",
            sa.Text(),
            sa.ForeignKey("sandboxes.id", ondelete="CASCADE"),
            primary_key=True,
        ),
        sa.Column("packed", sa.LargeBinary(), nullable=False),
    )
