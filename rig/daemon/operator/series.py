"""Timed takes, one after another. Pedals and keys act on them as on any other take."""

import asyncio
import math
import time

from rig.catalog.episode import Episode
from rig.catalog.status import Exclusion
from rig.config import Config
from rig.control.requests import EndSeries, FollowSeries, Record, Start
from rig.control.status import SeriesStatus, Status
from rig.daemon.component import DaemonComponent, OpenTake, RunningRig, command
from rig.daemon.operator.announcer import Announcer
from rig.daemon.operator.operators import Operators
from rig.daemon.operator.tally import counts
from rig.daemon.operator.tasks import Tasks
from rig.daemon.saving import Saving
from rig.daemon.takes import Takes
from rig.episode.labels import new_label
from rig.errors import RigError

_TICK_S = 0.02
_COUNT_FROM_S, _LEAD_IN_S = 3, 5
_SPEECH_PATIENCE_S = 10
_UNFOLLOWED_S = 5
_LATE_PRESS_S = 1
_MAX_BAD_IN_A_ROW = 5


class Series:
    def __init__(self, request: Record) -> None:
        self.request = request
        self.done: dict[str, bool] = {}
        """By id, whether each take counts."""
        self.bad_in_a_row = 0
        self.followed_s = self.stopped_s = time.monotonic()
        self.lead_in()
        self.waiting_for: str | None = None
        self.error: str | None = None
        self.over = False
        self.timed_out_s = -math.inf

    def lead_in(self) -> None:
        self.count_down(min(self.request.reset_s, _LEAD_IN_S))

    def count_down(self, seconds: float) -> None:
        self.due_s = time.monotonic() + seconds
        """When the running take ends, or the next begins."""
        self.said: int | None = None

    @property
    def left_s(self) -> float:
        return max(0.0, self.due_s - time.monotonic())

    @property
    def count(self) -> int:
        return sum(self.done.values())


