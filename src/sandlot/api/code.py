"""A sandbox's cells and contexts."""

from sandlot.api import routing

router = routing.router("/v1/sandboxes/{sandbox_id}", "code")
