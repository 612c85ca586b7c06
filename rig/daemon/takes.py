"""Starts, stops and labels takes. A `mono_ns` is the moment of a pedal's press."""

import asyncio
import logging
import time
from importlib.metadata import version

from msgspec.structs import asdict

from rig.catalog.episode import Episode
from rig.catalog.row import EpisodeSummary
from rig.clock.host import wall_offset_ns
from rig.config import Config
from rig.control.requests import (
    Discard,
    Intervention,
    Mark,
    Restore,
    SavedTake,
    SetOutcome,
    Start,
    Stop,
    TakeId,
)
from rig.control.status import Status, TakeStatus
from rig.daemon.component import DaemonComponent, OpenTake, RunningRig, command
from rig.daemon.recorder import RecorderProcess
from rig.daemon.saving import Saving
from rig.episode.labels import INTERVENTION, INTERVENTION_END, Label, add_label, new_label
from rig.episode.layout import new_id
from rig.episode.metadata import EpisodeMetadata
from rig.errors import RigError
from rig.recorder.messages import MarkTake, Sealed, StartTake, StopTake

log = logging.getLogger(__name__)
_START_PATIENCE_S = 1.0
_MAY_PASS = ("starting", "stream_down")


class Takes(DaemonComponent):
    def __init__(self, rig: RunningRig) -> None:
        super().__init__(rig)
        self._software = f"teleop-rig {version('teleop-rig')}"
        self.running: OpenTake | None = None
        self._limit: asyncio.TimerHandle | None = None

    @staticmethod
    def depends_on(config: Config) -> object:
        return None

    def fill_status(self, status: Status) -> None:
        if take := self.running:
            elapsed_s = round((time.monotonic_ns() - take.start_mono_ns) / 1e9, 2)
            status.take = TakeStatus(take.id, take.metadata.task, elapsed_s, take.intervening)
            status.state = "recording"

    @command
    async def start(self, request: Start, mono_ns: int | None = None) -> TakeId:
        await self.check_ready(0 if mono_ns else _START_PATIENCE_S)
        take = self._new_take(request, mono_ns or time.monotonic_ns())
        for component in self.rig:
            component.prepare(take)
        self.running = take
        if limit_s := take.metadata.max_take_s:
            self._limit = asyncio.get_running_loop().call_later(limit_s, self._end_forgotten, take)
        for component in self.rig:
            component.started(take)
        await self.rig[RecorderProcess].child.ask(StartTake(take.start_mono_ns, take.metadata))
        log.info("take %s started", take.id)
        return TakeId(take.id)

    async def check_ready(self, patience_s: float = _START_PATIENCE_S) -> None:
        """Raises RigError unless a take can start. A publisher that is just starting is awaited."""
        deadline_s = time.monotonic() + patience_s
        while blocking := [alert for alert in self.rig.alerts() if alert.blocks]:
            lasting = any(alert.check not in _MAY_PASS for alert in blocking)
            if self.running or lasting or time.monotonic() > deadline_s:
                break
            await asyncio.sleep(0.02)
        if self.running:
            raise RigError(f"take {self.running.id} is already recording", "stop it first")
        if blocking:
            raise RigError("cannot start a take. " + ". ".join(map(str, blocking)))

    def _new_take(self, request: Start, mono_ns: int) -> OpenTake:
        config, start_ns = self.config, mono_ns + wall_offset_ns()
        default_source = "simulation" if config.origin == "simulated" else "teleoperation"
        metadata = EpisodeMetadata(
            id=new_id(start_ns),
            start_ns=start_ns,
            rate_hz=config.rig.rate_hz,
            reference=config.reference,
            rig=config.rig.id,
            robot=config.rig.robot,
            environment=config.rig.environment,
            task=request.task or None,
            instruction=request.task or None,
            source=request.source or config.rig.source or default_source,
            origin=config.origin,
            tags=request.tags,
            config=config.text,
            software=self._software,
        )
        return OpenTake(mono_ns, metadata)

    @command
    async def stop(self, request: Stop, mono_ns: int | None = None) -> SavedTake:
        return await self._stop_as("outcome", request.outcome, mono_ns)

    async def _stop_as(self, kind: str, value: object, mono_ns: int | None) -> SavedTake:
        if not (take := self.running):
            why = f" ({mishap.text})" if (mishap := self.rig[Saving].mishap) else ""
            raise RigError(f"no take is recording{why}", "start one with `rig start`")
        self.end(take, [new_label(kind, value, take.metadata.operator)] if value else [], mono_ns)
        episode = await self.rig[Saving].wait_for(take.id)
        alert = self.rig[Saving].why_unjudged(episode)
        return SavedTake(**asdict(episode.summary()), error=str(alert) if alert else None)

    def interrupt(self, reason: str) -> None:
        """Ends the running take, if any, for a reason that is not the operator's."""
        if take := self.running:
            take.metadata.interrupted = reason
            self.end(take, [])

    def _end_forgotten(self, take: OpenTake) -> None:
        take.metadata.forgotten = True
        self.end(take, [])

    def end(self, take: OpenTake, labels: list[Label], mono_ns: int | None = None) -> None:
        stop_ns = max(take.start_mono_ns, mono_ns or time.monotonic_ns())
        if take.intervening and take.metadata.source == "policy":
            handed_back = new_label("mark", INTERVENTION_END, take.metadata.operator)
            self.rig[RecorderProcess].child.tell(MarkTake(take.id, stop_ns, handed_back))
        self.rig[RecorderProcess].child.tell(StopTake(stop_ns, take.metadata, labels))
        self._no_longer_running(take)

    def _no_longer_running(self, take: OpenTake) -> None:
        if self._limit:
            self._limit.cancel()
        self.running = None
        for component in self.rig:
            component.stopped(take)

    @command
    async def mark(self, request: Mark, mono_ns: int | None = None) -> TakeId:
        if not (take := self.running):
            return TakeId((await self.label(None, "mark", request.label)).id)
        mark = new_label("mark", request.label, take.metadata.operator)
        await self.rig[RecorderProcess].child.ask(
            MarkTake(take.id, mono_ns or time.monotonic_ns(), mark)
        )
        return TakeId(take.id)

    @command
    async def intervene(self, request: Intervention) -> None:
        if not (take := self.running):
            raise RigError("no take is recording", "an intervention is marked during one")
        if request.active != take.intervening:
            now_ns = time.monotonic_ns()
            earliest_ns = max(take.start_mono_ns, take.handed_over_mono_ns + 1)
            mono_ns = max(earliest_ns, min(request.mono_ns or now_ns, now_ns))
            take.intervening, take.handed_over_mono_ns = request.active, mono_ns
            await self.mark(Mark(INTERVENTION if request.active else INTERVENTION_END), mono_ns)

    async def label(self, episode_id: str | None, kind: str, value: object) -> EpisodeSummary:
        """Labels a stopped take, by default the last."""
        path = (await self.rig[Saving].wait_for(episode_id)).path
        await asyncio.to_thread(add_label, path, new_label(kind, value, self.rig.status().operator))
        episode = Episode(path)
        for component in self.rig:
            component.relabelled(episode)
        return episode.summary()

    @command
    async def set_outcome(self, request: SetOutcome) -> EpisodeSummary:
        if self.running:
            raise RigError("a take is recording", "give its outcome when you stop it")
        return await self.label(None, "outcome", request.value)

    @command
    async def discard(self, request: Discard, mono_ns: int | None = None) -> EpisodeSummary:
        if self.running and request.id in (None, self.running.id):
            return await self._stop_as("discarded", True, mono_ns)
        return await self.label(request.id, "discarded", True)

    @command
    async def restore(self, request: Restore) -> EpisodeSummary:
        if self.running and request.id == self.running.id:
            raise RigError(f"take {request.id} is still recording, and is not discarded")
        return await self.label(request.id, "discarded", False)

    def on_recorder_exit(self, how: str) -> None:
        if take := self.running:
            self.rig[Saving].cut_short(take.id, f"the recorder {how}")
            self._no_longer_running(take)

    def on_sealed(self, sealed: Sealed) -> None:
        if self.running and self.running.id == sealed.id:
            self._no_longer_running(self.running)
