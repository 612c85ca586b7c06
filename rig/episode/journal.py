"""The log of an open take: everything but the samples' values, in records with a CRC.

A record is written only after the values that it describes are synced, so whatever the journal
holds can be sealed.
"""

import struct
import zlib
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import msgspec

from rig.episode.labels import Label

_FRAME = struct.Struct("<II")  # length and CRC-32 of the body
_Attrs = dict[str, Any]
"""Some fields of `EpisodeMetadata` or `StreamMetadata`."""
_Record = tuple[_Attrs, dict[str, _Attrs], dict[str, bytes], list[Label]]


@dataclass
class Changes:
    """One record, or the sum of many: later attributes replace earlier ones."""

    attrs: _Attrs = field(default_factory=dict)
    stream_attrs: dict[str, _Attrs] = field(default_factory=lambda: defaultdict(dict))
    rows: dict[str, bytearray] = field(default_factory=lambda: defaultdict(bytearray))
    labels: list[Label] = field(default_factory=list)

    def to_record(self) -> bytes:
        body = msgspec.msgpack.encode((self.attrs, self.stream_attrs, self.rows, self.labels))
        return _FRAME.pack(len(body), zlib.crc32(body)) + body


def replay(journal: bytes) -> tuple[Changes, bytes]:
    """The sum of the whole records at the start, and the bytes that follow them."""
    total, offset = Changes(), 0
    while offset + _FRAME.size < len(journal):
        length, crc = _FRAME.unpack_from(journal, offset)
        body = journal[offset + _FRAME.size : offset + _FRAME.size + length]
        if not body or zlib.crc32(body) != crc:
            break
        attrs, stream_attrs, rows, labels = msgspec.msgpack.decode(body, type=_Record)
        total.attrs |= attrs
        total.labels += labels
        for stream, changed in stream_attrs.items():
            total.stream_attrs[stream] |= changed
        for stream, packed in rows.items():
            total.rows[stream] += packed
        offset += _FRAME.size + length
    return total, journal[offset:]
