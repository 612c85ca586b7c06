"""What each take counts for. It is remembered when episodes are moved off the rig."""

import contextlib
import json
import time
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from rig.episode.layout import LABELS, QA
from rig.episode.reader import Episode
from rig.errors import RigError


class Entry(NamedTuple):
    id: str
    start_ns: int
    usable: bool
    task: str | None
    """None for a policy's take, which is no demonstration of it."""
    cell: dict[str, str]
    recovery: bool
    changed_ns: int


def _changed_ns(episode: Path) -> int:
    paths = (episode / LABELS, episode / QA)
    return max((path.stat().st_mtime_ns for path in paths if path.exists()), default=0)


def entry_of(episode: Episode) -> Entry:
    attrs, prompt = episode.attrs, episode.attrs.get("prompt") or {}
    changed_ns = _changed_ns(episode.path)
    return Entry(
        episode.id,
        attrs["start_ns"],
        episode.usable,
        None if attrs.get("source") == "policy" else attrs["task"],
        prompt.get("cell", {}),
        prompt.get("recovery", False),
        changed_ns,
    )


def midnight_ns() -> int:
    """The start of the local day."""
    return int(time.mktime((*time.localtime()[:3], 0, 0, 0, 0, 0, -1))) * 10**9


class Tally:
    """A file of one line per change; an episode's last line counts."""

    def __init__(self, data: Path) -> None:
        self._episodes, self._path = data / "episodes", data / "tally.jsonl"
        self.entries: dict[str, Entry] = {}
        with contextlib.suppress(FileNotFoundError), self._path.open("rb") as lines:
            for line in lines:
                with contextlib.suppress(ValueError, TypeError):  # torn by a power cut
                    entry = Entry(*json.loads(line))
                    self.entries[entry.id] = entry

    def unseen(self, since_ns: int) -> list[Entry]:
        """Episodes that are new or relabelled, from the day of `since_ns` on. Reads the disk."""
        first_day, found = time.strftime("%Y-%m-%d", time.gmtime(since_ns // 10**9)), []
        for day in self._episodes.glob("*/"):
            for path in day.glob("*/") if day.name >= first_day else ():
                known = self.entries.get(path.name)
                with contextlib.suppress(RigError, OSError):  # damaged, or just moved away
                    if not known or known.changed_ns != _changed_ns(path):
                        found.append(entry_of(Episode(path)))
        return found

    def append(self, entries: Iterable[Entry]) -> None:
        """Needs no sync: a lost line is found again by `unseen`."""
        with self._path.open("a") as file:
            file.writelines("\n" + json.dumps(entry) for entry in entries)
