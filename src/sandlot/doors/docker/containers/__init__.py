"""A container: a record, a sandbox for its files, and a command for each time that it runs."""
