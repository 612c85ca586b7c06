"""The rig's usual values, which the checks compare each take with. They outlast a restart."""

import json
import logging
import statistics
import threading
import zlib
from typing import Any

from rig.catalog.episode import Episode
from rig.config import Config
from rig.storage import checksummed, durable
from rig.streams import device_of

log = logging.getLogger(__name__)
FILE = "baselines.json"
# Usual values settle after a few takes and then stay, or a slow drift would carry them along.
_SETTLED_AFTER_TAKES = 5
_LEAST_SERVO_TAKES, _LAG_TAKES, _LENGTH_TAKES, _TASKS = 3, 3, 50, 200


class Baselines:
    def __init__(self, config: Config) -> None:
        self._path, self._limit_ms = config.rig.data / FILE, config.sections.quality.lag_ms
        self._writing = threading.Lock()
        stored = checksummed.remembered(self._path, dict)
        streams, self._lengths_s = stored.get("streams", {}), stored.get("lengths_s", {})
        self._streams: dict[str, dict[str, Any]] = {}
        for name, spec in config.streams.items():
            # Other settings mean other delays, so what was learnt under the old ones is void.
            table = config.sections.devices[device_of(name)]
            settings = [
                {key: value for key, value in spec.to_json().items() if key != "drives"},
                {k: v for k, v in table.items() if k not in ("streams", "faults")},
            ]
            setup = zlib.crc32(json.dumps(settings, sort_keys=True, default=str).encode())
            known = streams.get(name, {})
            self._streams[name] = known if known.get("setup") == setup else {"setup": setup}

    def save(self) -> None:
        """Blocks; a failure costs only what was learnt since the last save."""
        with self._writing:
            content = checksummed.dumps({"streams": self._streams, "lengths_s": self._lengths_s})
            try:
                durable.replace_file(self._path, content)
            except OSError as error:
                log.error("cannot write %s: %s", self._path, error.strerror)

    def forget(self) -> None:
        self._streams = {name: {"setup": it["setup"]} for name, it in self._streams.items()}

    def restamp(self, stream: str, earlier_ms: float) -> None:
        known = self._streams[stream]
        known.pop("lag_ms", None)
        if "delay_ms" in known:
            known["delay_ms"] = [round(it + earlier_ms, 2) for it in known["delay_ms"]]

    def knows_delay(self, stream: str) -> bool:
        return "delay_ms" in self._streams[stream]

    def guess_delay(self, stream: str, delay_ms: float) -> None:
        """From the idle rig, to stand until the first good takes."""
        self._streams[stream]["delay_ms"] = [max(0.0, round(delay_ms, 2))]

    def learn(self, episode: Episode) -> None:
        if episode.interrupted or not episode.qa or episode.verdict == "fail":
            return
        for measure, by_stream in episode.qa.measures.items():
            for stream in by_stream.keys() & self._streams.keys():
                known = self._streams[stream]
                values = [*known.get(measure, []), by_stream[stream]]
                if measure == "lag_ms":
                    known[measure] = values[-_LAG_TAKES:]
                elif measure in ("delay_ms", "servo_ms"):
                    known[measure] = values[:_SETTLED_AFTER_TAKES]
        if episode.outcome == "success":
            task = episode.attrs["task"] or ""
            lengths_s = [*self._lengths_s.pop(task, []), round(episode.duration_s, 2)]
            self._lengths_s[task] = lengths_s[-_LENGTH_TAKES:]
            if len(self._lengths_s) > _TASKS:
                del self._lengths_s[next(iter(self._lengths_s))]

    def _medians(self, measure: str, least: int) -> dict[str, float]:
        found = {name: known.get(measure, []) for name, known in self._streams.items()}
        return {name: statistics.median(it) for name, it in found.items() if len(it) >= least}

    def steady_lags_ms(self) -> dict[str, float]:
        """Cameras that were over the limit in most of their last takes."""
        lags_ms = self._medians("lag_ms", 2)
        return {
            name: lag_ms
            for name, lag_ms in lags_ms.items()
            if sum(
                it * lag_ms > 0 and abs(it) > self._limit_ms for it in self._streams[name]["lag_ms"]
            )
            >= 2
        }

    def usual(self, task: str | None) -> dict[str, Any]:
        usual: dict[str, Any] = {
            "delay_ms": self._medians("delay_ms", 1),
            "servo_ms": self._medians("servo_ms", _LEAST_SERVO_TAKES),
            "lag_ms": self.steady_lags_ms(),
        }
        if lengths_s := self._lengths_s.get(task or ""):
            median_s = statistics.median(lengths_s)
            mad_s = statistics.median(abs(it - median_s) for it in lengths_s)
            usual["length"] = {"takes": len(lengths_s), "median_s": median_s, "mad_s": mad_s}
        return usual
