"""A small file in which a component keeps its state from one run of the daemon to the next."""

import asyncio
import logging
from pathlib import Path

from rig.storage import checksummed, durable

log = logging.getLogger(__name__)
_TRY_AGAIN_S = 1


class StateFile[State]:
    def __init__(self, path: Path, kind: type[State]) -> None:
        self._path = path
        self.state = checksummed.remembered(path, kind)
        self._changed, self._writing = asyncio.Event(), asyncio.Lock()
        self._failing = False

    def changed(self) -> None:
        self._changed.set()

    async def keep_saved(self) -> None:
        while await self._changed.wait():
            await self.save()
            if self._failing:
                await asyncio.sleep(_TRY_AGAIN_S)

    async def save(self) -> None:
        """Writes any change. A failure is only logged, since the disk has an alert of its own."""
        async with self._writing:
            if not self._changed.is_set():
                return
            self._changed.clear()
            content = checksummed.dumps(self.state)
            try:
                await asyncio.to_thread(durable.replace_file, self._path, content)
                self._failing = False
            except OSError as error:
                if not self._failing:
                    log.warning("%s cannot be saved: %s", self._path, error.strerror)
                self._failing = True
                self.changed()
