"""The signed record of a sandbox."""
