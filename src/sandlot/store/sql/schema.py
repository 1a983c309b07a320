"""Defines the current tables. Each change to them needs a migration."""

from __future__ import annotations

from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    UniqueConstraint,
    text,
)

from sandlot.store.sql.sealed import (
    AGENT_STEP,
    COMMAND_SPEC,
    SANDBOX_SPEC,
    SealedCommands,
    SealedText,
)

REVISION = "0018"

metadata = MetaData()

_WIDE = BigInteger().with_variant(Integer, "sqlite")  # which is as wide


def _number() -> Column[int]:
    """The order of creation, and the cursor of listings."""
    return Column("number", _WIDE, primary_key=True)


def _project() -> Column[str]:
    return Column("project_id", Text, ForeignKey("projects.id"), nullable=False)


def _name() -> Column[str]:
    return Column("name", Text, nullable=False)


def _maker() -> Column[str]:
    """The key that made the row. The row is revoked with that key."""
    return Column("made_by", Text)


def _sandbox(**options: Any) -> Column[str]:
    parent = ForeignKey("sandboxes.id", ondelete="CASCADE")
    return Column("sandbox_id", Text, parent, nullable=False, **options)


projects = Table(
    "projects",
    metadata,
    Column("id", Text, primary_key=True),
    Column("created_at", Double, nullable=False),
    Column("limits", JSON, nullable=False, server_default="{}"),
    Column("deleted_by", Text),  # the key that asked for a deletion that is in progress
)

api_keys = Table(
    "api_keys",
    metadata,
    Column("id", Text, primary_key=True),
    _project(),
    Column("name", Text, nullable=False),
    Column("digest", Text, nullable=False, unique=True),
    Column("created_at", Double, nullable=False),
    Column("scopes", JSON, nullable=False, server_default="[]"),
    Column("sandbox_id", Text),
    Column("spending_cap", Double),
    Column("expires_at", Double),
    Column("revoked_at", Double),
    _maker(),
)

sessions = Table(
    "sessions",
    metadata,
    Column("digest", Text, primary_key=True),
    Column("key_id", Text, nullable=False),
    Column("origin", Text, nullable=False),
    Column("expires_at", Double, nullable=False),
)

