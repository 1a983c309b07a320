"""Git in a sandbox, with typed results."""

from sandlot.tools.git.verbs import Git

__all__ = ["Git"]
