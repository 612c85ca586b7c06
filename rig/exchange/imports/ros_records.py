"""Reads MCAP files and ROS 1 bags from the start, record by record.

Their libraries go by the index at the end, which a recorder that was cut off never wrote.
"""

import bz2
import os
import struct
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from compression import zstd
from functools import partial
from typing import BinaryIO, NamedTuple

import lz4.frame  # type: ignore[import-untyped]

from rig.exchange.source_errors import UnsupportedError
from rig.ros.messages import MessageType
from rig.ros.topics import absolute

MAX_CHUNK_BYTES = 1 << 30
_DECOMPRESSORS = {
    "zstd": zstd.ZstdDecompressor,
    "bz2": bz2.BZ2Decompressor,
    "lz4": lz4.frame.LZ4FrameDecompressor,
}
_MALFORMED = struct.error, LookupError, ValueError, OSError, RuntimeError, zstd.ZstdError


class Channel(NamedTuple):
    topic: str
    type: MessageType
    metadata: Mapping[str, str] = {}


class Record(NamedTuple):
    """One message of a bag."""

    channel: Channel
    received_ns: int
    read: Callable[[], bytes | memoryview]


class BagFile(ABC):
    def __init__(self) -> None:
        self.is_cut_off = False
        self.damaged_chunks = 0
        self.metadata: dict[str, dict[str, str]] = {}

    @abstractmethod
    def records(self) -> Iterator[Record]:
        """Every whole message, in the order of the file. The attributes are set once it ends."""

    @abstractmethod
    def span_ns(self) -> tuple[int, int] | None:
        """When its first and last messages were received, found without reading the rest."""


def decompressed(content: bytes, compression: str, size: int = MAX_CHUNK_BYTES) -> bytes:
    """As much as the content gives, even if it is cut off, up to `size`."""
    parts, left = [], min(size, MAX_CHUNK_BYTES)
    while content and left:  # there may be several frames
        decompressor = _DECOMPRESSORS[compression]()
        parts.append(decompressor.decompress(content, max_length=left))
        content, left = decompressor.unused_data, left - len(parts[-1])
    return b"".join(parts)


class _Chunk(NamedTuple):
    """A run of records in a file. A record outside any chunk counts as one."""

    start: int
    length: int
    compression: str = ""
    size: int = 0
    crc: int = 0


class _Place(NamedTuple):
    """Where a message lies in its chunk."""

    channel: int
    received_ns: int
    start: int
    end: int


class _ChunkedFile(BagFile):
    def __init__(self, file: BinaryIO) -> None:
        super().__init__()
        self._file, self._size = file, os.fstat(file.fileno()).st_size
        self._channels: dict[int, Channel] = {}
        self._open: tuple[_Chunk, memoryview] | None = None

    @abstractmethod
    def _chunks(self) -> Iterator[_Chunk]:
        """Sets `is_cut_off` unless it comes to the file's proper end."""

    @abstractmethod
    def _places(self, content: memoryview) -> Iterator[_Place]:
        """The whole messages of a chunk. Notes the channels that it declares."""

    def _read(self, start: int, length: int) -> bytes:
        return os.pread(self._file.fileno(), max(0, min(length, self._size - start)), start)

    def _content(self, chunk: _Chunk) -> memoryview:
        if not self._open or self._open[0] != chunk:
            is_whole = chunk.start + chunk.length <= self._size
            if min(chunk.length, self._size - chunk.start) > MAX_CHUNK_BYTES:
                raise UnsupportedError(f"it has a chunk of over {MAX_CHUNK_BYTES >> 20} MiB")
            content = self._read(chunk.start, chunk.length)
            if chunk.compression:
                content = decompressed(content, chunk.compression, chunk.size or MAX_CHUNK_BYTES)
            if is_whole and chunk.crc and zlib.crc32(content) != chunk.crc:
                raise ValueError("wrong checksum")
            if is_whole and chunk.size and len(content) != chunk.size:
                raise ValueError("wrong size")
            self._open = chunk, memoryview(content)
        return self._open[1]

    def _message(self, chunk: _Chunk, place: _Place) -> memoryview:
        return self._content(chunk)[place.start : place.end]

    def _whole_places(self, chunk: _Chunk) -> list[_Place]:
        if chunk.compression not in ("", *_DECOMPRESSORS):
            raise UnsupportedError(
                f"it is compressed with {chunk.compression!r:.20}, which rig cannot read"
            )
        places: list[_Place] = []
        try:
            places.extend(self._places(self._content(chunk)))
        except _MALFORMED:
            self.damaged_chunks += chunk.start + chunk.length <= self._size
        return places

    def _all_chunks(self) -> list[_Chunk]:
        chunks: list[_Chunk] = []
        self.is_cut_off = True
        try:
            chunks.extend(self._chunks())
        except (*_MALFORMED, OverflowError):
            self.is_cut_off = True
        return chunks

    def records(self) -> Iterator[Record]:
        orphans = []  # their channel was declared in a damaged chunk, and may be again in the index
        for chunk in self._all_chunks():
            for place in self._whole_places(chunk):
                read = partial(self._message, chunk, place)
                if channel := self._channels.get(place.channel):
                    yield Record(channel, place.received_ns, read)
                else:
                    orphans.append((place, read))
        for place, read in orphans:
            if channel := self._channels.get(place.channel):
                yield Record(channel, place.received_ns, read)
            else:
                self.damaged_chunks = self.damaged_chunks or 1

    def span_ns(self) -> tuple[int, int] | None:
        chunks = self._all_chunks()
        first, last = (
            [place.received_ns for place in next(filter(None, map(self._whole_places, order)), [])]
            for order in (chunks, chunks[::-1])
        )
        return (min(first), max(last)) if first else None


