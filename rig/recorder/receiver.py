"""Admits the messages of one stream: one publisher, values that fit, and every loss counted."""

import json
import math
from collections import deque
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rig import tap
from rig.episode.layout import (
    ABSENT,
    NONE_LOST,
    PRE_ROLL_NS,
    WILD_STAMP_NS,
    FrameStats,
    Lost,
    pack_row,
)
from rig.recorder.messages import Complaint
from rig.recorder.pixels import JpegAnalyzer, analyzer_of
from rig.streams import MAX_RATE_HZ, StreamSpec

_OWNER_SILENCE_NS = round(3 * tap.BEAT_PERIOD_S * 1e9)
_KEPT_NS = PRE_ROLL_NS + 100_000_000  # a take starts at the press, a little before we hear of it
_NUMBER_TYPES = {
    order + code: np.dtype(order.replace("@", "=") + code)
    for order in ("", "@", "=", "<", ">")
    for code in "?bBhHiIlLqQefd"
}
_CHANNELS = {"rgb": (3,), "bgr": (3,), "yuyv": (2,), "gray": ()}
_NO_MEASURES = FrameStats(), b""
_FLOOD_HZ = 2 * MAX_RATE_HZ
_FLOOD_PERIOD_NS = 10**9 // _FLOOD_HZ
_BURST_NS = 10 * 10**9  # at that rate, more than the queues release after a stall
_MAX_INFO_DEPTH = 16


@dataclass(slots=True)
class Sample:
    value: NDArray[Any]
    mono_ns: int
    """The moment of capture; or of sending, where the caller's timestamp is wild."""
    given_ns: int | None
    sent_mono_ns: int
    arrival_mono_ns: int
    seq: int
    device_ns: int
    device_seq: int
    lost: Lost
    """Since the sample before."""
    stats: FrameStats
    preview: bytes
    """Empty for all but two frames a second."""
    is_skimmed: bool = False
    """A JPEG from between takes, whose `stats` may be those of an earlier frame."""
    i420: NDArray[Any] | None = None
    """A JPEG's picture, until the encoder has had it."""

    def t_ns(self, wall_offset_ns: int) -> int:
        return self.mono_ns + wall_offset_ns if self.given_ns is None else self.given_ns

    def row(self, wall_offset_ns: int, lost: Lost, stepped_ns: int = 0) -> bytes:
        """A caller's timestamp is taken back by `stepped_ns`."""
        way_ns = self.sent_mono_ns + wall_offset_ns, self.arrival_mono_ns + wall_offset_ns
        return pack_row(
            self.t_ns(wall_offset_ns) - (0 if self.given_ns is None else stepped_ns),
            *way_ns,
            self.seq,
            self.device_ns,
            self.device_seq,
            *lost,
            *self.stats,
        )


def _value_of(header: tap.Sample, payload: Any, spec: StreamSpec) -> NDArray[Any]:
    """Raises ValueError, saying what came instead of what was declared."""
    if header.format.startswith("!"):
        raise ValueError(f"a value or timestamp that cannot be sent ({header.format[1:]})")
    dtype = _NUMBER_TYPES.get(header.format)
    if dtype is None:
        raise ValueError(f"values of type {header.format!r:.20}, which are not numbers")
    flat, shape = np.frombuffer(payload, dtype), tuple(side for side in header.shape if side != 1)
    if not spec.is_image:
        if len(shape) <= 1 and len(flat) == len(spec.names):
            return flat.astype("<f8", copy=False)
        wanted = f"{len(spec.names)} numbers"
    elif spec.format == "mjpeg":
        if flat[:2].tobytes() == b"\xff\xd8" and dtype == np.uint8:
            return flat
        wanted = "JPEG bytes"
    else:
        declared = spec.shape[:2] + (_CHANNELS[spec.format] if spec.kind == "color" else ())
        if dtype == spec.dtype and shape == declared:
            return flat.reshape(declared)
        # SDKs hand out YUYV in several shapes, and any format as plain bytes.
        packed = spec.format == "yuyv" and shape[:1] == declared[:1] and dtype.kind == "u"
        plain = len(shape) == 1 and dtype in (np.uint8, spec.dtype)
        size_bytes = math.prod(declared) * np.dtype(spec.dtype).itemsize
        if (packed or plain) and flat.nbytes == size_bytes:
            return flat.view(spec.dtype).reshape(declared)
        wanted = f"{spec.dtype} of shape {declared}"
    raise ValueError(f"{dtype.name} of shape {tuple(header.shape)!s:.60}, not {wanted}")


