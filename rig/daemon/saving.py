"""Follows each take from its start until it is sealed and judged, or says why it is not."""

import asyncio
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from msgspec import to_builtins

from rig.catalog.episode import Episode
from rig.catalog.folder import RECENT_TAKES, episode_by_id, newest
from rig.daemon.component import Alert, DaemonComponent
from rig.daemon.last_take import noted_last_take
from rig.episode.layout import sealed_folder
from rig.episode.names import QA
from rig.errors import RigError
from rig.process.link import Message

log = logging.getLogger(__name__)
_JUDGE_AGAIN_S = 1


class Saving:
    def __init__(self, data: Path, parts: Sequence[DaemonComponent]) -> None:
        self._data, self._parts = data, parts
        self.unsaved: dict[str, asyncio.Future[Episode | RigError]] = {}
        self._orphans: set[str] = set()
        self._concluding: dict[str, asyncio.Task[None]] = {}
        self._unjudged: dict[Path, Alert | None] = {}
        self.mishap: Alert | None = None
        """What befell the last take."""
        self.recent: dict[str, dict[str, Any]] = {}
        for episode in newest(data, RECENT_TAKES):
            self.remember(episode)
        self.last_id = noted_last_take(data) or next(reversed(self.recent), None)
        self._has_begun_one = False
        # The last daemon may have been killed between sealing a take and judging it.
        for take_id in filter(None, (*self.recent, self.last_id)):
            if (path := sealed_folder(data, take_id)).exists() and not (path / QA).exists():
                self._unjudged[path] = None

    def alerts(self) -> list[Alert]:
        return list(filter(None, (self.mishap, *self._unjudged.values())))

    def expect(self, take_id: str) -> None:
        self.last_id, self.mishap, self._has_begun_one = take_id, None, True
        self.unsaved[take_id] = asyncio.get_running_loop().create_future()

    async def saved(self, episode_id: str | None) -> Episode:
        """By default the last take."""
        if not (episode_id := episode_id or self.last_id):
            raise RigError("there is no take yet; start one with `rig start`")
        if episode_id not in self.unsaved:
            return await asyncio.to_thread(episode_by_id, self._data, episode_id)
        if isinstance(result := await asyncio.shield(self.unsaved[episode_id]), RigError):
            raise result
        return result

    def remember(self, episode: Episode) -> None:
        try:
            self.recent[episode.id] = dict(to_builtins(episode.summary()))
        except (RigError, OSError) as error:
            log.error("%s", error)
        if len(self.recent) > RECENT_TAKES:
            del self.recent[next(iter(self.recent))]

    def cut_short(self, take_id: str, reason: str) -> None:
        text = f"take {take_id} was interrupted, because {reason}"
        self.mishap = Alert("interrupted", "fault", text, "it is kept; record it again")

    def on_recorder_exit(self) -> None:
        self._orphans = self.unsaved.keys() - self._concluding.keys()

    def on_report(self) -> None:
        """A new recorder recovers before it reports; what it did not mention is sealed or gone."""
        for take_id in list(self._orphans):
            path = sealed_folder(self._data, take_id)
            lost = None if path.exists() else "the recorder ended before anything reached the disk"
            self.on_sealed({"id": take_id, "path": None if lost else path, "failure": lost})

    def on_sealed(self, news: Message) -> None:
        """A take that the disk refused is heard of again when it is sealed after all."""
        take_id = news["id"]
        self._orphans.discard(take_id)
        if not news["path"]:
            self._lose(take_id, news["failure"] or "nothing of it reached the disk")
        elif take_id not in self._concluding:
            self._concluding[take_id] = asyncio.create_task(self._conclude(Path(news["path"])))

    def _lose(self, take_id: str, why: object) -> None:
        error = RigError(f"take {take_id} was not saved: {why}")
        self.mishap = Alert("take_lost", "fault", str(error), "check the disk")
        self._answer(take_id, error)

    def _answer(self, take_id: str, result: Episode | RigError) -> None:
        if waiting := self.unsaved.pop(take_id, None):
            waiting.set_result(result)

    async def _conclude(self, path: Path) -> None:
        try:
            episode = await self._judged(path)
        except (RigError, OSError) as error:
            self._lose(path.name, error)
            return
        finally:
            del self._concluding[path.name]
        if self.mishap and self.mishap.check == "take_lost" and episode.id in self.mishap.text:
            self.mishap = None
        if episode.interrupted:
            self.cut_short(episode.id, episode.attrs["interrupted"])
        if not self._has_begun_one:  # recovered at start-up
            self.last_id = episode.id
        self._announce(episode)
        self._answer(episode.id, episode)

    async def _judged(self, path: Path) -> Episode:
        episode, trouble = await asyncio.to_thread(Episode, path), None
        for part in self._parts:
            try:
                await part.judge(episode)
            except OSError as error:
                text = f"take {episode.id} is saved, but its verdict is not ({error.strerror})"
                trouble = Alert("unjudged", "fault", text, "check the disk; the rig keeps trying")
            except Exception:
                log.exception("%s could not judge take %s", type(part).__name__, episode.id)
        if trouble:
            self._unjudged[path] = trouble
        else:
            self._unjudged.pop(path, None)
        return Episode(path)

    def _announce(self, episode: Episode) -> None:
        self.remember(episode)
        verdict = self.recent.get(episode.id, {}).get("verdict")
        log.info("take %s saved: %.1f s, %s", episode.id, episode.duration_s, verdict)
        for part in self._parts:
            try:
                part.saved(episode)
            except Exception:
                log.exception("%s failed on take %s", type(part).__name__, episode.id)

    async def judge_the_unjudged(self) -> None:
        while True:
            for path in [it for it in self._unjudged if it.name not in self._concluding]:
                try:
                    episode = await self._judged(path)
                except (RigError, OSError) as error:  # damaged, or moved away
                    log.error("take %s cannot be judged: %s", path.name, error)
                    self._unjudged.pop(path, None)
                    continue
                if path not in self._unjudged:
                    self._announce(episode)
            await asyncio.sleep(_JUDGE_AGAIN_S)