class _Fields:
    """Reads the fields of a record in turn."""

    def __init__(self, content: bytes | memoryview) -> None:
        self._content, self.at = content, 0

    def numbers(self, layout: str) -> tuple[int, ...]:
        numbers = struct.unpack_from(layout, self._content, self.at)
        self.at += struct.calcsize(layout)
        return numbers

    def blob(self) -> bytes:
        (length,) = self.numbers("<I")
        self.at += length
        if self.at > len(self._content):
            raise ValueError("a field is cut off")
        return bytes(self._content[self.at - length : self.at])

    def text(self) -> str:
        return self.blob().decode(errors="replace")

    def blobs(self) -> Iterator[bytes]:
        while self.at < len(self._content):
            yield self.blob()


class McapFile(_ChunkedFile):
    MAGIC = b"\x89MCAP0\r\n"
    _FOOTER, _SCHEMA, _CHANNEL, _MESSAGE, _CHUNK, _METADATA = 2, 3, 4, 5, 6, 12
    _HEAD = struct.Struct("<BQ")  # the opcode and the length
    _MESSAGE_HEAD = struct.Struct("<H4xQ8x")  # the channel and the time of receipt

    def __init__(self, file: BinaryIO) -> None:
        super().__init__(file)
        self._schemas: dict[int, tuple[str, str, str]] = {}

    def _chunks(self) -> Iterator[_Chunk]:
        at = len(self.MAGIC)
        while True:
            opcode, length = self._HEAD.unpack(self._read(at, self._HEAD.size))
            body = at + self._HEAD.size
            if opcode in (0, self._FOOTER):  # after a power cut, a file may end in zeros
                self.is_cut_off = not opcode
                return
            if opcode == self._CHUNK:
                fields = _Fields(self._read(body, 256))
                (size, crc), compression = fields.numbers("<16xQI"), fields.text()
                (stored,) = fields.numbers("<Q")
                yield _Chunk(body + fields.at, stored, compression, size, crc)
            elif opcode in (self._SCHEMA, self._CHANNEL, self._MESSAGE, self._METADATA):
                yield _Chunk(at, self._HEAD.size + length)
            at = body + length

    def _places(self, content: memoryview) -> Iterator[_Place]:
        end = 0
        while end < len(content):
            opcode, length = self._HEAD.unpack_from(content, end)
            start, end = end + self._HEAD.size, end + self._HEAD.size + length
            if end > len(content) or not opcode:
                raise ValueError("a record is cut off")
            if opcode == self._MESSAGE:
                channel, received_ns = self._MESSAGE_HEAD.unpack_from(content[:end], start)
                yield _Place(channel, received_ns, start + self._MESSAGE_HEAD.size, end)
            else:
                self._note(opcode, _Fields(content[start:end]))

    def _note(self, opcode: int, fields: _Fields) -> None:
        if opcode == self._SCHEMA:
            (number,) = fields.numbers("<H")
            self._schemas[number] = fields.text(), fields.text(), fields.text()
        elif opcode == self._CHANNEL:
            number, schema = fields.numbers("<HH")
            topic, encoding, metadata = fields.text(), fields.text(), self._map(fields)
            if schema in self._schemas or not schema:
                name, definition_encoding, definition = self._schemas.get(schema, ("", "", ""))
                message_type = MessageType(name, encoding, definition, definition_encoding)
                self._channels[number] = Channel(absolute(topic), message_type, metadata)
        elif opcode == self._METADATA:
            name = fields.text()
            self.metadata[name] = self._map(fields)

    @staticmethod
    def _map(fields: _Fields) -> dict[str, str]:
        texts = [blob.decode(errors="replace") for blob in _Fields(fields.blob()).blobs()]
        return dict(zip(texts[::2], texts[1::2], strict=True))