def _counter(number: int | None) -> int:
    return number if number is not None and number < 1 << 63 else ABSENT


def _nests_deeper(value: Any, levels: int) -> bool:
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return any(not levels or _nests_deeper(item, levels - 1) for item in items)


class StreamReceiver:
    def __init__(self, spec: StreamSpec, listening_since_ns: int) -> None:
        self.spec = spec
        self.info: dict[str, Any] = {}
        self.recent: deque[Sample] = deque(
            maxlen=max(16 if spec.is_image else 4096, round(2 * (spec.rate_hz or 0)))
        )
        """The pre-roll. The newest sample stays however old: an event may still be in force."""
        self.received = 0
        self.lost = NONE_LOST
        self.lost_since_sample = NONE_LOST
        self.refused = 0
        self.complaints: dict[Complaint, str] = {}
        """What went wrong since the last report, by kind."""
        self._analyzer = analyzer_of(spec) if spec.is_image else None
        self._latency_ns = round(spec.latency_ms * 1e6)
        self._run: int | None = None
        self.driver_ended_ns: int | None = None
        """A publisher that opened before this is gone, however lately it was heard."""
        self.heard_mono_ns: int | None = None
        """When the publisher last sent a sample or a heartbeat."""
        self._owned_until_ns = self._next_seq = self._paid_until_ns = 0
        self._device_place: tuple[int, int] | None = None
        self._unaccounted_until_ns = listening_since_ns

    def set_latency(self, latency_ms: float) -> None:
        """The pre-roll follows, so that the next take has no step in its timestamps."""
        before_ns, self._latency_ns = self._latency_ns, round(latency_ms * 1e6)
        self.spec = self.spec.model_copy(update={"latency_ms": latency_ms})
        for index, sample in enumerate(list(self.recent)):
            if sample.given_ns is None:  # a copy, as a take that is being sealed may hold it
                mono_ns = sample.mono_ns + before_ns - self._latency_ns
                self.recent[index] = replace(sample, mono_ns=mono_ns)

    def _lose(self, lost: Lost) -> None:
        self.lost = self.lost.plus(lost)
        self.lost_since_sample = self.lost_since_sample.plus(lost)

    def _admit(self, run: int, seq: int, now_ns: int) -> bool:
        """Returns whether this publisher owns the stream. What it sent before `seq` is lost."""
        if run != self._run:
            gone = self.driver_ended_ns and (self._run or 0) < self.driver_ended_ns
            if now_ns < self._owned_until_ns and not gone:
                self.complaints["second_publisher"] = "a second publisher is being refused"
                self._unaccounted_until_ns = max(self._unaccounted_until_ns, run)
                return False
            # What it sent before we listened, or while it was refused, was never ours to lose.
            self._next_seq = 0 if run > self._unaccounted_until_ns else seq
            self._unaccounted_until_ns = max(self._unaccounted_until_ns, run)
            self._run, self._device_place, self.info = run, None, {}
        self.heard_mono_ns, self._owned_until_ns = now_ns, now_ns + _OWNER_SILENCE_NS
        if seq > self._next_seq:
            self._lose(Lost(bus=seq - self._next_seq))
            self._next_seq = seq
        return True

    def on_heartbeat(self, beat: tap.Heartbeat, now_ns: int) -> None:
        if not self._admit(beat.run, beat.next_seq, now_ns):
            return
        if beat.closing:
            self._owned_until_ns = 0
        if _nests_deeper(beat.info, _MAX_INFO_DEPTH):
            self.complaints["rejected"] = f"a description over {_MAX_INFO_DEPTH} levels deep"
        elif beat.info != self.info:
            try:
                self.info = json.loads(json.dumps(beat.info, allow_nan=False))
            except (TypeError, ValueError) as error:
                self.complaints["rejected"] = f"a description that is not JSON ({error})"

    def on_sample(
        self, header: tap.Sample, payload: Any, now_ns: int, wall_offset_ns: int, in_take: bool
    ) -> Sample | None:
        if not self._admit(header.run, header.seq, now_ns):
            self.refused += 1
            return None
        if header.seq < self._next_seq:  # overtaken, and already counted as lost
            return None
        self._next_seq += 1
        self._count_device_loss(header)
        if self._paid_until_ns > now_ns + _BURST_NS:
            self._lose(Lost(rejected=1))
            self.complaints["flood"] = f"{_FLOOD_HZ} samples a second"
            return None
        self._paid_until_ns = max(self._paid_until_ns, now_ns) + _FLOOD_PERIOD_NS
        try:
            mono_ns, given_ns = self._capture_time(header, wall_offset_ns)
            value = _value_of(header, payload, self.spec)
            measures = self._measure(value, mono_ns, in_take)
        except ValueError as error:
            self._lose(Lost(rejected=1))
            self.complaints["rejected"] = str(error)
            return None
        counters = _counter(header.device_ns), _counter(header.device_seq)
        lost, self.lost_since_sample = self.lost_since_sample, NONE_LOST
        times_ns = mono_ns, given_ns, header.sent_mono_ns, now_ns
        sample = Sample(value, *times_ns, header.seq, *counters, lost, *measures)
        if isinstance(self._analyzer, JpegAnalyzer):
            sample.is_skimmed, sample.i420 = not in_take, self._analyzer.i420 if in_take else None
        self.received += 1
        self.recent.append(sample)
        return sample

    def _measure(self, value: NDArray[Any], t_ns: int, in_take: bool) -> tuple[FrameStats, bytes]:
        if isinstance(self._analyzer, JpegAnalyzer) and not in_take:
            return self._analyzer.skim(value, t_ns)
        return self._analyzer.measure(value, t_ns) if self._analyzer else _NO_MEASURES

    def trim_pre_roll(self, heard_until_ns: int) -> None:
        """No take that the recorder has yet to hear of starts before `heard_until_ns`."""
        while len(self.recent) > 1 and self.recent[1].mono_ns < heard_until_ns - _KEPT_NS:
            self.recent.popleft()

    def _capture_time(self, header: tap.Sample, wall_offset_ns: int) -> tuple[int, int | None]:
        given_ns, sent_ns = header.t_ns, header.sent_mono_ns
        if given_ns is not None:
            mono_ns = given_ns - wall_offset_ns
        else:
            mono_ns = (sent_ns if header.mono_ns is None else header.mono_ns) - self._latency_ns
        if max(abs(mono_ns), abs(sent_ns), header.seq) >= 1 << 62:
            raise ValueError("a timestamp that is centuries from now")
        if abs(mono_ns - sent_ns) < WILD_STAMP_NS:
            return mono_ns, given_ns
        self.complaints["wild_stamp"] = f"timestamps {(mono_ns - sent_ns) / 1e9:+.1f} s from now"
        return sent_ns, mono_ns + wall_offset_ns

    def _count_device_loss(self, header: tap.Sample) -> None:
        if header.device_seq is None:
            return
        if self._device_place:
            # The device's counter also advances over samples that the bus lost.
            last_device_seq, last_seq = self._device_place
            if (skipped := header.device_seq - last_device_seq - (header.seq - last_seq)) > 0:
                self._lose(Lost(device=skipped))
        self._device_place = header.device_seq, header.seq
