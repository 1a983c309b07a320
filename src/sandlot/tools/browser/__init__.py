"""Chromium inside a sandbox."""
