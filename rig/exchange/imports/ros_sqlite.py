"""Reads a rosbag2 .db3, also one that was cut off or still has its write-ahead log."""

import os
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from rig.errors import RigError
from rig.exchange.imports.ros_records import BagFile, Channel, Record
from rig.exchange.source_errors import UnsupportedError
from rig.ros.messages import MessageType
from rig.ros.topics import absolute


class SqliteBag(BagFile):
    MAGIC = b"SQLite format 3\0"

    def __init__(self, path: Path, stack: ExitStack) -> None:
        super().__init__()
        with path.open("rb") as file:
            header, size = file.read(100), os.fstat(file.fileno()).st_size
        page_bytes = max(
            512, int.from_bytes(header[16:18]) * (1 if header[17:18] != b"\1" else 1 << 16)
        )
        log = path.with_name(f"{path.name}-wal")
        has_log = log.is_file() and not log.is_symlink() and log.stat().st_size > 0
        self.is_cut_off = has_log or size < page_bytes * int.from_bytes(header[28:32])
        if self.is_cut_off:
            # SQLite would fill a part of a page with zeros, and it writes when it replays a log.
            copy = Path(stack.enter_context(TemporaryDirectory()), "bag.db3")
            os.truncate(shutil.copyfile(path, copy), size - size % page_bytes)
            if has_log:
                shutil.copyfile(log, f"{copy}-wal")
        address = copy.as_uri() if self.is_cut_off else f"{path.absolute().as_uri()}?immutable=1"
        self._db = stack.enter_context(closing(sqlite3.connect(address, uri=True)))
        self._db.text_factory = lambda text: text.decode(errors="replace")
        try:
            self._db.execute("PRAGMA writable_schema = ON")  # accepts a file that is too short
            self._channels = self._read_channels()
        except sqlite3.DatabaseError:
            how = "cut off" if self.is_cut_off else "damaged"
            raise RigError(f"{path.name} is {how} before its list of topics") from None

    def _read_channels(self) -> dict[int, Channel]:
        query = "SELECT name FROM sqlite_master WHERE type = 'table'"
        tables = {name for (name,) in self._db.execute(query)}
        if not {"topics", "messages"} <= tables:
            raise UnsupportedError("it is an SQLite database, but no ROS bag")
        definitions = {}
        if "message_definitions" in tables:  # since ROS 2 Iron
            query = (
                "SELECT topic_type, encoded_message_definition, encoding FROM message_definitions"
            )
            definitions = {name: tuple(map(str, rest)) for name, *rest in self._db.execute(query)}
        query = "SELECT id, name, type, serialization_format FROM topics"
        return {
            number: Channel(
                absolute(str(topic)),
                MessageType(str(name), str(encoding), *definitions.get(name, ())),
            )
            for number, topic, name, encoding in self._db.execute(query)
        }

    def _message(self, row: int) -> bytes:
        try:
            (data,) = self._db.execute("SELECT data FROM messages WHERE id = ?", [row]).fetchone()
        except sqlite3.DatabaseError, TypeError:
            return b""
        return data if isinstance(data, bytes) else b""

    def records(self) -> Iterator[Record]:
        # A row at a time: Python fetches one ahead, and would lose it with an error in the next.
        query = "SELECT id, topic_id, timestamp FROM messages WHERE id > ? ORDER BY id LIMIT 1"
        row = -1
        try:
            while found := self._db.execute(query, [row]).fetchone():
                row, topic, received_ns = found
                read = partial(self._message, row)
                if self.is_cut_off and not read():
                    continue
                if topic in self._channels and isinstance(received_ns, int):
                    yield Record(self._channels[topic], received_ns, read)
                else:
                    self.damaged_chunks = 1
        except sqlite3.DatabaseError:
            self.damaged_chunks += not self.is_cut_off

    def span_ns(self) -> tuple[int, int] | None:
        query = "SELECT min(timestamp) FROM messages UNION ALL SELECT max(timestamp) FROM messages"
        try:
            times_ns = [t_ns for (t_ns,) in self._db.execute(query) if isinstance(t_ns, int)]
        except sqlite3.DatabaseError:  # the index of times is cut off
            times_ns = [record.received_ns for record in self.records()]
        return (min(times_ns), max(times_ns)) if times_ns else None
