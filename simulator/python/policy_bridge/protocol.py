"""The messages that simulator/src/python/protocol.rs describes."""

from __future__ import annotations

import struct

DESCRIBE, MAKE, RESET, STEP, TRACK, READ, WRITE, RENDER, INFO = range(9)
REQUEST = struct.Struct("=IIIII")
# A row starts with the reward, the two endings, and whether the episode has any info.
OUTCOME = struct.Struct("=d???")
SUCCESS = b"\0"


def with_length(text: str) -> bytes:
    """Two replies: the text's length, and then the text."""
    encoded = text.encode()
    return struct.pack("=I", len(encoded)) + SUCCESS + encoded
