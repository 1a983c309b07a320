"""The Model Context Protocol, over stdio and HTTP. It reaches sandboxes through the SDK."""
