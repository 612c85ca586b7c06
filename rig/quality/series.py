"""Small sums over time series, which many rules share."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]
Series = tuple[Floats, Floats]
"""Increasing times in seconds, and a value or a row of values for each."""


def runs(mask: Mask) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Returns the first and the last index of each run of True."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False))
    return edges[::2], edges[1::2] - 1


def longest_run(mask: Mask, at: NDArray[Any]) -> tuple[int, int] | None:
    """Returns the first and last index of the run that spans the most of `at`."""
    if not mask.any():
        return None
    firsts, lasts = runs(mask)
    best = (at[lasts] - at[firsts]).argmax()
    return int(firsts[best]), int(lasts[best])


def resample(series: Series, grid_s: Floats) -> Floats:
    times_s, values = series
    return np.stack([np.interp(grid_s, times_s, column) for column in values.T], axis=1)


def in_force(series: Series, at_s: Floats) -> Floats:
    """Returns the latest values at each moment, or before the first sample, that one's."""
    times_s, values = series
    return np.take(values, np.searchsorted(times_s, at_s, side="right") - 1, axis=0, mode="clip")


def neighbours(values: NDArray[Any], reach: int) -> Floats:
    """Returns for each value the largest of the `reach` values on either side of it."""
    padded, count = np.concatenate([np.zeros(reach), values, np.zeros(reach)]), len(values)
    others = [padded[first : first + count] for first in range(2 * reach + 1) if first != reach]
    largest: Floats = np.maximum.reduce(others)
    return largest


def quantile(values: NDArray[Any], share: Any) -> Any:
    """Returns a quantile of each column. NumPy's own is slow on short arrays."""
    return np.sort(values, axis=0)[np.multiply(share, len(values)).astype(int)]
