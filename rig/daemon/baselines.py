"""What the rig's good takes measured, which the checks compare each take with."""

import json
import logging
import statistics
import threading
import zlib

from msgspec import Struct

from rig.catalog.episode import Episode
from rig.config import Config
from rig.episode.qa import Baselines, CameraView, LagCurve, LengthBaseline
from rig.quality.lag import pooled
from rig.quality.summary import TakeSummary, usual_view
from rig.storage import checksummed, durable
from rig.streams import device_of

log = logging.getLogger(__name__)
FILE = "baselines.json"
# Delays settle after a few takes and then stay, or a slow drift would carry them along.
_SETTLED_AFTER_TAKES = 5
_LEAST_SERVO_TAKES, _LAG_TAKES, _POOLED_TAKES, _VIEW_TAKES = 3, 3, 4, 5
_LENGTH_TAKES, _TASKS = 50, 200


class _StreamHistory(Struct, omit_defaults=True):
    setup: int
    """A checksum of the stream's and its device's settings."""
    latency_ms: float = 0
    delay_ms: list[float] = []
    servo_ms: list[float] = []
    lag_ms: list[float] = []
    lag_curves: list[LagCurve] = []
    views: list[CameraView] = []


class _History(Struct):
    streams: dict[str, _StreamHistory] = {}
    lengths_s: dict[str, list[float]] = {}
    """By task, of its last successful takes."""
    length_ids: dict[str, list[str]] = {}
    """The takes that the last of those lengths are of."""


def _setup(config: Config, stream: str) -> int:
    spec, device = config.streams[stream].to_json(), config.sections.devices[device_of(stream)]
    settings = [
        {key: value for key, value in table.items() if key not in unrelated}
        for table, unrelated in ((spec, ["drives"]), (device, ["streams", "faults"]))
    ]
    return zlib.crc32(json.dumps(settings, sort_keys=True, default=str).encode())


class BaselineStore:
    """Learns from each take, and keeps that across a restart."""

    def __init__(self, config: Config) -> None:
        self._path, self._limit_ms = config.rig.data / FILE, config.sections.quality.lag_ms
        self._writing = threading.Lock()
        self._history = checksummed.remembered(self._path, _History)
        stored, self._streams = self._history.streams, dict[str, _StreamHistory]()
        for name, spec in config.streams.items():
            fresh = _StreamHistory(_setup(config, name), spec.latency_ms)
            known = stored.get(name, fresh)
            # Other settings mean other delays. The views stay, as a config may swap two cameras.
            fresh.views = known.views
            fresh.lag_curves = known.lag_curves if known.latency_ms == spec.latency_ms else []
            self._streams[name] = known if known.setup == fresh.setup else fresh
            self._streams[name].latency_ms = spec.latency_ms
        self._history.streams = self._streams
        self._find_usual_views()

    def save(self) -> None:
        """Blocks; a failure costs only what was learnt since the last save."""
        with self._writing:
            try:
                durable.replace_file(self._path, checksummed.dumps(self._history))
            except OSError as error:
                log.error("cannot write %s: %s", self._path, error.strerror)

    def forget(self) -> None:
        for name, known in self._streams.items():
            self._streams[name] = _StreamHistory(known.setup, known.latency_ms)
        self._find_usual_views()

    def shift_delays(self, stream: str, earlier_ms: float) -> None:
        known = self._streams[stream]
        known.lag_ms, known.lag_curves = [], []
        known.delay_ms = [round(delay_ms + earlier_ms, 2) for delay_ms in known.delay_ms]

    def knows_delay(self, stream: str) -> bool:
        return bool(self._streams[stream].delay_ms)

    def guess_delay(self, stream: str, delay_ms: float) -> None:
        """Notes the idle rig's delay, to stand until the first good takes."""
        self._streams[stream].delay_ms = [max(0.0, round(delay_ms, 2))]

    def learn(self, episode: Episode, summary: TakeSummary) -> None:
        if episode.interrupted or not episode.qa or episode.verdict == "fail":
            return
        faults = [finding for finding in episode.findings if finding.severity != "note"]
        for name, known in self._streams.items():
            measured = {key: by[name] for key, by in episode.qa.measures.items() if name in by}
            for key, values in (("delay_ms", known.delay_ms), ("servo_ms", known.servo_ms)):
                if key in measured and len(values) < _SETTLED_AFTER_TAKES:
                    values.append(measured[key])
            if (lag_ms := measured.get("pooled_lag_ms", measured.get("lag_ms"))) is not None:
                known.lag_ms = [*known.lag_ms, lag_ms][-_LAG_TAKES:]
            if name in summary.lags:
                known.lag_curves = [*known.lag_curves, summary.lags[name].curve][-_POOLED_TAKES:]
            checks = {fault.check for fault in faults if name in fault.streams}
            if name in summary.views and not checks & {"view", "picture", "continuity", "frozen"}:
                known.views = [*known.views, summary.views[name]][-_VIEW_TAKES:]
        self._find_usual_views()
        self.count_length(episode)

    def count_length(self, episode: Episode) -> None:
        """Adds a take's length, or takes it out again if a later label calls it a failure."""
        history, task = self._history, episode.metadata.task or ""
        lengths_s, ids = history.lengths_s.pop(task, []), history.length_ids.pop(task, [])
        if episode.id in ids:
            place = ids.index(episode.id) - len(ids)
            del lengths_s[place], ids[place]
        is_sound = not (episode.interrupted or episode.discarded or episode.verdict == "fail")
        if is_sound and episode.outcome == "success":
            lengths_s, ids = [*lengths_s, round(episode.duration_s, 2)], [*ids, episode.id]
        history.lengths_s[task] = lengths_s[-_LENGTH_TAKES:]
        history.length_ids[task] = ids[-_LENGTH_TAKES:]
        if len(history.lengths_s) > _TASKS:
            oldest = next(iter(history.lengths_s))
            del history.lengths_s[oldest]
            history.length_ids.pop(oldest, None)

    def _find_usual_views(self) -> None:
        viewed = {name: known.views for name, known in self._streams.items() if known.views}
        self._views = {name: usual_view(views) for name, views in viewed.items()}

    def steady_lags_ms(self) -> dict[str, float]:
        """Returns the cameras that were over the limit in most of their last takes."""
        steady = {}
        for name, known in self._streams.items():
            for sign in (1, -1):
                if sum(sign * lag_ms > self._limit_ms for lag_ms in known.lag_ms) >= 2:
                    steady[name] = statistics.median(known.lag_ms)
        return steady

    def for_task(self, task: str | None) -> Baselines:
        length, streams = None, self._streams.items()
        if lengths_s := self._history.lengths_s.get(task or ""):
            median_s = statistics.median(lengths_s)
            mad_s = statistics.median(abs(length_s - median_s) for length_s in lengths_s)
            length = LengthBaseline(len(lengths_s), median_s, mad_s)
        return Baselines(
            delay_ms={
                name: statistics.median(known.delay_ms) for name, known in streams if known.delay_ms
            },
            servo_ms={
                name: statistics.median(known.servo_ms)
                for name, known in streams
                if len(known.servo_ms) >= _LEAST_SERVO_TAKES
            },
            lag_ms=self.steady_lags_ms(),
            length=length,
            views=self._views,
            lag_curves={
                name: pooled(known.lag_curves) for name, known in streams if known.lag_curves
            },
        )
