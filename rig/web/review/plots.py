"""An episode's joints and other numbers, as curves and as values at each step."""

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import batched

import numpy as np
from msgspec import Struct

from rig.episode.reader import EpisodeReader
from rig.episode.stream import Stream
from rig.errors import DamagedError
from rig.web.frame_times import Floats, times_s
from rig.web.review.playback import GAP_PERIODS

COLOURS = 8
"""As many as the page has, and so the most names in one plot."""
_BUCKETS = 1500
_LIMB = re.compile(r"left|right|hand|finger|thumb|leg|hip|knee|ankle")
_PARTS = {"finger": "hand", "thumb": "hand", "hip": "leg", "knee": "leg", "ankle": "leg"}

Columns = list[list[float]]
"""JSON has null for what is not finite."""


class Curves(Struct):
    t_s: list[float]
    values: Columns
    gaps_s: list[tuple[float, float]]
    held: bool
    """Each value lasts until the next."""


class Line(Struct):
    stream: str
    column: int
    name: str
    commanded: bool


class Plot(Struct):
    title: str
    gripper: bool
    unit: str
    lines: list[Line]


class Plots(Struct):
    curves: dict[str, Curves]
    plots: list[Plot]
    errors: list[str]


def _columns(values: Floats) -> Columns:
    return [[float(f"{value:.5g}") for value in column] for column in values.T.tolist()]


def _thinned(t_s: Floats, values: Floats) -> tuple[Floats, Floats]:
    """Returns the least and the most of each run of samples, so that no spike is lost."""
    if len(t_s) <= 2 * _BUCKETS:
        return t_s, values
    firsts = np.linspace(0, len(t_s), _BUCKETS, endpoint=False).astype(int)
    lasts = np.append(firsts[1:], len(t_s)) - 1
    low, high = np.fmin.reduceat(values, firsts), np.fmax.reduceat(values, firsts)
    rising = values[firsts] <= values[lasts]
    pairs = np.stack([np.where(rising, low, high), np.where(rising, high, low)], axis=1)
    return t_s[np.stack([firsts, lasts], axis=1)].ravel(), pairs.reshape(2 * _BUCKETS, -1)


def _curves(episode: EpisodeReader, stream: Stream) -> Curves:
    rate_hz, t_s = stream.spec.rate_hz, times_s(episode, stream)
    gaps = np.diff(t_s) * (rate_hz or 0) > GAP_PERIODS
    gaps_s = list(zip(t_s[:-1][gaps].tolist(), t_s[1:][gaps].tolist(), strict=True))
    thin_s, values = _thinned(t_s, stream[:])
    return Curves(thin_s.round(4).tolist(), _columns(values), gaps_s, held=not rate_hz)


def _split(plot: Plot) -> Iterator[Plot]:
    """Yields plots in which each name has its own colour: by limb, where the names tell it."""
    names = list(dict.fromkeys(line.name for line in plot.lines))
    limbs: dict[str, list[str]] = {}
    for name in names:
        words = _LIMB.findall(name.lower()) if len(names) > COLOURS else []
        limb = " ".join(dict.fromkeys(_PARTS.get(word, word) for word in words))
        limbs.setdefault(limb, []).append(name)
    for limb, members in limbs.items():
        count = math.ceil(len(members) / COLOURS)
        for batch in batched(members, math.ceil(len(members) / count), strict=False):
            lines = [line for line in plot.lines if line.name in batch]
            yield Plot(f"{plot.title} {limb}".strip(), plot.gripper, plot.unit, lines)


def plots(episode: EpisodeReader) -> Plots:
    """Returns plots by stream and unit, with grippers apart, and commands over their states."""
    specs = {name: stream.spec for name, stream in episode.streams.items()}
    curves, errors = {}, []
    lines: dict[tuple[str, bool, str], list[Line]] = {}
    for name in sorted(specs, key=lambda name: specs[name].role not in ("state", None)):
        if (spec := specs[name]).is_image:
            continue
        try:
            curves[name] = _curves(episode, episode.streams[name])
        except DamagedError as error:
            errors.append(str(error))
            continue
        commanded = spec.role in ("command", "requested")
        title = spec.drives if commanded and spec.drives else name
        for column, (label, unit) in enumerate(zip(spec.names, spec.units, strict=True)):
            line = Line(name, column, label, commanded)
            lines.setdefault((title, spec.is_gripper(label), unit), []).append(line)
    whole = [Plot(*key, members) for key, members in lines.items()]
    # Joints first, and then grippers, which must not hide below a pose's or an IMU's plots.
    whole.sort(
        key=lambda plot: (not plot.gripper and specs[plot.title].kind != "joints", plot.gripper)
    )
    return Plots(curves, [part for plot in whole for part in _split(plot)], errors)


def values(episode: EpisodeReader, first: int, count: int) -> dict[str, Columns]:
    """Returns what some steps hold of each stream of numbers. A thinned curve cannot tell that."""
    found = {}
    for name, stream in episode.streams.items():
        if not stream.spec.is_image:
            with suppress(DamagedError):  # its plot says so
                samples = episode.steps.index(name)[first : first + count]
                numbers = np.full((len(samples), len(stream.spec.names)), np.nan)
                numbers[samples >= 0] = stream[samples[samples >= 0]]
                found[name] = _columns(numbers)
    return found
