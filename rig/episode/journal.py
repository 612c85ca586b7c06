"""The log of an open take: everything but the samples' values, in records with a CRC.

A record is written only after the values that it describes are synced, so whatever the journal
holds can be sealed.
"""

import struct
import zlib
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import msgpack

_FRAME = struct.Struct("<II")  # length and CRC-32 of the body


@dataclass
class Changes:
    """One record, or the sum of many: later attributes replace earlier ones."""

    attrs: dict[str, Any] = field(default_factory=dict)
    stream_attrs: dict[str, dict[str, Any]] = field(default_factory=lambda: defaultdict(dict))
    rows: dict[str, bytearray] = field(default_factory=lambda: defaultdict(bytearray))
    labels: list[dict[str, Any]] = field(default_factory=list)

    def to_record(self) -> bytes:
        body: bytes = msgpack.packb((self.attrs, self.stream_attrs, self.rows, self.labels))
        return _FRAME.pack(len(body), zlib.crc32(body)) + body


def replay(journal: bytes) -> tuple[Changes, bytes]:
    """The sum of the whole records at the start, and the bytes that follow them."""
    total, offset = Changes(), 0
    while offset + _FRAME.size < len(journal):
        length, crc = _FRAME.unpack_from(journal, offset)
        body = journal[offset + _FRAME.size : offset + _FRAME.size + length]
        if not body or zlib.crc32(body) != crc:
            break
        attrs, stream_attrs, rows, labels = msgpack.unpackb(body)
        total.attrs |= attrs
        total.labels += labels
        for stream, changed in stream_attrs.items():
            total.stream_attrs[stream] |= changed
        for stream, packed in rows.items():
            total.rows[stream] += packed
        offset += _FRAME.size + length
    return total, journal[offset:]
