"""Measures delays from the signals themselves, where timestamps cannot show them.

A picture changes faster while the arm moves faster. The lag is the shift at which a non-negative
mix of the joints' speeds best explains a camera's change from frame to frame.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rig.episode.qa import LagCurve
from rig.episode.steps import median
from rig.quality.series import Floats, Series, resample

_GRID_S = 0.01
_REACH = 30  # in grid steps: lags up to 300 ms either way
_SPEED_STEPS = 3  # speed over 60 ms, which cancels a codec's or a slow camera's two-frame beat
_TREND_STEPS = 33
_BLOCKS = 6
_LONGEST_PERIOD_S = 0.12  # at 5 fps the error is as large as the limit
_LONGEST_S, _SHORTEST_S = 60.0, 3.0
_MOST_ERROR_MS, _RIVAL_SHARE = 20.0, 0.9
# Unrelated motions correlate by chance, the more so the shorter the take.
_CHANCE_IN_ONE_S, _LEAST_CONFIDENCE = 1.1, 0.2
# How far a pooled curve's peak must stand above all that lies 100 ms or more from it.
_RIVAL_STEPS, _MARGIN_IN_ONE_S, _LEAST_MARGIN = 10, 0.45, 0.05


class Lag(NamedTuple):
    lag_ms: float
    """Positive when the second signal is late."""
    error_ms: float
    """A standard error, from leaving out each sixth of the take."""
    confidence: float
    """The correlation on parts that were left out of the fit."""


class LagEvidence(NamedTuple):
    """What one take says of a camera's lag."""

    curve: LagCurve
    lag: Lag | None
    """None where the take alone cannot tell."""


