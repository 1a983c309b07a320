"""The routes of E2B's code interpreter."""

from sandlot.api import routing

router = routing.router("", "e2b")
