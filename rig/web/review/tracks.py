"""An episode's frame times and curves, in seconds from the start of the take."""

import math
from typing import Any

import numpy as np

from rig.catalog.episode import Episode
from rig.episode.stream import Stream
from rig.errors import DamagedError
from rig.web.frame_times import TICKS_PER_S, Floats, frame_ticks, times_s
from rig.web.videos import depth_range_m

_BUCKETS = 1500
_GAP_PERIODS = 2.5


def _camera(episode: Episode, stream: Stream) -> dict[str, Any]:
    spec = stream.spec
    camera = {"name": stream.name, "kind": spec.kind, "width": spec.width, "height": spec.height}
    if not len(stream):
        return camera | {"error": "no frames were recorded"}
    try:
        return camera | {
            "t_s": (frame_ticks(episode, stream) / TICKS_PER_S).round(6).tolist(),
            "frame_of_step": episode.steps.index(stream.name).tolist(),
            "gap_s": _GAP_PERIODS / spec.rate_hz if spec.rate_hz else None,
            "preview": stream.attrs["encoding"] != "h264",
            "range_m": depth_range_m(stream) if spec.kind == "depth" else None,
        }
    except DamagedError as error:
        return camera | {"error": str(error)}


def cameras(episode: Episode) -> dict[str, Any]:
    return {
        "steps_s": ((episode.steps.t_ns - episode.attrs["start_ns"]) / 1e9).tolist(),
        "cameras": [_camera(episode, it) for it in episode.streams.values() if it.spec.is_image],
    }


def _thinned(t_s: Floats, values: Floats) -> tuple[Floats, Floats]:
    """The least and the most of each run of samples, so that no spike is lost."""
    if len(t_s) <= 2 * _BUCKETS:
        return t_s, values
    firsts = np.linspace(0, len(t_s), _BUCKETS, endpoint=False).astype(int)
    lasts = np.append(firsts[1:], len(t_s)) - 1
    low, high = np.fmin.reduceat(values, firsts), np.fmax.reduceat(values, firsts)
    rising = values[firsts] <= values[lasts]
    pairs = np.stack([np.where(rising, low, high), np.where(rising, high, low)], axis=1)
    return t_s[np.stack([firsts, lasts], axis=1)].ravel(), pairs.reshape(2 * _BUCKETS, -1)


def _curves(episode: Episode, stream: Stream) -> dict[str, Any]:
    spec, t_s = stream.spec, times_s(episode, stream)
    gaps = np.flatnonzero(np.diff(t_s) * (spec.rate_hz or 0) > _GAP_PERIODS)
    thin_s, values = _thinned(t_s, stream[:])
    return {
        "t_s": thin_s.round(4).tolist(),
        "values": [
            [float(f"{it:.5g}") if math.isfinite(it) else None for it in column]
            for column in values.T.tolist()
        ],
        "gaps_s": [[t_s[at], t_s[at + 1]] for at in gaps],
        "held": not spec.rate_hz,
    }


def plots(episode: Episode) -> dict[str, Any]:
    """A plot per stream and unit, with grippers apart, and commands over their states."""
    specs = {name: it.spec for name, it in episode.streams.items() if not it.spec.is_image}
    curves, errors = {}, []
    panels: dict[tuple[str, bool, str], list[dict[str, Any]]] = {}
    for name, spec in sorted(specs.items(), key=lambda it: it[1].role not in ("state", None)):
        try:
            curves[name] = _curves(episode, episode.streams[name])
        except DamagedError as error:
            errors.append(str(error))
            continue
        commanded = spec.role in ("command", "requested")
        owner = (commanded and specs[name].drives) or name
        for column, (label, unit) in enumerate(zip(spec.names, spec.units, strict=True)):
            line = {"stream": name, "column": column, "name": label, "commanded": commanded}
            panels.setdefault((owner, spec.is_gripper(label), unit), []).append(line)
    # Joints first, and then grippers, which must not hide below a pose's or an IMU's plots.
    order = sorted(panels, key=lambda it: (not it[1] and specs[it[0]].kind != "joints", it[1]))
    return {
        "curves": curves,
        "errors": errors,
        "panels": [
            {
                "title": owner,
                "gripper": gripper,
                "unit": unit,
                "lines": panels[owner, gripper, unit],
            }
            for owner, gripper, unit in order
        ],
    }
