# Generated from ../aio by scripts/generate_sync.py.
"""The SDK in one of its two flavours."""
