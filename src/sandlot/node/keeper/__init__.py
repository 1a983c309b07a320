"""The small process that owns the sandboxes of a machine, so that they outlive the server."""
