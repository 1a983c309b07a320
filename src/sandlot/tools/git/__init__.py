"""Git in a sandbox, with typed results."""
