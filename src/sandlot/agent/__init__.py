"""A model that works in a sandbox. It reaches sandboxes through the SDK."""
