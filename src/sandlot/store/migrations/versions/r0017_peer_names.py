"""The names that sandboxes have in private networks."""

import sqlalchemy as sa
from alembic import op

revision = "0017"
down_revision = "0016"


def upgrade() -> None:
    sandbox = sa.ForeignKey("sandboxes.id", ondelete="CASCADE")
    op.create_table(
        "peer_names",
        sa.Column("sandbox_id", sa.Text(), sandbox, nullable=False, primary_key=True),
        sa.Column("name", sa.Text(), primary_key=True),
        sa.Column("group_name", sa.Text(), primary_key=True),
        sa.Column("project_id", sa.Text(), sa.ForeignKey("projects.id"), nullable=False),
        sa.Column("address", sa.Text(), nullable=False),
    )
    op.create_index("peer_names_by_name", "peer_names", ["project_id", "group_name", "name"])
