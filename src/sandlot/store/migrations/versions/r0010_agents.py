"""Agents and their steps."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    sandbox = sa.ForeignKey("sandboxes.id", ondelete="CASCADE")
    op.create_table(
        "agents",
        sa.Column("number", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), primary_key=True),
        sa.Column("id", sa.Text(), nullable=False, unique=True),
        sa.Column("project_id", sa.Text(), sa.ForeignKey("projects.id"), nullable=False),
        sa.Column("sandbox_id", sa.Text(), sandbox, nullable=False),
        sa.Column("task", sa.Text(), nullable=False),
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("turn_id", sa.Text(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("error", sa.Text()),
        sa.Column("steps", sa.BigInteger(), nullable=False),
        sa.Column("tokens", sa.BigInteger(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("updated_at", sa.Double(), nullable=False),
    )
    op.create_index("agents_by_project", "agents", ["project_id", "number"])
    op.create_index("agents_by_sandbox", "agents", ["sandbox_id"])
    op.create_index("agents_by_state", "agents", ["state"])
    agent = sa.ForeignKey("agents.id", ondelete="CASCADE")
    op.create_table(
        "agent_steps",
        sa.Column("agent_id", sa.Text(), agent, primary_key=True),
        sa.Column("seq", sa.Integer(), primary_key=True, autoincrement=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("step", sa.JSON(), nullable=False),
    )
