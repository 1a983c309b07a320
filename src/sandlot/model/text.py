"""Text files as editors save them."""

import codecs


def encoding_of(raw: bytes) -> str:
    """Windows saves UTF-16, or UTF-8 with a mark. Decoding with the result drops either mark."""
    return "utf-16" if raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"