_NAMED = text("name IS NOT NULL AND ended_at IS NULL")
sandboxes = Table(
    "sandboxes",
    metadata,
    _number(),
    Column("id", Text, nullable=False, unique=True),
    _project(),
    Column("state", Text, nullable=False),
    Column("generation", Integer, nullable=False),
    Column("spec", SANDBOX_SPEC, nullable=False),
    Column("template", JSON, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("expires_at", Double),
    Column("ended_at", Double),
    Column("end_reason", Text),
    Column("pause", JSON),
    Column("kept_until", Double),
    Column("parent_id", Text),
    Column("name", Text),
    Column("saved_at", Double),
    Column("options", JSON, nullable=False, server_default="{}"),
    Index(
        "sandboxes_by_name",
        "project_id",
        "name",
        unique=True,
        sqlite_where=_NAMED,
        postgresql_where=_NAMED,
    ),
    Index("sandboxes_by_keeping", "kept_until"),
    Index("sandboxes_by_project", "project_id", "number"),
    Index("sandboxes_by_state", "state", "number"),
    Index("sandboxes_by_end", "ended_at"),
)

sandbox_metadata = Table(
    "sandbox_metadata",
    metadata,
    _sandbox(primary_key=True),
    Column("key", Text, primary_key=True),
    Column("value", Text, nullable=False),
    Index("sandbox_metadata_by_pair", "key", "value"),
)

peer_names = Table(
    "peer_names",
    metadata,
    _sandbox(primary_key=True),
    Column("name", Text, primary_key=True),
    Column("group_name", Text, primary_key=True),
    _project(),
    Column("address", Text, nullable=False),
    Index("peer_names_by_name", "project_id", "group_name", "name"),
)

unsent_policies = Table("unsent_policies", metadata, _sandbox(primary_key=True))

# A rollback gives each command that it restores a second row, with the new generation.
commands = Table(
    "commands",
    metadata,
    _number(),
    _sandbox(),
    Column("generation", Integer, nullable=False),
    Column("id", Text, nullable=False),
    Column("spec", COMMAND_SPEC, nullable=False),
    Column("status", Text, nullable=False),
    Column("exit_code", _WIDE),
    Column("signal", _WIDE),
    Column("message", Text),
    Column("truncated", Boolean, nullable=False),
    Column("output_bytes", BigInteger, nullable=False),
    Column("output_limit", BigInteger, nullable=False),
    Column("collect_errors", JSON, nullable=False),
    Column("started_at", Double, nullable=False),
    Column("ended_at", Double),
    Column("paused_seconds", Double, nullable=False, server_default="0"),
    Column("pid", _WIDE),
    Column("output_open", Boolean, nullable=False, server_default="0"),
    UniqueConstraint("sandbox_id", "id", "generation", name="commands_by_id"),
    Index("commands_by_sandbox", "sandbox_id", "number"),
    Index("commands_by_status", "status", "sandbox_id"),
    Index("commands_with_open_output", "output_open", "sandbox_id"),
)

# A segment of a command's output. Without `records`, they are in a blob.
output = Table(
    "output",
    metadata,
    _sandbox(primary_key=True),
    Column("generation", Integer, primary_key=True),
    Column("command_id", Text, primary_key=True),
    Column("end_offset", BigInteger, primary_key=True),
    Column("start_offset", BigInteger, nullable=False),
    Column("records", LargeBinary),
    Column("blob_key", Text),
    Column("at", Double),
)

artifacts = Table(
    "artifacts",
    metadata,
    _number(),
    Column("id", Text, nullable=False, unique=True),
    _sandbox(),
    Column("command_id", Text, nullable=False),
    Column("name", Text, nullable=False),
    Column("size", BigInteger, nullable=False),
    Column("sha256", Text, nullable=False),
    Column("blob_key", Text, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("generation", Integer, nullable=False, server_default="1"),
    Index("artifacts_by_sandbox", "sandbox_id", "number"),
    Index("artifacts_by_command", "sandbox_id", "command_id"),
)

# `sandbox_id` is no foreign key, since a snapshot outlives its source.
snapshots = Table(
    "snapshots",
    metadata,
    _number(),
    Column("id", Text, nullable=False, unique=True),
    _project(),
    Column("name", Text),
    Column("sandbox_id", Text, nullable=False),
    Column("spec", SANDBOX_SPEC, nullable=False),
    Column("template", JSON, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("checkpoint", JSON),
    Column("commands", SealedCommands, nullable=False),
    Column("ready", Boolean, nullable=False),
    Index("snapshots_by_name", "project_id", "name"),
    Index("snapshots_by_sandbox", "sandbox_id"),
    Index("snapshots_by_readiness", "ready"),
)

connections = Table(
    "connections",
    metadata,
    _number(),
    Column("id", Text, nullable=False, unique=True),
    _sandbox(),
    Column("allowed", Boolean, nullable=False),
    Column("open", Boolean, nullable=False),
    Column("details", JSON, nullable=False),
    Index("connections_by_sandbox", "sandbox_id", "number"),
    Index("connections_by_verdict", "sandbox_id", "allowed"),
    Index("connections_by_openness", "open"),
)

previews = Table(
    "previews",
    metadata,
    _number(),
    Column("id", Text, nullable=False, unique=True),
    _sandbox(),
    _project(),
    Column("port", Integer, nullable=False),
    Column("public", Boolean, nullable=False),
    Column("origin", Text, nullable=False),
    Column("own_port", Integer),
    Column("created_at", Double, nullable=False),
    Column("expires_at", Double),
    _maker(),
    Index("previews_by_sandbox", "sandbox_id", "number"),
)

secrets = Table(
    "secrets",
    metadata,
    _number(),
    _project(),
    Column("name", Text, nullable=False),
    Column("hosts", JSON, nullable=False),
    Column("header", Text),
    Column("query", Text),
    Column("sealed", LargeBinary, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("updated_at", Double, nullable=False),
    Column("version", Integer, nullable=False, server_default="1"),
    Column("metadata", JSON, nullable=False, server_default="{}"),
    UniqueConstraint("project_id", "name", name="secrets_by_name"),
)

template_versions = Table(
    "template_versions",
    metadata,
    _number(),
    _project(),
    _name(),
    Column("version", Text, nullable=False),
    Column("details", JSON, nullable=False),
    UniqueConstraint("project_id", "name", "version", name="template_versions_by_name"),
)

template_pools = Table(
    "template_pools",
    metadata,
    _number(),
    _project(),
    _name(),
    Column("size", Integer, nullable=False),
    UniqueConstraint("project_id", "name", name="template_pools_by_name"),
)

images = Table(
    "images",
    metadata,
    _number(),
    _project(),
    _name(),
    Column("version", Text, nullable=False),
    Column("layers", JSON, nullable=False),
    Column("used_at", Double, nullable=False),
    UniqueConstraint("project_id", "name", name="images_by_name"),
)

# `attempt`, here and in volumes, is the idempotency key.
builds = Table(
    "builds",
    metadata,
    _number(),
    _project(),
    _name(),
    Column("id", Text, nullable=False, unique=True),
    Column("details", JSON, nullable=False),
    Column("log", LargeBinary, nullable=False),
    Column("attempt", Text),
    Column("fingerprint", Text),
    Column("ended_at", Double),
    UniqueConstraint("project_id", "attempt", name="builds_by_attempt"),
)

uploads = Table(
    "uploads",
    metadata,
    _number(),
    _project(),
    _name(),
    Column("id", Text, nullable=False, unique=True),
    Column("size", BigInteger),
    Column("used_at", Double, nullable=False),
    Index("uploads_by_name", "project_id", "name"),
)

volumes = Table(
    "volumes",
    metadata,
    _number(),
    _project(),
    _name(),
    Column("size_mib", Integer, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("attempt", Text),
    UniqueConstraint("project_id", "name", name="volumes_by_name"),
)

# An event about a project as a whole has no sandbox.
events = Table(
    "events",
    metadata,
    _number(),
    _project(),
    Column("sandbox_id", Text, ForeignKey("sandboxes.id", ondelete="CASCADE")),
    Column("seq", Integer, nullable=False),
    Column("at", Double, nullable=False),
    Column("type", Text, nullable=False),
    Column("actor", Text, nullable=False),
    Column("data", JSON, nullable=False),
    Column("hash", Text, nullable=False),
    UniqueConstraint("sandbox_id", "seq", name="events_by_sandbox"),
    Index("events_by_project", "project_id", "number"),
    Index("events_of_projects", "project_id", "sandbox_id", "seq"),
)

# `seen_at` is when the sandbox was last known to run, for the case that the machine dies.
usage = Table(
    "usage",
    metadata,
    _number(),
    _project(),
    Column("key_id", Text, nullable=False),
    Column("sandbox_id", Text, nullable=False),
    Column("units", Double, nullable=False),
    Column("price", Double, nullable=False),
    Column("started_at", Double, nullable=False),
    Column("seen_at", Double, nullable=False),
    Column("ended_at", Double),
    Column("gpus", BigInteger, nullable=False, server_default="0"),
    Index("usage_by_sandbox", "sandbox_id"),
    Index("usage_by_project", "project_id", "ended_at"),
    Index("usage_by_end", "ended_at"),
)

# One request to the server's model. `cost` is in dollars.
model_usage = Table(
    "model_usage",
    metadata,
    _number(),
    _project(),
    Column("key_id", Text, nullable=False),
    Column("sandbox_id", Text, nullable=False),
    Column("at", Double, nullable=False),
    Column("tokens", BigInteger, nullable=False),
    Column("cached_tokens", BigInteger, nullable=False),
    Column("cost", Double, nullable=False),
    Index("model_usage_by_project", "project_id", "at"),
    Index("model_usage_by_sandbox", "sandbox_id"),
)

last_changes = Table(
    "last_changes",
    metadata,
    _sandbox(primary_key=True),
    Column("packed", LargeBinary, nullable=False),
)

# A fingerprint is sealed, since a request's hash would confirm a guess at a variable in it.
idempotency_keys = Table(
    "idempotency_keys",
    metadata,
    Column("project_id", Text, ForeignKey("projects.id"), primary_key=True),
    Column("key", Text, primary_key=True),
    Column("fingerprint", SealedText, nullable=False),
    _sandbox(),
    Column("resource_id", Text, nullable=False),
    Index("idempotency_keys_by_sandbox", "sandbox_id", "resource_id"),
)

# `sandbox_id` is no foreign key, since a job must not be forgotten before its own time.
# `sealed` holds its spec until it ends. `end_number` is that of the event which tells of its end.
jobs = Table(
    "jobs",
    metadata,
    _number(),
    Column("id", Text, nullable=False, unique=True),
    _project(),
    Column("key_id", Text, nullable=False),
    Column("key", Text),
    Column("attempt", Text),
    Column("fingerprint", SealedText),
    Column("batch_id", Text),
    Column("concurrency", Integer),
    Column("state", Text, nullable=False),
    Column("fault", Text),
    Column("message", Text),
    Column("cancelled", Boolean, nullable=False),
    Column("sandbox_id", Text),
    Column("command_id", Text),
    Column("created_at", Double, nullable=False),
    Column("started_at", Double),
    Column("ended_at", Double),
    Column("end_number", BigInteger),
    Column("size", Integer, nullable=False),
    Column("title", SealedText, nullable=False),
    Column("metadata", JSON, nullable=False),
    Column("sealed", LargeBinary),
    UniqueConstraint("project_id", "key", name="jobs_by_key"),
    UniqueConstraint("project_id", "attempt", name="jobs_by_attempt"),
    Index("jobs_by_project", "project_id", "number"),
    Index("jobs_by_batch", "batch_id", "number"),
    Index("jobs_by_state", "state", "project_id", "batch_id", "number", "size"),
    Index("jobs_by_end", "project_id", "ended_at"),
    Index("jobs_by_outcome", "project_id", "end_number"),
)

saved_jobs = Table(
    "saved_jobs",
    metadata,
    _number(),
    Column("id", Text, nullable=False, unique=True),
    _project(),
    _name(),
    Column("key_id", Text, nullable=False),
    Column("title", SealedText, nullable=False),
    Column("body_file", Text),
    Column("concurrency", Integer, nullable=False),
    Column("saved_at", Double, nullable=False),
    Column("sealed", LargeBinary, nullable=False),
    UniqueConstraint("project_id", "name", name="saved_jobs_by_name"),
)

door_records = Table(
    "door_records",
    metadata,
    _number(),
    Column("id", Text, nullable=False, unique=True),
    _project(),
    Column("kind", Text, nullable=False),
    _name(),
    Column("parent_id", Text),
    Column("content", SealedText, nullable=False),
    UniqueConstraint("project_id", "kind", "name", name="door_records_by_name"),
    Index("door_records_by_parent", "parent_id"),
)

# The holder is a job that has not ended, or a saved job.
job_archives = Table(
    "job_archives",
    metadata,
    Column("holder_id", Text, primary_key=True),
    Column("upload_id", Text, ForeignKey("uploads.id", ondelete="CASCADE"), primary_key=True),
    Index("job_archives_by_upload", "upload_id"),
)

# Deliveries have been queued for all matching events up to `seen_number`.
webhooks = Table(
    "webhooks",
    metadata,
    _number(),
    Column("id", Text, nullable=False, unique=True),
    _project(),
    Column("url", Text, nullable=False),
    Column("types", JSON, nullable=False),
    Column("attempt", Text),
    Column("created_at", Double, nullable=False),
    Column("seen_number", BigInteger, nullable=False),
    Column("delivered_at", Double),
    Column("disabled", Text),
    _maker(),
    UniqueConstraint("project_id", "attempt", name="webhooks_by_attempt"),
)

# A delivery has no copy of its event, so that what retention deletes is gone.
deliveries = Table(
    "deliveries",
    metadata,
    _number(),
    Column("webhook_id", Text, ForeignKey("webhooks.id", ondelete="CASCADE"), nullable=False),
    Column("id", Text, nullable=False),
    Column(
        "event_number", BigInteger, ForeignKey("events.number", ondelete="CASCADE"), nullable=False
    ),
    Column("type", Text, nullable=False),
    Column("state", Text, nullable=False),
    Column("attempts", Integer, nullable=False),
    Column("status", Integer),
    Column("error", Text),
    Column("created_at", Double, nullable=False),
    Column("attempted_at", Double),
    Column("next_attempt_at", Double),
    UniqueConstraint("webhook_id", "id", name="deliveries_by_id"),
    Index("deliveries_by_event", "event_number"),
    Index("deliveries_by_state", "webhook_id", "state", "number"),
    Index("deliveries_by_time", "webhook_id", "next_attempt_at"),
)

agents = Table(
    "agents",
    metadata,
    _number(),
    Column("id", Text, nullable=False, unique=True),
    _project(),
    _sandbox(),
    Column("task", SealedText, nullable=False),
    Column("model", Text, nullable=False),
    Column("turn_id", Text, nullable=False),
    Column("state", Text, nullable=False),
    Column("error", Text),
    Column("steps", BigInteger, nullable=False),
    Column("tokens", BigInteger, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("updated_at", Double, nullable=False),
    Index("agents_by_project", "project_id", "number"),
    Index("agents_by_sandbox", "sandbox_id"),
    Index("agents_by_state", "state"),
)

agent_steps = Table(
    "agent_steps",
    metadata,
    Column("agent_id", Text, ForeignKey("agents.id", ondelete="CASCADE"), primary_key=True),
    Column("seq", Integer, primary_key=True, autoincrement=False),
    Column("at", Double, nullable=False),
    Column("step", AGENT_STEP, nullable=False),
)

# The agents' ids are no foreign keys, since a task outlives its runs.
saved_tasks = Table(
    "saved_tasks",
    metadata,
    _number(),
    Column("id", Text, nullable=False, unique=True),
    _project(),
    _name(),
    Column("key_id", Text, nullable=False),
    Column("host", Text, nullable=False),
    Column("task", SealedText, nullable=False),
    Column("files", JSON, nullable=False),
    Column("sandbox", SANDBOX_SPEC, nullable=False),
    Column("owns_snapshot", Boolean, nullable=False),
    Column("max_steps", BigInteger),
    Column("max_tokens", BigInteger),
    Column("saved_at", Double, nullable=False),
    Column("schedule", JSON),
    Column("next_run_at", Double),
    Column("last_agent_id", Text),
    Column("scheduled_agent_id", Text),
    Column("error", Text),
    UniqueConstraint("project_id", "name", name="saved_tasks_by_name"),
    Index("saved_tasks_by_time", "next_run_at"),
)

# The rest is for PostgreSQL alone. `beats` rises while a server lives, and `writes` with each commit.
servers = Table(
    "servers",
    metadata,
    Column("id", Text, primary_key=True),
    Column("host", Text, nullable=False),
    Column("alone", Boolean, nullable=False),
    Column("beats", BigInteger, nullable=False),
    Column("writes", BigInteger, nullable=False),
)

locks = Table(
    "locks",
    metadata,
    Column("name", Text().with_variant(Text(collation="C"), "postgresql"), primary_key=True),
    Column("server_id", Text, ForeignKey("servers.id", ondelete="CASCADE"), nullable=False),
)

# One row, by which a server tells whether its master key is the right one.
master_key = Table("master_key", metadata, Column("fingerprint", Text, primary_key=True))
