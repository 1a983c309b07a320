"""Docker's Engine API, translated to sandboxes, templates, volumes and private networks."""
