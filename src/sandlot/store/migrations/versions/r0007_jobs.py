"""Jobs, saved jobs, webhooks and their deliveries."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def _number() -> sa.Column[int]:
    return sa.Column(
        "number", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), primary_key=True
    )


def _resource() -> list[sa.Column[Any]]:
    return [
        _number(),
        sa.Column("id", sa.Text(), nullable=False, unique=True),
        sa.Column("project_id", sa.Text(), sa.ForeignKey("projects.id"), nullable=False),
    ]


def upgrade() -> None:
    op.create_table(
        "jobs",
        *_resource(),
        sa.Column("key_id", sa.Text(), nullable=False),
        sa.Column("key", sa.Text()),
        sa.Column("attempt", sa.Text()),
        sa.Column("fingerprint", sa.Text()),
        sa.Column("batch_id", sa.Text()),
        sa.Column("concurrency", sa.Integer()),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("fault", sa.Text()),
        sa.Column("message", sa.Text()),
        sa.Column("cancelled", sa.Boolean(), nullable=False),
        sa.Column("sandbox_id", sa.Text()),
        sa.Column("command_id", sa.Text()),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("started_at", sa.Double()),
        sa.Column("ended_at", sa.Double()),
        sa.Column("end_number", sa.BigInteger()),
        sa.Column("size", sa.Integer(), nullable=False),
        sa.Column("title", sa.Text(), nullable=False),
        sa.Column("metadata", sa.JSON(), nullable=False),
        sa.Column("sealed", sa.LargeBinary()),
        sa.UniqueConstraint("project_id", "key", name="jobs_by_key"),
        sa.UniqueConstraint("project_id", "attempt", name="jobs_by_attempt"),
    )
    op.create_index("jobs_by_project", "jobs", ["project_id", "number"])
    op.create_index("jobs_by_batch", "jobs", ["batch_id", "number"])
    op.create_index("jobs_by_state", "jobs", ["state", "project_id", "batch_id", "number", "size"])
    op.create_index("jobs_by_end", "jobs", ["project_id", "ended_at"])
    op.create_index("jobs_by_outcome", "jobs", ["project_id", "end_number"])
    op.create_table(
        "saved_jobs",
        *_resource(),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("key_id", sa.Text(), nullable=False),
        sa.Column("title", sa.Text(), nullable=False),
        sa.Column("body_file", sa.Text()),
        sa.Column("concurrency", sa.Integer(), nullable=False),
        sa.Column("saved_at", sa.Double(), nullable=False),
        sa.Column("sealed", sa.LargeBinary(), nullable=False),
        sa.UniqueConstraint("project_id", "name", name="saved_jobs_by_name"),
    )
    upload = sa.ForeignKey("uploads.id", ondelete="CASCADE")
    op.create_table(
        "job_archives",
        sa.Column("holder_id", sa.Text(), primary_key=True),
        sa.Column("upload_id", sa.Text(), upload, primary_key=True),
    )
    op.create_index("job_archives_by_upload", "job_archives", ["upload_id"])
    op.create_table(
        "webhooks",
        *_resource(),
        sa.Column("url", sa.Text(), nullable=False),
        sa.Column("types", sa.JSON(), nullable=False),
        sa.Column("attempt", sa.Text()),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("seen_number", sa.BigInteger(), nullable=False),
        sa.Column("delivered_at", sa.Double()),
        sa.Column("disabled", sa.Text()),
        sa.UniqueConstraint("project_id", "attempt", name="webhooks_by_attempt"),
    )
    webhook = sa.ForeignKey("webhooks.id", ondelete="CASCADE")
    event = sa.ForeignKey("events.number", ondelete="CASCADE")
    op.create_table(
        "deliveries",
        _number(),
        sa.Column("webhook_id", sa.Text(), webhook, nullable=False),
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("event_number", sa.BigInteger(), event, nullable=False),
        sa.Column("type", sa.Text(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("attempts", sa.Integer(), nullable=False),
        sa.Column("status", sa.Integer()),
        sa.Column("error", sa.Text()),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("attempted_at", sa.Double()),
        sa.Column("next_attempt_at", sa.Double()),
        sa.UniqueConstraint("webhook_id", "id", name="deliveries_by_id"),
    )
    op.create_index("deliveries_by_event", "deliveries", ["event_number"])
    op.create_index("deliveries_by_state", "deliveries", ["webhook_id", "state", "number"])
    op.create_index("deliveries_by_time", "deliveries", ["webhook_id", "next_attempt_at"])
