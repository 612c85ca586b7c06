"""Remembers what was read of a folder's episodes. Any part of it may be lost at any time.

It lies in the user's own cache, not beside the episodes: those may be read-only, shared with
others, or on a network file system, where SQLite's locks are not to be trusted.
"""

import hashlib
import os
import sqlite3
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

_FORGET_AFTER_S = 30 * 86400
_WAIT_FOR_WRITER_S = 2

Row = tuple[bytes, int, bytes]
"""An episode's path, the stamp of its files, and its entry."""


class Cache:
    """Never raises: without a cache, episodes are only slower to list."""

    def __init__(self, folder: str, reader: bytes) -> None:
        """`reader` stands for the code that makes entries. Other code has another cache."""
        home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
        name = hashlib.sha256(os.fsencode(folder) + b"\0" + reader).hexdigest()[:32]
        self._path = Path(home, "rig", f"catalogue-{name}.sqlite")

    @contextmanager
    def _opened(self) -> Iterator[sqlite3.Connection]:
        with closing(sqlite3.connect(self._path, _WAIT_FOR_WRITER_S)) as database, database:
            yield database

    def load(self) -> list[Row]:
        with suppress(OSError):
            os.utime(self._path)  # in use, so not to be forgotten
        try:
            with self._opened() as database:
                return database.execute(
                    "SELECT CAST(path AS BLOB), stamp, entry FROM episodes WHERE path NOT NULL"
                ).fetchall()
        except sqlite3.OperationalError:  # absent, or locked
            pass
        except sqlite3.DatabaseError:
            with suppress(OSError):
                self._path.unlink()
        return []

    def update(self, rows: list[Row], gone: Iterable[bytes] = ()) -> None:
        with suppress(OSError, sqlite3.Error):
            self._path.parent.mkdir(0o700, parents=True, exist_ok=True)  # it holds people's names
            with self._opened() as database:
                database.execute(
                    "CREATE TABLE IF NOT EXISTS episodes (path PRIMARY KEY, stamp, entry)"
                )
                database.executemany("REPLACE INTO episodes VALUES (?, ?, ?)", rows)
                database.executemany("DELETE FROM episodes WHERE path = ?", zip(gone))

    def forget_unused(self) -> None:
        """Removes the caches of folders that nobody has listed for a month."""
        for path in self._path.parent.glob("catalogue-*.sqlite"):
            with suppress(OSError):
                if time.time() - path.stat().st_mtime > _FORGET_AFTER_S:
                    path.unlink()
