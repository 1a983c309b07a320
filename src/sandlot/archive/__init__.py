"""Tar archives as streams, for the SDK, the node and templates alike."""
