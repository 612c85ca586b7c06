"""Appends an open take to the disk. `rig.episode.seal` makes an episode of what this leaves."""

import threading
import zlib
from collections.abc import Mapping
from pathlib import Path

import msgspec

from rig.episode.journal import Changes
from rig.episode.labels import Label
from rig.episode.layout import data_file, open_folder, pack_place, preview_record, previews_key
from rig.episode.metadata import FORMAT_VERSION, EpisodeMetadata
from rig.episode.pairing import paired
from rig.episode.stream_metadata import Encoding, StoredSpec
from rig.storage import durable
from rig.streams import StreamSpec


def encoding_of(spec: StreamSpec, color: str) -> Encoding:
    if not spec.is_image:
        return "raw"
    return "h264" if spec.kind == "color" and color == "h264" else "zstd"


class _Shard:
    def __init__(self, path: Path) -> None:
        self.path, self.end_byte, self.crc32 = path, 0, 0
        self.unwritten: list[bytes] = []


class EpisodeWriter:
    """Only `commit` touches the disk; the other methods return at once, from any thread."""

    def __init__(
        self, data: Path, metadata: EpisodeMetadata, specs: Mapping[str, StreamSpec], color: str
    ) -> None:
        self._folder = open_folder(data) / metadata.id
        self.journal = self._folder.with_suffix(".journal")
        self.backlog_bytes = 0
        self._lock = threading.Lock()
        self._shards = {
            name: _Shard(self._folder / data_file(name, spec.shape)) for name, spec in specs.items()
        }
        # A take counts as interrupted until its last record says otherwise.
        first = msgspec.structs.replace(
            metadata, format_version=FORMAT_VERSION, interrupted="the recorder was cut off"
        )
        self._changes = Changes(first.to_attrs())
        for name, spec in paired(specs).items():
            self.note_stream(name, spec=StoredSpec.of(spec), encoding=encoding_of(spec, color))
        self._first_record: bytes | None = self._changes.to_record()
        self._changes = Changes()

    def append(self, stream: str, row: bytes, value: bytes, preview: bytes = b"") -> None:
        """One encoded sample with its `ROW`. Each stream has one appending thread."""
        shard = self._shards[stream]
        shard.crc32 = zlib.crc32(value, shard.crc32)
        shard.end_byte += len(value)
        row += pack_place(shard.end_byte, shard.crc32)
        with self._lock:
            shard.unwritten.append(value)
            self._changes.rows[stream] += row
            if preview:
                self._changes.rows[previews_key(stream)] += preview_record(row, preview)
            self.backlog_bytes += len(value) + len(row)

    def note(self, **attrs: object) -> None:
        with self._lock:
            self._changes.attrs |= attrs

    def note_stream(self, stream: str, **attrs: object) -> None:
        with self._lock:
            self._changes.stream_attrs[stream] |= attrs

    def label(self, label: Label) -> None:
        with self._lock:
            self._changes.labels.append(label)

    def commit(self) -> None:
        """Makes all so far durable. After an OSError, seal: the files' ends are unknown."""
        if self._first_record:
            self._create_files(self._first_record)
            self._first_record = None
        with self._lock:
            changes, self._changes = self._changes, Changes()
            committing_bytes = self.backlog_bytes
            values = {}
            for shard in self._shards.values():
                if shard.unwritten:
                    values[shard.path], shard.unwritten = shard.unwritten, []
        for path, samples in values.items():
            _append(path, *samples)
        durable.sync_all(values)
        _append(self.journal, changes.to_record())
        durable.sync(self.journal)
        with self._lock:
            self.backlog_bytes -= committing_bytes

    def _create_files(self, first_record: bytes) -> None:
        durable.make_folder(self._folder.parent)
        _append(self.journal, first_record)
        for shard in self._shards.values():
            shard.path.parent.mkdir(parents=True)
            shard.path.touch()
        durable.sync_all(
            [self.journal, self.journal.parent, self._folder, *self._folder.rglob("*/")]
        )


def _append(path: Path, *pieces: bytes) -> None:
    # Not joined first: after a stall, that would double the backlog's memory.
    with path.open("ab", buffering=1 << 18) as file:
        file.writelines(pieces)
