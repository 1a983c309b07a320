"""The servers that share a database, their locks, and the fingerprint of their master key."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    op.create_table(
        "servers",
        sa.Column("id", sa.Text(), primary_key=True),
        sa.Column("host", sa.Text(), nullable=False),
        sa.Column("alone", sa.Boolean(), nullable=False),
        sa.Column("beats", sa.BigInteger(), nullable=False),
        sa.Column("writes", sa.BigInteger(), nullable=False),
    )
    bytewise = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
    server = sa.ForeignKey("servers.id", ondelete="CASCADE")
    op.create_table(
        "locks",
        sa.Column("name", bytewise, primary_key=True),
        sa.Column("server_id", sa.Text(), server, nullable=False),
    )
    op.create_table("master_key", sa.Column("fingerprint", sa.Text(), primary_key=True))
    if op.get_context().dialect.name == "postgresql":
        for name in "exit_code", "signal", "pid":  # a sandbox may report any number
            op.alter_column("commands", name, type_=sa.BigInteger())
