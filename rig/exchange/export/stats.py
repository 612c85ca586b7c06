"""The statistics that LeRobot normalises by, for an episode and for a whole dataset."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from rig.episode.h264 import GROUP_FRAMES
from rig.episode.layout import Times
from rig.episode.stream import Stream

Stats = dict[str, NDArray[Any]]
QUANTILES = {"q01": 0.01, "q10": 0.1, "q50": 0.5, "q90": 0.9, "q99": 0.99}
_SAMPLED_FRAMES = 12


def _quantiles(values: NDArray[Any]) -> Stats:
    return dict(zip(QUANTILES, np.quantile(values, list(QUANTILES.values()), axis=0), strict=True))


def of_numbers(column: NDArray[Any]) -> Stats:
    values = column.reshape(len(column), -1).astype(np.float64)
    stats = {key: getattr(values, key)(axis=0) for key in ("min", "max", "mean", "std")}
    return stats | {"count": np.array([len(values)])} | _quantiles(values)


def pooled(episodes: list[Stats], sample: NDArray[Any]) -> Stats:
    """Quantiles cannot be pooled, so they come from a sample of all rows."""
    each = {key: np.array([stats[key] for stats in episodes]) for key in episodes[0]}
    weights = each["count"] / each["count"].sum()
    mean = (weights * each["mean"]).sum(axis=0)
    variance = (weights * (each["std"] ** 2 + (each["mean"] - mean) ** 2)).sum(axis=0)
    return {
        "min": each["min"].min(axis=0),
        "max": each["max"].max(axis=0),
        "mean": mean,
        "std": np.sqrt(variance),
        "count": each["count"].sum(axis=0),
    } | _quantiles(sample.reshape(len(sample), -1).astype(np.float64))


def colour_shares(stream: Stream, frames: Times) -> NDArray[np.float64]:
    """`[3, 256]`: how common each level is, in key frames spread over the episode."""
    spread = frames[np.linspace(0, len(frames) - 1, _SAMPLED_FRAMES).astype(int)]
    counts = np.zeros((3, 256))
    for index in np.unique(spread - spread % GROUP_FRAMES).tolist():
        image = stream[index]
        counts += [cv2.calcHist([image], [c], None, [256], [0, 256]).ravel() for c in range(3)]
    shares: NDArray[np.float64] = counts / counts[0].sum()
    return shares


def of_colours(shares: NDArray[np.float64], rows: int) -> Stats:
    levels, below = np.arange(256) / 255, shares.cumsum(axis=1)
    mean = shares @ levels
    stats = {
        "min": levels[(shares > 0).argmax(axis=1)],
        "max": levels[::-1][(shares[:, ::-1] > 0).argmax(axis=1)],
        "mean": mean,
        "std": np.sqrt((shares * (levels - mean[:, None]) ** 2).sum(axis=1)),
        **{key: levels[(below >= share).argmax(axis=1)] for key, share in QUANTILES.items()},
    }
    return {key: it.reshape(3, 1, 1) for key, it in stats.items()} | {"count": np.array([rows])}


def as_lists(stats: dict[str, Stats]) -> dict[str, dict[str, Any]]:
    return {name: {key: it.tolist() for key, it in each.items()} for name, each in stats.items()}