class Ros1Bag(_ChunkedFile):
    MAGIC = b"#ROSBAG V2.0\n"
    _MESSAGE, _CHUNK, _CHUNK_INFO, _CONNECTION = 2, 5, 6, 7
    _INDEX = b"index_pos", b"chunk_count"

    @staticmethod
    def _header(content: bytes) -> dict[bytes, bytes]:
        return dict(field.partition(b"=")[::2] for field in _Fields(content).blobs())

    def _record(self, at: int) -> tuple[dict[bytes, bytes], int, int]:
        """The header of the record, and the start and length of its data."""
        (header_length,) = struct.unpack("<I", self._read(at, 4))
        fields = _Fields(self._read(at, min(header_length, 1 << 20) + 8))
        header, (length,) = self._header(fields.blob()), fields.numbers("<I")
        return header, at + fields.at, length

    def _chunks(self) -> Iterator[_Chunk]:
        bag, body, length = self._record(len(self.MAGIC))
        if bag.get(b"encryptor"):
            raise UnsupportedError("it is encrypted; decrypt it with `rosbag decrypt`")
        # Both are 0 until the recorder closes the bag.
        index_at, unindexed = (int.from_bytes(bag[key], "little") for key in self._INDEX)
        while (at := body + length) < self._size:
            header, body, length = self._record(at)
            opcode = header.get(b"op", b"\0")[0]
            if opcode == self._CHUNK:
                compression = header[b"compression"].decode().replace("none", "")
                if not length and not index_at:  # filled in only when the chunk is closed
                    length = self._size - body + 1
                yield _Chunk(body, length, compression, int.from_bytes(header[b"size"], "little"))
            elif opcode == self._CONNECTION:
                yield _Chunk(at, body + length - at)
            elif opcode == self._CHUNK_INFO:
                unindexed -= 1
            elif not opcode:  # zeros, which some writers leave for a chunk that never came
                if at >= index_at:
                    break
                self.damaged_chunks += index_at - at > 256
                body, length = index_at, 0
        self.is_cut_off = not index_at or unindexed > 0

    def _places(self, content: memoryview) -> Iterator[_Place]:
        fields = _Fields(content)
        while fields.at < len(content):
            header = self._header(fields.blob())
            opcode, (number,) = header[b"op"][0], struct.unpack("<I", header[b"conn"])
            if opcode == self._CONNECTION:
                about = self._header(fields.blob())
                name, definition = (
                    about[key].decode(errors="replace") for key in (b"type", b"message_definition")
                )
                topic = absolute(header[b"topic"].decode(errors="replace"))
                self._channels[number] = Channel(topic, MessageType(name, "ros1", definition))
                continue
            (length,) = fields.numbers("<I")
            fields.at += length
            if opcode != self._MESSAGE or fields.at > len(content):
                raise ValueError("a record is cut off")
            seconds, nanoseconds = struct.unpack("<II", header[b"time"])
            yield _Place(number, seconds * 10**9 + nanoseconds, fields.at - length, fields.at)
