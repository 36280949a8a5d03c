"""The messages that simulator/src/python/protocol.rs describes."""

from __future__ import annotations

import struct

DESCRIBE, MAKE, RESET, STEP, TRACK, READ, WRITE, RENDER = range(8)
REQUEST = struct.Struct("=IIIII")
SUCCESS = b"\0"


def with_length(text: str) -> bytes:
    """Two replies: the text's length, and then the text."""
    encoded = text.encode()
    return struct.pack("=I", len(encoded)) + SUCCESS + encoded
