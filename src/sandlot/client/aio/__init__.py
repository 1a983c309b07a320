"""The SDK in one of its two flavours."""
