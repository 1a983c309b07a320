"""Jobs."""

from sandlot.api import routing

router = routing.router("/v1", "jobs")
