"""Notes which take was the last. Ids cannot say that once the wall clock has been set back."""

import asyncio
from pathlib import Path

from rig.daemon.component import DaemonComponent, OpenTake
from rig.storage import checksummed, durable

_FILE = "last-take.json"
_TRY_AGAIN_S = 1


def noted_last_take(data: Path) -> str | None:
    return checksummed.remembered(data / _FILE, dict).get("id")


class LastTake(DaemonComponent):
    def __init__(self, data: Path) -> None:
        self._path, self._content = data / _FILE, b""
        self._changed = asyncio.Event()

    def started(self, take: OpenTake) -> None:
        self._content = checksummed.dumps({"id": take.id})
        self._changed.set()

    async def run(self) -> None:
        while await self._changed.wait():
            self._changed.clear()
            try:
                await asyncio.to_thread(durable.replace_file, self._path, self._content)
            except OSError:  # the take itself raises the alert
                self._changed.set()
                await asyncio.sleep(_TRY_AGAIN_S)
