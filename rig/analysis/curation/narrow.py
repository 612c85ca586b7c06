"""Whether a batch spreads less than batches usually do."""

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from rig.analysis.curation.comparison import Comparison, Sides
from rig.analysis.curation.landmarks import Landmark
from rig.quality.series import Floats

FALSE_ALARMS = 0.04
"""The share of random batches that are called narrow, by all landmarks together."""
_MATTERS_BELOW = 0.88
_CAUTION = 1.4  # a few runs understate how much sittings differ
_LEAST_SPREAD = 0.03  # of the motion's; where all start alike, none is narrower


class Spread(Struct, frozen=True):
    of: str
    ratio: float
    """Of the batch's spread to the usual one."""
    is_narrow: bool
    narrowest: list[str]
    """The columns that spread least."""


def _log_stds(points: Floats, masks: NDArray[np.float32], floors: Floats) -> Floats:
    counts = masks.sum(axis=1, keepdims=True)
    variances = (masks @ points**2 - (masks @ points) ** 2 / counts) / (counts - 1)
    return np.asarray(np.log(variances.clip(min=0) + floors**2) / 2)


def _spread(name: str, landmark: Landmark, whole: Comparison, share: float) -> Spread | None:
    comparison, count = whole.among(landmark.episodes), len(landmark.episodes)
    if not comparison.is_possible:
        return None
    points = landmark.points.clip(*np.quantile(landmark.points, [0.03, 0.97], axis=0))
    points = points - points.mean(axis=0)
    stds = points[comparison.others].std(axis=0)
    if np.linalg.norm(stds) < _LEAST_SPREAD:
        return None
    # A mean of logs, so that a collapse in a few columns shows beside the others' spread.
    weights, floors = stds / stds.sum(), 0.05 * stds + 1e-6

    def log_ratios(masks: Sides) -> Floats:
        return _log_stds(points, masks[0], floors) - _log_stds(points, masks[1], floors)

    by_column = log_ratios(comparison.masks([comparison.batch], count))[0]
    usual = log_ratios(comparison.shuffled(count)) @ weights
    if runs := comparison.runs:
        # One sitting spreads less than many do, and some sittings less than others.
        of_runs = log_ratios(comparison.masks(runs, count)) @ weights
        by_chance = log_ratios(comparison.shuffled(count, len(runs[0]))) @ weights
        drift = of_runs.mean() - by_chance.mean()
        drifts = drift < -by_chance.std() * (2 / len(runs)) ** 0.5
        extra = max(of_runs.var() - by_chance.var() * (0.7 if drifts else 1.5), 0) ** 0.5
        # A batch that lies among others shares their sittings, so it is excused less.
        extra *= _CAUTION * len(runs[0]) / (len(runs[0]) + comparison.interleaved)
        usual += drifts * drift + extra * np.random.default_rng(0).standard_normal(len(usual))
    ratio = float(np.exp(by_column @ weights - np.median(usual)))
    is_narrow = ratio < _MATTERS_BELOW and (usual <= by_column @ weights).mean() < share
    worst = [i for i in np.argsort(by_column * weights)[:3] if by_column[i] < np.log(0.7)]
    narrowest = [landmark.columns[i] for i in worst] if landmark.columns else []
    return Spread(name, round(ratio, 2), bool(is_narrow), list(dict.fromkeys(narrowest)))


def spreads(landmarks: dict[str, Landmark], comparison: Comparison) -> list[Spread]:
    share = FALSE_ALARMS / len(landmarks)
    found = (_spread(name, one, comparison, share) for name, one in landmarks.items())
    return list(filter(None, found))
