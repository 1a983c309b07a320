"""A sandbox's browser."""

from sandlot.api import routing

router = routing.router("/v1/sandboxes/{sandbox_id}", "browser")
