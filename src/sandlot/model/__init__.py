"""Specs, states, events, errors and the protocols of the seams. No I/O, no dependencies."""
