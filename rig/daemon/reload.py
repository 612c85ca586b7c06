"""Takes up a changed config between takes. A broken one is refused, and the old one stays."""

import asyncio
import contextlib
import logging
import time
from collections.abc import AsyncIterator

from rig.config import Config, load_config
from rig.control.requests import Reload
from rig.control.status import Alert
from rig.daemon.component import DaemonComponent, RunningRig, command
from rig.daemon.devices import Devices
from rig.daemon.saving import Saving
from rig.errors import RigError

log = logging.getLogger(__name__)
_WATCH_EVERY_S, _POLL_S = 0.5, 0.02
_READY_PATIENCE_S = 12
_NOTHING = object()
_RELOADING = Alert("starting", "warning", "the config has changed", "wait a moment", blocks=True)


class Reloader(DaemonComponent):
    def __init__(self, rig: RunningRig) -> None:
        super().__init__(rig)
        self._tried: object = self.config.text
        self._refusal: str | None = None
        self._reloading, self._switching = asyncio.Lock(), False
        self._commands = 0

    @staticmethod
    def depends_on(config: Config) -> object:
        return None

    def alerts(self) -> list[Alert]:
        if self._switching:
            return [_RELOADING]
        if not self._refusal:
            return []
        text = f"the changed config is refused, and the old one stays ({self._refusal})"
        return [Alert("config", "warning", text, "correct the file")]

    async def run(self) -> None:
        before = None
        while True:
            await asyncio.sleep(_WATCH_EVERY_S)
            text = await asyncio.to_thread(self._read)
            if text == before:  # or an editor may be half-way through writing it
                await self._reload_if_changed(text)
            before = text

    def _read(self) -> str | None:
        try:
            return self.config.path.read_text(encoding="utf-8-sig", errors="replace")
        except OSError:
            return None

    @contextlib.asynccontextmanager
    async def current_config(self) -> AsyncIterator[None]:
        """Lets a command see the config as it was last saved, and keeps that while it runs."""
        if not self._busy:
            await self._reload_if_changed(self._read())
        self._commands += 1
        try:
            yield
        finally:
            self._commands -= 1

    async def settle(self) -> None:
        """Waits for a change that is under way."""
        async with self._reloading:
            pass

    @property
    def _busy(self) -> bool:
        return bool(self.rig[Saving].busy or self._commands or self.rig.stopping)

    @command
    async def reload(self, request: Reload) -> None:
        self._tried = _NOTHING  # the cause of a refusal may lie in another file
        await self._reload_if_changed(text := self._read())
        if text != self._tried:
            raise RigError("the rig is busy; a changed config takes effect after this take")
        if self._refusal:
            raise RigError(f"{self._refusal}; the rig keeps its old config")

    async def _reload_if_changed(self, text: str | None) -> None:
        async with self._reloading:
            if text == self._tried or self._busy:
                return
            try:
                config = await asyncio.to_thread(load_config, self.config.path)
                if self._busy:  # a pedal has started a take
                    return
                if config.text != self.config.text:
                    await self._switch_to(config)
                self._refusal = None
            except Exception as error:
                self._refusal = " ".join(str(error).split())
            self._tried = text

    async def _switch_to(self, config: Config) -> None:
        old, self._switching = self.config, True
        try:
            await self.rig.reconfigure(config)
        except Exception:
            await self.rig.reconfigure(old)
            raise
        finally:
            self._switching = False
        log.info("the changed config is in force")
        deadline_s = time.monotonic() + _READY_PATIENCE_S
        while self.rig[Devices].starting and time.monotonic() < deadline_s:
            await asyncio.sleep(_POLL_S)
