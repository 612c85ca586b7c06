"""Chooses the episode's steps, and for each step the sample of every stream."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rig.episode.layout import PRE_ROLL_NS, Times
from rig.episode.stream import Stream
from rig.streams import PER_RADIAN, RATE_TOLERANCE, StreamSpec

NO_SAMPLE = -1
_MIN_REACH_NS = 25_000_000  # a fast stream's jitter should not void a step
_TIE_NS = 4_000_000
_CATCH_UP_NS = 250_000_000


class StepTable(NamedTuple):
    t_ns: Times
    valid: NDArray[np.bool_]
    indices: dict[str, Times]


def median(values: NDArray[Any]) -> float:
    """Returns the upper median. NumPy's costs ten times as much on short arrays."""
    return float(np.partition(values, len(values) // 2)[len(values) // 2])


def slots(t_ns: NDArray[Any], period_ns: float) -> Times:
    """Returns each sample's number in its device's sequence, counting missing samples too.

    A late sample that its successors catch up with is jitter; only lasting lateness is a gap.
    """
    lateness = (t_ns - t_ns[0]) / period_ns - np.arange(len(t_ns))
    lasting, ahead = lateness, 1
    while ahead < max(4, _CATCH_UP_NS / period_ns):  # a running minimum, by doubling
        lasting[:-ahead] = np.minimum(lasting[:-ahead], lasting[ahead:])
        ahead *= 2
    missing: Times = np.rint(np.diff(lasting, prepend=lasting[0])).clip(min=0).astype(np.int64)
    return np.arange(len(t_ns)) + np.cumsum(missing)


def _ticks(
    frames_ns: Times, camera_hz: float, rate_hz: float, start_ns: int, stop_ns: int
) -> tuple[Times, Times]:
    """Returns the steps' times, and the reference frame of each."""
    period_ns = 1e9 / camera_hz
    if len(frames_ns) > 8 and (usual_ns := median(np.diff(frames_ns))) > 0:
        if abs(usual_ns / period_ns - 1) > 0.1:  # it does not run at its declared rate
            camera_hz = 1e9 / usual_ns
        period_ns = usual_ns
    stride = camera_hz / rate_hz
    if (
        abs(stride - round(stride)) < RATE_TOLERANCE * stride
    ):  # follow a 29.97 Hz camera frame for frame
        stride = round(stride)

    slot = slots(frames_ns, period_ns)
    since_ns = frames_ns - start_ns  # small enough for float64 to hold exactly
    # Continue the ticks over a camera that was silent at either end of the take.
    before = max(0, int(since_ns[0] / period_ns))
    after = max(0, int((stop_ns - frames_ns[-1]) / period_ns - 0.5))
    known_slots = [-before - 1, *slot, slot[-1] + after + 1]
    known_ns = [
        since_ns[0] - (before + 1) * period_ns,
        *since_ns,
        since_ns[-1] + (after + 1) * period_ns,
    ]
    first = -before + int(np.searchsorted(since_ns, 0) and np.ceil(np.interp(0, since_ns, slot)))
    places = first + np.arange(0, slot[-1] + after + 1 - first, stride)
    whole = np.floor(places + 0.5).astype(np.int64)
    # Where the camera is slower than the steps, a frame serves only the step nearest to it.
    fresh = (-stride / 2 <= places - whole) & (places - whole < stride / 2)
    frame = np.searchsorted(slot, whole).clip(max=len(slot) - 1)
    ticks_ns = np.interp(np.where(fresh, whole, places), known_slots, known_ns)
    t_ns = start_ns + np.rint(ticks_ns).astype(np.int64)
    inside = (t_ns >= start_ns) & (t_ns <= stop_ns)
    return t_ns[inside], np.where(fresh & (slot[frame] == whole), frame, NO_SAMPLE)[inside]


def nearest(samples_ns: NDArray[Any], at_ns: NDArray[Any]) -> Times:
    """Returns indices into the sorted, non-empty `samples_ns`."""
    later = np.searchsorted(samples_ns, at_ns).clip(max=len(samples_ns) - 1)
    earlier = (later - 1).clip(min=0)
    return np.where(at_ns - samples_ns[earlier] <= samples_ns[later] - at_ns, earlier, later)


def _nearest_frames(frames_ns: Times, at_ns: Times) -> Times:
    """A camera half a period off the steps would, by jitter alone, repeat and skip frames.

    So where two frames are about as near, a step takes the same side as the step before.
    """
    later = np.searchsorted(frames_ns, at_ns).clip(max=len(frames_ns) - 1)
    earlier = (later - 1).clip(min=0)
    lead_ns = (frames_ns[later] - at_ns) - (at_ns - frames_ns[earlier])
    decided = np.maximum.accumulate(np.arange(len(at_ns)) * (np.abs(lead_ns) > _TIE_NS))
    return np.where(lead_ns[decided] >= 0, earlier, later)


def _in_force(samples_ns: Times, at_ns: Times) -> Times:
    return np.searchsorted(samples_ns, at_ns, side="right") - 1


def _answering(commands_ns: Times, state_ns: Times, period_ns: float) -> Times:
    """Picks the first command at or after each state, within a period; else the one in force."""
    first = np.searchsorted(commands_ns, state_ns)
    wait_ns = commands_ns[first.clip(max=len(commands_ns) - 1)] - state_ns
    return np.where((wait_ns >= 0) & (wait_ns < period_ns), first, first - 1)


def _reach_ns(rate_hz: float) -> float:
    return max(0.75e9 / rate_hz, _MIN_REACH_NS)


def build_steps(
    times: Mapping[str, Times],
    specs: Mapping[str, StreamSpec],
    reference: str | None,
    rate_hz: float,
    start_ns: int,
    stop_ns: int,
) -> StepTable:
    # Callers' timestamps are stored as given, so they may be out of order or years away.
    order = {name: np.argsort(t_ns, kind="stable") for name, t_ns in times.items()}
    ordered = {name: times[name][order[name]] for name in times}
    picks: dict[str, Times] = {}

    steps_ns = start_ns + np.arange(0, stop_ns - start_ns, 1e9 / rate_hz).astype(np.int64)
    if reference is not None:
        low, high = np.searchsorted(ordered[reference], [start_ns - PRE_ROLL_NS, stop_ns + 1])
        if high > low and ordered[reference][high - 1] >= start_ns:
            camera_hz = specs[reference].rate_hz or rate_hz
            frames_ns = ordered[reference][low:high]
            steps_ns, frame = _ticks(frames_ns, camera_hz, rate_hz, start_ns, stop_ns)
            picks[reference] = np.where(frame == NO_SAMPLE, NO_SAMPLE, frame + low)

    for name in sorted(times.keys() - picks.keys(), key=lambda name: specs[name].role != "state"):
        spec, samples_ns = specs[name], ordered[name]
        if not len(samples_ns):
            picks[name] = np.full(len(steps_ns), NO_SAMPLE)
        elif spec.role in ("command", "requested"):
            state, state_ns = spec.drives or "", steps_ns
            if state in ordered and len(ordered[state]) and specs[state].rate_hz:
                state_ns = np.where(picks[state] >= 0, ordered[state][picks[state]], steps_ns)
            loop_hz = spec.rate_hz or (state in specs and specs[state].rate_hz) or rate_hz
            picks[name] = _answering(samples_ns, state_ns, 1e9 / loop_hz)
        elif spec.rate_hz is None:
            picks[name] = _in_force(samples_ns, steps_ns)
        else:
            pick = (_nearest_frames if spec.is_image else nearest)(samples_ns, steps_ns)
            near = np.abs(samples_ns[pick] - steps_ns) <= _reach_ns(spec.rate_hz)
            picks[name] = np.where(near, pick, NO_SAMPLE)

    valid = np.ones(len(steps_ns), bool)
    count = len(steps_ns)
    for name, spec in specs.items():
        if spec.rate_hz and not spec.optional:
            valid &= picks[name] >= 0
            # At the very end the nearest sample may lie beyond the stop. That is no gap.
            cut_off = (picks[name] < 0) & (stop_ns - steps_ns < _reach_ns(spec.rate_hz))
            count = min(count, int(np.argmax(cut_off)) if cut_off.any() else count)
    index = {name: np.append(order[name], NO_SAMPLE)[picks[name][:count]] for name in times}
    return StepTable(steps_ns[:count], valid[:count], index)


def measured_instead(
    streams: Mapping[str, Stream],
    command: str,
    index_of: Callable[[str], Times],
    steps: Sequence[int] | Times,
) -> NDArray[Any] | None:
    """Returns what stands for a command of events before its first: the state that it drives.

    The values are in the command's names and units. None if the state cannot be put so.
    """
    sent = streams[command].spec
    if sent.rate_hz or not sent.is_command or not sent.drives or sent.drives not in streams:
        return None
    state = streams[sent.drives]
    measured = dict(zip(state.spec.names, state.spec.units, strict=True))
    names = state.spec.names if len(sent.names) == len(measured) == 1 else sent.names
    if not measured.keys() >= set(names) or ((samples := index_of(state.name)[steps]) < 0).any():
        return None
    scales = []
    for name, unit in zip(names, sent.units, strict=True):
        if unit != measured[name] and not {unit, measured[name]} <= PER_RADIAN.keys():
            return None
        scales.append(PER_RADIAN.get(unit, 1) / PER_RADIAN.get(measured[name], 1))
    return np.asarray(state[samples][:, list(map(state.spec.names.index, names))] * scales)
