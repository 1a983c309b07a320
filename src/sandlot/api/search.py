"""A sandbox's searches."""

from sandlot.api import routing

router = routing.router("/v1/sandboxes/{sandbox_id}", "search")