def _moving_mean(signal: Floats, steps: int) -> Floats:
    padded = np.pad(signal, ((steps // 2 + 1, steps // 2), (0, 0)), "edge").cumsum(axis=0)
    return (padded[steps:] - padded[:-steps]) / steps


def _bursts(travelled: Floats) -> Floats:
    """Returns changes of speed. The root keeps one fast move from deciding all."""
    speed = np.sqrt((travelled[2 * _SPEED_STEPS :] - travelled[: -2 * _SPEED_STEPS]).clip(min=0))
    return speed - _moving_mean(_moving_mean(speed, _TREND_STEPS), _TREND_STEPS)


def _grid_s(*all_series: Series) -> Floats | None:
    """Returns a grid over the time that all cover; of a long take, over its middle."""
    if any(len(times_s) < 2 for times_s, _ in all_series):
        return None
    first_s = max(times_s[0] for times_s, _ in all_series)
    last_s = min(times_s[-1] for times_s, _ in all_series)
    spare_s = max(0, last_s - first_s - _LONGEST_S) / 2
    if last_s - first_s < _SHORTEST_S:
        return None
    return np.arange(first_s + spare_s, last_s - spare_s, _GRID_S)


def _non_negative_fit(gram: Floats, cross: Floats) -> Floats:
    """Solves least squares for many right-hand sides, dropping joints of negative weight."""
    active, identity = cross > 0, np.eye(cross.shape[-1])
    while True:
        both = active[..., :, None] & active[..., None, :]
        system = np.where(both, gram[..., None, :, :], identity) + 1e-6 * identity
        weights: Floats = np.linalg.solve(system, (cross * active)[..., None])[..., 0]
        if (weights >= 0).all():
            return weights
        active &= weights > 0


def _peak_ms(scores: Floats) -> float:
    """Finds the peak between the grid's points, by a parabola."""
    best = int(np.clip(scores.argmax(), 1, len(scores) - 2))
    before, at, after = scores[best - 1 : best + 2]
    bend = min(before - 2 * at + after, -1e-12)
    return float((best - _REACH + np.clip((before - after) / (2 * bend), -1, 1)) * _GRID_S * 1e3)


def _stands_alone(scores: Floats) -> bool:
    """Rhythmic motion matches itself a beat later, so a rival peak means that we cannot tell."""
    padded = np.pad(scores, 1, constant_values=-1)
    peaks = np.sort(scores[(scores > padded[:-2]) & (scores >= padded[2:])])
    inside = 0 < scores.argmax() < len(scores) - 1
    return bool(inside and (len(peaks) < 2 or peaks[-2] < _RIVAL_SHARE * peaks[-1]))


def camera_lag(motion: Series, joints: Sequence[Series]) -> LagEvidence | None:
    """`motion` is each frame's change from the one before. None if either hardly changes."""
    grid_s = _grid_s(motion, *joints) if joints else None
    if grid_s is None or median(np.diff(motion[0])) > _LONGEST_PERIOD_S:
        return None
    angles = np.concatenate([resample(series, grid_s) for series in joints], axis=1)
    speeds = _bursts(np.abs(np.diff(angles, axis=0, prepend=angles[:1])).cumsum(axis=0))
    seen = _bursts(resample((motion[0], motion[1].cumsum()[:, None]), grid_s))[:, 0]
    length = (len(seen) - 2 * _REACH) // _BLOCKS * _BLOCKS
    speeds = speeds[_REACH : _REACH + length]
    sizes = np.linalg.norm(speeds, axis=0)
    speeds = speeds[:, sizes > 1e-9] / sizes[sizes > 1e-9]
    if not speeds.size or not seen.std() > 1e-9:
        return None

    # Sums per block, so that each fit without one block is a subtraction.
    x = speeds.reshape(_BLOCKS, -1, speeds.shape[1])
    shifted = sliding_window_view(seen, length)[: 2 * _REACH + 1]
    y = shifted.reshape(len(shifted), _BLOCKS, -1).transpose(1, 0, 2)
    gram, cross, power = x.transpose(0, 2, 1) @ x, y @ x, np.einsum("bli,bli->bl", y, y)
    fit_gram, fit_cross, fit_power = (
        np.concatenate([part.sum(axis=0) - part, part.sum(axis=0)[None]])
        for part in (gram, cross, power)
    )
    weights = _non_negative_fit(fit_gram, fit_cross)
    scores = np.sqrt((weights * fit_cross).sum(axis=-1).clip(min=0) / (fit_power + 1e-18))

    block, best = np.arange(_BLOCKS), scores[:-1].argmax(axis=1)
    predicted, actual = np.einsum("bij,bj->bi", x, weights[block, best]), y[block, best]
    size = np.linalg.norm(predicted) * np.linalg.norm(actual) + 1e-18
    error_ms = np.std([_peak_ms(row) for row in scores[:-1]]) * np.sqrt(_BLOCKS - 1)
    lag = Lag(_peak_ms(scores[-1]), float(error_ms), float((predicted * actual).sum() / size))
    curve = LagCurve(round(len(grid_s) * _GRID_S, 2), (scores[-1] ** 2).round(3).tolist())
    least = max(_LEAST_CONFIDENCE, _CHANCE_IN_ONE_S / np.sqrt(curve.seconds))
    sure = lag.confidence >= least and lag.error_ms <= _MOST_ERROR_MS
    return LagEvidence(curve, lag if sure and _stands_alone(scores[-1]) else None)


def pooled(curves: Sequence[LagCurve]) -> LagCurve:
    """Returns the mean of several takes' curves, in which their chance peaks cancel."""
    seconds = [curve.seconds for curve in curves]
    scores = np.average([curve.scores for curve in curves], axis=0, weights=seconds)
    return LagCurve(round(sum(seconds), 2), scores.round(3).tolist())


def clear_lag_ms(curve: LagCurve) -> float | None:
    """Returns the peak of a pooled curve, unless chance might have made it."""
    scores = np.array(curve.scores)
    rivals = scores[np.abs(np.arange(len(scores)) - scores.argmax()) >= _RIVAL_STEPS]
    least = max(_LEAST_MARGIN, _MARGIN_IN_ONE_S / np.sqrt(curve.seconds))
    is_clear = scores.max() - rivals.max() >= least and _stands_alone(scores)
    return _peak_ms(scores) if is_clear else None


def servo_lag_ms(command: Series, state: Series) -> float | None:
    """Returns how far the joints trail their commands."""
    grid_s = _grid_s(command, state)
    if grid_s is None:
        return None
    asked, done = (resample(series, grid_s) for series in (command, state))
    asked, done = (path[2 * _SPEED_STEPS :] - path[: -2 * _SPEED_STEPS] for path in (asked, done))
    asked = asked[_REACH:-_REACH]
    cross = sum(np.correlate(late, early) for late, early in zip(done.T, asked.T, strict=True))
    power = np.correlate((done**2).sum(axis=1), np.ones(len(asked)))
    scores = cross / (np.sqrt(power.clip(min=0)) * np.linalg.norm(asked) + 1e-18)
    return _peak_ms(scores) if scores.max() > 0.8 and _stands_alone(scores) else None
