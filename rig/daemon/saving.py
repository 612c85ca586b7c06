"""Follows each take from its start until it is sealed and judged, or says why it is not."""

import asyncio
import logging
from pathlib import Path

from rig.catalog.episode import Episode
from rig.catalog.folder import RECENT_TAKES, episode_by_id, newest
from rig.catalog.row import EpisodeSummary
from rig.config import Config
from rig.control.status import Alert, Status
from rig.daemon.component import DaemonComponent, OpenTake, RunningRig
from rig.daemon.last_take import last_take_file
from rig.episode.layout import sealed_folder
from rig.episode.names import QA
from rig.errors import RigError
from rig.recorder.messages import Report, Sealed

log = logging.getLogger(__name__)
_JUDGE_AGAIN_S = 1


def _unjudged_alert(episode: Episode, cause: object, remedy: str) -> Alert:
    text = f"take {episode.id} could not be checked ({cause}), so it is kept but not usable"
    return Alert("unjudged", "fault", text, remedy, of_last_take=True)


class Saving(DaemonComponent):
    def __init__(self, rig: RunningRig) -> None:
        super().__init__(rig)
        data = self._data = self.config.rig.data
        self._unsaved: dict[str, asyncio.Future[Episode | RigError]] = {}
        self._orphans: set[str] = set()
        self._concluding: dict[str, asyncio.Task[None]] = {}
        self._unjudged: dict[Path, Alert | None] = {}
        """The takes to judge again."""
        self._failures: dict[str, Alert] = {}
        """By id, the takes on which a judge broke."""
        self.mishap: Alert | None = None
        """What befell the last take."""
        self._lost_id: str | None = None
        self._recent: dict[str, EpisodeSummary] = {}
        for episode in newest(data, RECENT_TAKES):
            self._remember(episode)
        self._last_take = last_take_file(data)
        self._last_id = self._last_take.state.id or next(reversed(self._recent), None)
        self._has_begun_one = False
        # The last daemon may have been killed between sealing a take and judging it.
        for take_id in filter(None, (*self._recent, self._last_id)):
            if (path := sealed_folder(data, take_id)).exists() and not (path / QA).exists():
                self._unjudged[path] = None

    @staticmethod
    def depends_on(config: Config) -> object:
        return config.rig.data

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(self._last_take.keep_saved())
            await self._judge_the_unjudged()

    async def close(self) -> None:
        await self._last_take.save()

    def alerts(self) -> list[Alert]:
        return list(filter(None, (self.mishap, *self._unjudged.values())))

    def fill_status(self, status: Status) -> None:
        status.recent = list(self._recent.values())

    @property
    def busy(self) -> bool:
        """Whether a take is running, or waits for its verdict."""
        return bool(self._unsaved)

    async def settle(self) -> None:
        """Waits until every stopped take is saved."""
        await asyncio.gather(*map(asyncio.shield, self._unsaved.values()))

    def started(self, take: OpenTake) -> None:
        self._last_id = self._last_take.state.id = take.id
        self._last_take.changed()
        self.mishap, self._lost_id, self._has_begun_one = None, None, True
        self._unsaved[take.id] = asyncio.get_running_loop().create_future()

    async def wait_for(self, episode_id: str | None) -> Episode:
        """Returns a take once it is saved; by default the last."""
        if not (episode_id := episode_id or self._last_id):
            raise RigError("there is no take yet", "start one with `rig start`")
        if episode_id not in self._unsaved:
            return await asyncio.to_thread(episode_by_id, self._data, episode_id)
        if isinstance(result := await asyncio.shield(self._unsaved[episode_id]), RigError):
            raise result
        return result

    def why_unjudged(self, episode: Episode) -> Alert | None:
        return self._failures.get(episode.id) or self._unjudged.get(Path(str(episode.path)))

    def relabelled(self, episode: Episode) -> None:
        if episode.id in self._recent:
            self._remember(episode)

    def _remember(self, episode: Episode) -> None:
        try:
            self._recent[episode.id] = episode.summary()
        except (RigError, OSError) as error:
            log.error("%s", error)
        if len(self._recent) > RECENT_TAKES:
            del self._recent[next(iter(self._recent))]

    def cut_short(self, take_id: str, reason: str) -> None:
        text = f"take {take_id} was interrupted, because {reason}"
        self.mishap = Alert("interrupted", "fault", text, "it is kept; record it again")

    def on_recorder_exit(self, how: str) -> None:
        self._orphans = self._unsaved.keys() - self._concluding.keys()

    def on_report(self, report: Report) -> None:
        """A new recorder recovers before it reports; what it did not mention is sealed or gone."""
        for take_id in list(self._orphans):
            path = sealed_folder(self._data, take_id)
            lost = None if path.exists() else "the recorder ended before anything reached the disk"
            self.on_sealed(Sealed(take_id, None if lost else path, lost))

    def on_sealed(self, sealed: Sealed) -> None:
        """A take that the disk refused is heard of again when it is sealed after all."""
        self._orphans.discard(sealed.id)
        if not sealed.path:
            self._lose(sealed.id, sealed.failure or "nothing of it reached the disk")
        elif sealed.id not in self._concluding:
            self._concluding[sealed.id] = asyncio.create_task(self._conclude(sealed.path))

    def _lose(self, take_id: str, why: object) -> None:
        error = RigError(f"take {take_id} was not saved: {why}")
        self.mishap = Alert("take_lost", "fault", str(error), "check the disk")
        self._lost_id = take_id
        self._answer(take_id, error)

    def _answer(self, take_id: str, result: Episode | RigError) -> None:
        if waiting := self._unsaved.pop(take_id, None):
            waiting.set_result(result)

    async def _conclude(self, path: Path) -> None:
        try:
            episode = await self._judged(path)
        except Exception as error:  # whatever it is, `rig stop` must be answered
            self._lose(path.name, error)
            return
        finally:
            del self._concluding[path.name]
        if episode.id == self._lost_id:
            self.mishap = self._lost_id = None
        if reason := episode.metadata.interrupted:
            self.cut_short(episode.id, reason)
        if not self._has_begun_one:  # recovered at start-up
            self._last_id = episode.id
        self._announce(episode)
        self._answer(episode.id, episode)

    async def _judged(self, path: Path) -> Episode:
        """After an error no further judge runs, so the episode has no verdict and is not usable."""
        episode = await asyncio.to_thread(Episode, path)
        try:
            for component in self.rig:
                await component.judge(episode)
        except OSError as error:
            remedy = "check the disk; the rig keeps trying"
            self._unjudged[path] = _unjudged_alert(episode, error.strerror or error, remedy)
            return Episode(path)
        except Exception as error:
            log.exception("take %s could not be judged", episode.id)
            remedy = "record it again, and report this with the daemon's log"
            self.mishap = self._failures[episode.id] = _unjudged_alert(episode, repr(error), remedy)
        self._unjudged.pop(path, None)
        return Episode(path)

    def _announce(self, episode: Episode) -> None:
        self._remember(episode)
        verdict = episode.id in self._recent and self._recent[episode.id].verdict
        log.info("take %s saved: %.1f s, %s", episode.id, episode.duration_s, verdict)
        for component in self.rig:
            try:
                component.saved(episode)
            except Exception:
                log.exception("%s failed on take %s", type(component).__name__, episode.id)

    async def _judge_the_unjudged(self) -> None:
        while True:
            for path in [path for path in self._unjudged if path.name not in self._concluding]:
                try:
                    episode = await self._judged(path)
                except (RigError, OSError) as error:  # damaged, or moved away
                    log.error("take %s cannot be judged: %s", path.name, error)
                    self._unjudged.pop(path, None)
                    continue
                if path not in self._unjudged:
                    self._announce(episode)
            await asyncio.sleep(_JUDGE_AGAIN_S)
