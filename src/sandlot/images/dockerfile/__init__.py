"""Reads Dockerfiles, and builds them."""
