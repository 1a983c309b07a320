"""Processes without rights, which parse what comes from sandboxes."""