class TimedTakes(DaemonComponent):
    def __init__(self, rig: RunningRig) -> None:
        super().__init__(rig)
        self._series: Series | None = None
        self._begun = asyncio.Event()

    @staticmethod
    def depends_on(config: Config) -> object:
        return None

    @property
    def _active(self) -> Series | None:
        return self._series if self._series and not self._series.over else None

    @command
    async def record(self, request: Record) -> None:
        await self.rig[Takes].check_ready()
        if self._active:
            raise RigError("`rig record` is already running; end it first")
        if request.seconds >= (limit_s := self.rig[Tasks].max_take_s(request.start.task)):
            raise RigError(
                f"a take must be shorter than {limit_s:g} s; raise max_take_minutes in the config"
            )
        self._series = Series(request)
        self._begun.set()

    @command
    async def follow(self, request: FollowSeries) -> Status:
        if self._series:
            self._series.followed_s = time.monotonic()
        return self.rig.status()

    @command
    async def end(self, request: EndSeries) -> Status:
        series, self._series, takes = self._series, None, self.rig[Takes]
        if series and takes.running and takes.running.id in series.done:
            takes.interrupt("`rig record` was ended")
            await self.rig[Saving].settle()
        return self.rig.status()

    async def run(self) -> None:
        while await self._begun.wait():
            self._begun.clear()
            while series := self._series:
                if (take := self.rig[Takes].running) and take.id in series.done:
                    self._during_take(series, take)
                elif time.monotonic() - series.followed_s > _UNFOLLOWED_S:
                    self._series = None  # `rig record` was killed
                elif not series.over:
                    await self._between_takes(series)
                await asyncio.sleep(_TICK_S)

    def _during_take(self, series: Series, take: OpenTake) -> None:
        if not series.left_s:
            # Time running out says nothing of whether a policy succeeded.
            success = [new_label("outcome", "success", take.metadata.operator)]
            labels = [] if take.metadata.source == "policy" else success
            stop_ns = take.start_mono_ns + round(series.request.seconds * 1e9)
            series.timed_out_s = time.monotonic()
            self.rig[Takes].end(take, labels, stop_ns)
        elif series.request.seconds > 2 * _COUNT_FROM_S:
            self._count(series)

    async def _between_takes(self, series: Series) -> None:
        if self.rig[Saving].busy:
            return
        since_s = time.monotonic() - series.stopped_s
        if series.count >= series.request.takes:
            # A pedal that is still held may yet turn the last take into a failure.
            holds_s = [pedal.hold_s + 0.5 for pedal in self.config.sections.pedals.values()]
            if since_s > max(holds_s, default=0):
                self._finish(series, "All takes are done.")
        elif series.bad_in_a_row >= _MAX_BAD_IN_A_ROW:
            series.error = f"{series.bad_in_a_row} takes in a row were bad; mend the cause first"
            self._finish(series, series.error)
        elif obstacle := self._obstacle(series):
            series.waiting_for = obstacle
            series.count_down(max(series.left_s, min(series.request.reset_s, _LEAD_IN_S)))
        elif series.said is None and series.left_s < _COUNT_FROM_S and self._is_speaking(since_s):
            # The verdict and the next scene are heard out.
            series.count_down(min(series.request.reset_s, _COUNT_FROM_S))
        elif series.left_s:
            series.waiting_for = None
            self._count(series)
        else:
            try:
                await self.rig[Takes].start(Start())
            except RigError as error:
                series.waiting_for = str(error)
                series.lead_in()

    def _obstacle(self, series: Series) -> str | None:
        timer = self.rig[Operators].timer()
        if (
            timer
            and timer.due
            and (series.request.start.source or self.config.rig.source) != "policy"
        ):
            return "it is time for a break"
        return next((str(alert) for alert in self.rig.alerts() if alert.blocks), None)

    def _is_speaking(self, since_s: float) -> bool:
        return self.rig[Announcer].busy and since_s < _SPEECH_PATIENCE_S

    def _count(self, series: Series) -> None:
        number = math.ceil(series.left_s)
        if 0 < number <= _COUNT_FROM_S and number != series.said:
            series.said = number
            self.rig[Announcer].count(number)

    def _finish(self, series: Series, text: str) -> None:
        series.over = True
        self.rig[Announcer].finished(text)

    def prepare(self, take: OpenTake) -> None:
        """A take that a pedal or a key starts early belongs to the series too."""
        if series := self._active:
            # A press that was meant to end the last take must not skip the reset.
            if time.monotonic() - series.timed_out_s < min(series.request.reset_s, _LATE_PRESS_S):
                raise RigError("the take has already ended", "reset the scene")
            request, metadata = series.request.start, take.metadata
            metadata.task = metadata.instruction = metadata.task or request.task or None
            metadata.source = request.source or metadata.source
            metadata.tags = request.tags | metadata.tags

    def started(self, take: OpenTake) -> None:
        if series := self._active:
            series.done[take.id], series.waiting_for = False, None
            series.count_down(series.request.seconds)
            series.due_s = take.start_mono_ns / 1e9 + series.request.seconds

    def stopped(self, take: OpenTake) -> None:
        if series := self._active:
            series.stopped_s = time.monotonic()
            series.count_down(series.request.reset_s)

    def saved(self, episode: Episode) -> None:
        if (series := self._active) and episode.id in series.done:
            bad = episode.interrupted or episode.verdict in (None, "fail")
            series.bad_in_a_row = series.bad_in_a_row + 1 if bad and not episode.discarded else 0
            self.relabelled(episode)

    def relabelled(self, episode: Episode) -> None:
        if (series := self._active) and episode.id in series.done:
            exclusions = set(episode.standing.unusable)
            if Exclusion.ROLLOUT in exclusions:  # repeating its failures would flatter a policy
                exclusions.discard(Exclusion.FAILURE)
            series.done[episode.id] = counts(exclusions)

    def fill_status(self, status: Status) -> None:
        if series := self._series:
            status.series = SeriesStatus(
                takes=series.request.takes,
                done=series.count,
                started=len(series.done),
                left_s=round(series.left_s, 2),
                waiting_for=series.waiting_for,
                over=series.over,
                error=series.error,
            )
