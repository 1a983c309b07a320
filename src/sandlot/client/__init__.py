"""The SDK. It speaks HTTP only. `aio` is the source, from which `sync` is generated."""
