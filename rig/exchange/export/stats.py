"""The statistics that LeRobot normalises by, for an episode and for a whole dataset."""

from itertools import accumulate
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from rig.episode.h264 import GROUP_FRAMES
from rig.episode.layout import Times
from rig.episode.stream import Stream
from rig.exchange.export.framing import picture
from rig.exchange.export.options import Fit
from rig.exchange.export.rows import Arrays
from rig.streams import StreamSpec

FeatureStats = dict[str, dict[str, list[Any]]]
"""By feature, and then by statistic."""
_QUANTILES = {"q01": 0.01, "q10": 0.1, "q50": 0.5, "q90": 0.9, "q99": 0.99}
_QUANTILE_ROWS = 500_000
_SAMPLED_FRAMES = 12
_COLOR_LEVELS = np.arange(256) / 255


def color_histogram(
    stream: Stream, frames: Times, spec: StreamSpec, fit: Fit
) -> NDArray[np.float64]:
    """Returns `[3, 256]`: the share of each level, in key frames spread over the episode."""
    spread = frames[np.linspace(0, len(frames) - 1, _SAMPLED_FRAMES).astype(int)]
    counts = np.zeros((3, 256))
    for index in np.unique(spread - spread % GROUP_FRAMES).tolist():
        image = picture(stream, index, spec, fit)
        counts += [cv2.calcHist([image], [c], None, [256], [0, 256]).ravel() for c in range(3)]
    shares: NDArray[np.float64] = counts / counts[0].sum()
    return shares


def _of_images(shares: NDArray[np.float64], levels: NDArray[np.float64]) -> Arrays:
    below, mean = shares.cumsum(axis=1), shares @ levels
    stats = {
        "min": levels[(shares > 0).argmax(axis=1)],
        "max": levels[::-1][(shares[:, ::-1] > 0).argmax(axis=1)],
        "mean": mean,
        "std": np.sqrt((shares * (levels - mean[:, None]) ** 2).sum(axis=1)),
        **{key: levels[(below >= share).argmax(axis=1)] for key, share in _QUANTILES.items()},
    }
    return {key: channels.reshape(-1, 1, 1) for key, channels in stats.items()}


def _quantiles(table: NDArray[np.float64]) -> Arrays:
    # What `np.quantile` gives, which would be the largest cost of an append.
    ordered = np.array(table.T, np.float32, order="C")  # the values are float32 already
    ordered.sort()
    places = np.array([*_QUANTILES.values()]) * (len(table) - 1)
    below, above = ordered.T[places.astype(int)], ordered.T[np.ceil(places).astype(int)]
    found = below + (above - below) * (places % 1)[:, None]
    return dict(zip(_QUANTILES, found, strict=True))


class DatasetStats:
    """Gathers the statistics episode by episode, of all columns of numbers as one table."""

    def __init__(self, total_rows: int, depth_levels: Arrays) -> None:
        """`depth_levels` has the distance of each code, for each feature of depth."""
        self._levels = depth_levels
        self._rows, self._stride = total_rows, -(-total_rows // _QUANTILE_ROWS)
        self._ends: dict[str, int] = {}
        self._episodes: list[Arrays] = []
        self._shares: list[float] = []
        self._sample: list[NDArray[np.float64]] = []  # quantiles cannot be pooled
        self._histograms: Arrays = {}

    def _by_feature(self, numbers: Arrays, histograms: Arrays, rows: int) -> FeatureStats:
        lists = {name: values.tolist() for name, values in numbers.items()}
        features, start = {}, 0
        for key, end in self._ends.items():
            features[key], start = {name: own[start:end] for name, own in lists.items()}, end
        for key, shares in histograms.items():
            found = _of_images(shares, self._levels.get(key, _COLOR_LEVELS))
            features[key] = {name: own.tolist() for name, own in found.items()}
        return {key: stats | {"count": [rows]} for key, stats in features.items()}

    def add(self, columns: Arrays, histograms: Arrays) -> FeatureStats:
        """Returns the episode's own."""
        table = np.column_stack(list(columns.values())).astype(np.float64)
        ends = accumulate(column[0].size for column in columns.values())
        self._ends = dict(zip(columns, ends, strict=True))
        own = {name: getattr(table, name)(axis=0) for name in ("min", "max", "mean", "std")}
        self._episodes.append(own)
        self._shares.append(len(table) / self._rows)
        self._sample.append(table[:: self._stride])
        for key, shares in histograms.items():
            self._histograms[key] = self._histograms.get(key, 0) + shares * self._shares[-1]
        return self._by_feature(own | _quantiles(table), histograms, len(table))

    def total(self) -> FeatureStats:
        each = {name: np.array([own[name] for own in self._episodes]) for name in self._episodes[0]}
        mean = self._shares @ each["mean"]
        variance = self._shares @ (each["std"] ** 2 + (each["mean"] - mean) ** 2)
        pooled = {"min": each["min"].min(axis=0), "max": each["max"].max(axis=0)}
        pooled |= {"mean": mean, "std": np.sqrt(variance)} | _quantiles(np.vstack(self._sample))
        return self._by_feature(pooled, self._histograms, self._rows)
