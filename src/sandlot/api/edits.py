"""A sandbox's edits and batches."""

from sandlot.api import routing

router = routing.router("/v1/sandboxes/{sandbox_id}", "edits")
