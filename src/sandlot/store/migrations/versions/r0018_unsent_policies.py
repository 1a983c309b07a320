"""The sandboxes whose node may not have their current network policy."""

import sqlalchemy as sa
from alembic import op

revision = "0018"
down_revision = "0017"


def upgrade() -> None:
    sandbox = sa.ForeignKey("sandboxes.id", ondelete="CASCADE")
    op.create_table(
        "unsent_policies",
        sa.Column("sandbox_id", sa.Text(), sandbox, nullable=False, primary_key=True),
    )
