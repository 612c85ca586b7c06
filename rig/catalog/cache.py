"""Remembers what was read of a folder's episodes. Any part of it may be lost at any time.

It lies in the user's own cache, not beside the episodes: those may be read-only, shared with
others, or on a network file system, where SQLite's locks are not to be trusted.
"""

import hashlib
import os
import sqlite3
import time
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import msgspec

_FORGET_AFTER_S = 30 * 86400
_WAIT_FOR_WRITER_S = 2
_CREATE = "CREATE TABLE IF NOT EXISTS known (name PRIMARY KEY, version, crc32, content)"
_SELECT = """SELECT name, version, crc32, content FROM known
    WHERE typeof(name) = 'blob' AND typeof(version) = 'integer' AND typeof(content) = 'blob'"""


class Cache[Value]:
    """A cache never raises: without it, episodes are only slower to list."""

    def __init__(self, folder: str, schema: int, kind: type[Value]) -> None:
        """`schema` numbers the values' type and meaning. Each has a cache of its own."""
        home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
        if not os.path.isabs(home):  # noqa: PTH117  (a user without a home, in a container)
            home = os.devnull
        name = hashlib.sha256(os.fsencode(f"{folder}\0{schema}")).hexdigest()[:32]
        self._path = Path(home, "rig", f"catalog-{name}.sqlite")
        self._decode = msgspec.msgpack.Decoder(kind).decode

    @contextmanager
    def _opened(self) -> Iterator[sqlite3.Connection]:
        with closing(sqlite3.connect(self._path, timeout=_WAIT_FOR_WRITER_S)) as database, database:
            yield database

    def current(self, versions: Mapping[str, int | None], of_all: bool = True) -> dict[str, Value]:
        """Returns the values that were added under these very versions, and removes all others.

        Unless the versions are `of_all`, the values of other names stay.
        """
        values, outdated = {}, []
        for key, version, crc32, content in self._rows():
            name = os.fsdecode(key)
            # SQLite does not notice a changed byte within a value.
            if versions.get(name) == version and zlib.crc32(content) == crc32:
                with suppress(msgspec.DecodeError):
                    values[name] = self._decode(content)
            if name not in values and (of_all or name in versions):
                outdated.append((key,))
        self._write("DELETE FROM known WHERE name = ?", outdated)
        return values

    def add(self, values: Sequence[tuple[str, int, Value]]) -> None:
        """Stores values, each under its name and version."""
        rows = []
        for name, version, value in values:
            with suppress(UnicodeError, OverflowError):  # msgpack cannot hold it
                content = msgspec.msgpack.encode(value)
                rows.append((os.fsencode(name), version, zlib.crc32(content), content))
        self._write("REPLACE INTO known VALUES (?, ?, ?, ?)", rows)

    def _rows(self) -> list[tuple[bytes, int, int, bytes]]:
        try:
            os.utime(self._path)  # in use, so not to be forgotten
            with self._opened() as database:
                return database.execute(_SELECT).fetchall()
        except OSError:
            self._forget_unused()
        except (sqlite3.Error, UnicodeError) as error:
            if getattr(error, "sqlite_errorname", None) != "SQLITE_BUSY":
                with suppress(OSError):
                    if self._path.stat().st_size:  # else someone is just making it
                        self._path.unlink()
        return []

    def _write(self, statement: str, rows: Sequence[tuple[object, ...]]) -> None:
        if not rows:
            return
        with suppress(OSError, sqlite3.Error):
            self._path.parent.mkdir(0o700, parents=True, exist_ok=True)  # it holds people's names
            with self._opened() as database:
                database.execute("BEGIN IMMEDIATE")
                database.execute(_CREATE)
                database.executemany(statement, rows)

    def _forget_unused(self) -> None:
        """Removes the caches of folders that nobody has listed for a month."""
        with suppress(OSError):
            for path in self._path.parent.glob("catalog-*.sqlite"):
                if time.time() - path.stat().st_mtime > _FORGET_AFTER_S:
                    path.unlink()
