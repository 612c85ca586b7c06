"""A score from 0 to 1, for ranking takes of one task. It decides nothing."""

from typing import Any

import numpy as np

from rig.episode.reader import EpisodeReader
from rig.quality.evidence import TakeSignals
from rig.quality.joints import noticeable
from rig.quality.lag import resample

_GRID_S = 0.1  # coarse enough that an encoder's steps do not count as jerk
_STILL_PER_S = 1.0  # in `noticeable` moves
_HALF_SCORE_PER_S2 = 100.0


def _timing(episode: EpisodeReader, evidence: TakeSignals) -> float | None:
    traces = [it for it in evidence.paced if it.has_real_times and it.spec.role == "state"]
    offsets_ns = np.abs([episode.steps.offset_ns(trace.name) for trace in traces])
    if not np.isfinite(offsets_ns).any():
        return None
    worst_ms = np.nan_to_num(offsets_ns).max(axis=0).mean() / 1e6
    return float(max(0, 1 - worst_ms / evidence.profile.desync_ms))


def score(episode: EpisodeReader, evidence: TakeSignals) -> dict[str, Any]:
    """The mean of the parts that can be told."""
    valid = episode.steps.valid
    parts = {
        "timing": _timing(episode, evidence),
        "completeness": valid.mean() if len(valid) else 0,
    }
    parts |= {"jerk": None, "idle": None}
    jerk_per_s2, grid_s = None, np.arange(0, evidence.to_s, _GRID_S)
    if evidence.joint_states and len(grid_s) > 4:
        moves = [resample(it.series, grid_s) / noticeable(it) for it in evidence.joint_states]
        speed = np.diff(np.nan_to_num(np.concatenate(moves, axis=1)), axis=0) / _GRID_S
        parts["idle"] = (np.abs(speed).max(axis=1) > _STILL_PER_S).mean()
        if speed.any():
            jerk_per_s2 = float(
                np.linalg.norm(np.diff(speed, 2, axis=0)) / np.linalg.norm(speed) / _GRID_S**2
            )
            parts["jerk"] = 1 / (1 + jerk_per_s2 / _HALF_SCORE_PER_S2)
    return {
        "value": round(float(np.mean([part for part in parts.values() if part is not None])), 3),
        "parts": {
            name: None if part is None else round(float(part), 3) for name, part in parts.items()
        },
        "jerk_per_s2": jerk_per_s2 and round(jerk_per_s2, 1),
    }
