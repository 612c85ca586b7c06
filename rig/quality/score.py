"""A score from 0 to 1, for ranking takes of one task. It decides nothing."""

import numpy as np

from rig.episode.qa import Score
from rig.episode.reader import EpisodeReader
from rig.quality.series import resample
from rig.quality.signals import TakeSignals

_GRID_S = 0.1  # coarse enough that an encoder's steps do not count as jerk
_STILL_PER_S = 1.0  # in `noticeable` moves
_HALF_SCORE_PER_S2 = 100.0


def _timing(episode: EpisodeReader, signals: TakeSignals) -> float | None:
    states = [
        trace for trace in signals.paced if trace.has_real_times and trace.spec.role == "state"
    ]
    offsets_ns = np.abs([episode.steps.offset_ns(trace.name) for trace in states])
    if not np.isfinite(offsets_ns).any():
        return None
    worst_ms = np.nan_to_num(offsets_ns).max(axis=0).mean() / 1e6
    return float(max(0, 1 - worst_ms / signals.profile.desync_ms))


def score(episode: EpisodeReader, signals: TakeSignals) -> Score:
    """Returns the mean of the parts that can be told."""
    valid = episode.steps.valid
    parts = {"timing": _timing(episode, signals), "completeness": valid.mean() if len(valid) else 0}
    parts |= {"jerk": None, "idle": None}
    jerk_per_s2, grid_s = None, np.arange(0, signals.to_s, _GRID_S)
    if signals.joint_states and len(grid_s) > 4:
        moves = [
            resample(state.series, grid_s) / state.noticeable for state in signals.joint_states
        ]
        speed = np.diff(np.nan_to_num(np.concatenate(moves, axis=1)), axis=0) / _GRID_S
        parts["idle"] = (np.abs(speed).max(axis=1) > _STILL_PER_S).mean()
        if speed.any():
            jerk_per_s2 = float(
                np.linalg.norm(np.diff(speed, 2, axis=0)) / np.linalg.norm(speed) / _GRID_S**2
            )
            parts["jerk"] = 1 / (1 + jerk_per_s2 / _HALF_SCORE_PER_S2)
    return Score(
        round(float(np.mean([part for part in parts.values() if part is not None])), 3),
        {name: None if part is None else round(float(part), 3) for name, part in parts.items()},
        jerk_per_s2 and round(jerk_per_s2, 1),
    )
