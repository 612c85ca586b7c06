"""One take in the recorder: its encoder threads, and the thread that commits and seals it."""

import queue
import threading
import time
import traceback
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from msgspec import structs

from rig.clock.host import wall_offset_ns
from rig.episode.labels import Label
from rig.episode.layout import NONE_LOST, PRE_ROLL_NS, Lost
from rig.episode.stream_metadata import StoredSpec
from rig.episode.writer import EpisodeWriter, encoding_of
from rig.recorder.messages import Sealed, StartTake, StopTake
from rig.recorder.pixels import JpegAnalyzer, frame_encoder
from rig.recorder.receiver import Sample, StreamReceiver
from rig.recorder.sealing import seal_reporting

# A crash costs this, plus the time to encode and sync: well within the promised second.
COMMIT_PERIOD_S = 1 / 3
MAX_BACKLOG_BYTES = 256 << 20
_MAX_UNENCODED_BYTES = 96 << 20  # per stream: 3.5 s of 640x480 RGB at 30 fps
_HEAD_START_S = 0.02
_IN_FLIGHT_NS = 30_000_000
_SILENCE_NS = 300_000_000  # longer than a heartbeat's period, which reveals trailing loss
_WALL_STEP_NS = 1_000_000
_MAX_MARKS = 1000
_DROPPED, _UNDECODABLE = Lost(recorder=1), Lost(rejected=1)


class _StreamWriter:
    """One stream's way into the take."""

    def __init__(self, name: str, receiver: StreamReceiver, take: Take, color: str) -> None:
        self.name, self.receiver, self._take = name, receiver, take
        self.last: Sample | None = None
        self.past_stop = False
        self.info: dict[str, Any] = {}
        self.refused_before = receiver.refused
        # Losses wait here for the next stored sample. One per thread, so that they need no lock.
        self.unqueued = self.unencoded = NONE_LOST
        self._frames: queue.SimpleQueue[tuple[Sample, Lost] | None] = queue.SimpleQueue()
        self._encoder = None
        if receiver.spec.is_image:
            self._encoder = threading.Thread(target=self._encode, args=(color,), name=name)

    def begin(self) -> None:
        if self._encoder:
            self._encoder.start()

    def add(self, sample: Sample, lost: Lost) -> bool:
        self.last = sample
        if self.unqueued is not NONE_LOST:
            lost, self.unqueued = lost.plus(self.unqueued), NONE_LOST
        waiting_bytes = self._frames.qsize() * sample.value.nbytes
        if waiting_bytes > _MAX_UNENCODED_BYTES or self._take.disk_is_behind:
            self.unqueued = lost.plus(_DROPPED)
            return False
        if sample.i420 is not None and (
            self._frames.qsize() * sample.i420.nbytes > _MAX_UNENCODED_BYTES
        ):
            sample.i420 = None  # a long backlog waits as JPEGs, to be decoded again
        if self._encoder:
            self._frames.put((sample, lost))
        else:
            self._store(sample, lost, sample.value.tobytes())
        return True

    def _store(self, sample: Sample, lost: Lost, value: bytes) -> None:
        row = sample.row(self._take.wall_offset_ns, lost)
        self._take.writer.append(self.name, row, value, sample.preview)

    def _encode(self, color: str) -> None:
        try:
            spec = self.receiver.spec
            encode = frame_encoder(spec, encoding := encoding_of(spec, color))
            pre_roll = JpegAnalyzer(spec) if spec.format == "mjpeg" else None
            while queued := self._frames.get():
                sample, lost = queued[0], queued[1].plus(self.unencoded)
                i420, sample.i420 = sample.i420, None
                try:
                    if pre_roll and sample.is_skimmed:
                        stats, preview = pre_roll.measure(sample.value, sample.mono_ns)
                        sample, i420 = replace(sample, stats=stats, preview=preview), pre_roll.i420
                    frame = sample.value if i420 is None or encoding != "h264" else i420
                    self._store(sample, lost, encode(frame))
                    self.unencoded = NONE_LOST
                except ValueError:
                    self.unencoded = lost.plus(_UNDECODABLE)
        except Exception as error:
            traceback.print_exc()
            self._take.fail(f"{self.name} could not be encoded: {error}")

    def finish(self) -> None:
        if self._encoder:
            self._frames.put(None)
            self._encoder.join()
        self._take.writer.note_stream(self.name, lost_at_end=self.unqueued.plus(self.unencoded))


class Take:
    """The recorder's main thread calls every public method, and none of them waits."""

    def __init__(
        self,
        data: Path,
        request: StartTake,
        receivers: Mapping[str, StreamReceiver],
        color: str,
        notify: Callable[[Sealed], None],
    ) -> None:
        self.metadata, self.start_mono_ns = request.metadata, request.mono_ns
        self.id = self.metadata.id
        self.stop_mono_ns: int | None = None
        self.wall_offset_ns = self.metadata.start_ns - self.start_mono_ns
        specs = {name: receiver.spec for name, receiver in receivers.items()}
        self.writer = EpisodeWriter(data, self.metadata, specs, color)
        self._notify = notify
        self._ending: dict[str, object] = {}
        self._stop_heard_ns = self._wall_step_ns = self._marks = 0
        self._failure: str | None = None
        self._at_disk_since_s: float | None = None
        self._closed = threading.Event()
        self._streams = {
            name: _StreamWriter(name, receiver, self, color) for name, receiver in receivers.items()
        }
        for stream in self._streams.values():
            self._add_pre_roll(stream)
        self.note_changes()
        self.thread = threading.Thread(target=self._commit_until_sealed, name=f"take-{self.id}")
        self.thread.start()

    @property
    def disk_is_behind(self) -> bool:
        return self.writer.backlog_bytes > MAX_BACKLOG_BYTES

    @property
    def disk_wait_s(self) -> float:
        """How long the present commit, or the sealing, has taken so far."""
        since_s = self._at_disk_since_s
        return time.monotonic() - since_s if since_s else 0.0

    def _add_pre_roll(self, stream: _StreamWriter) -> None:
        recent = list(stream.receiver.recent)
        first = sum(sample.mono_ns < self.start_mono_ns - PRE_ROLL_NS for sample in recent)
        if stream.receiver.spec.rate_hz is None:  # the last event is still in force
            first = max(0, first - 1)
        for sample in recent[first:]:
            before_take = stream.last is None and sample.mono_ns < self.start_mono_ns
            stream.add(sample, NONE_LOST if before_take else sample.lost)

    def offer(self, name: str, sample: Sample) -> bool:
        """Returns False if the sample belongs to this take and had to be dropped."""
        stream = self._streams[name]
        if self.stop_mono_ns is None or sample.mono_ns <= self.stop_mono_ns:
            return stream.add(sample, sample.lost)
        if not stream.past_stop and sample.lost is not NONE_LOST:
            # Of a gap that spans the stop, count the part before it.
            since_ns = stream.last.mono_ns if stream.last else self.start_mono_ns
            share = max(0, self.stop_mono_ns - since_ns) / max(1, sample.mono_ns - since_ns)
            inside = Lost(*(min(count, int(share * (count + 1))) for count in sample.lost))
            stream.unqueued = stream.unqueued.plus(inside)
        stream.past_stop = True
        return True

    def mark(self, label: Label, mono_ns: int) -> None:
        if self._marks < _MAX_MARKS:
            self._marks += 1
            self.writer.label(structs.replace(label, t_ns=mono_ns + self.wall_offset_ns))

    def note_changes(self) -> None:
        """Journals what devices have said of themselves, and any step of the wall clock."""
        for name, stream in self._streams.items():
            if stream.receiver.info and stream.receiver.info != stream.info:
                stream.info = stream.receiver.info
                spec = stream.receiver.spec.with_facts(stream.info)
                self.writer.note_stream(name, info=stream.info, spec=StoredSpec.of(spec))
        step_ns = wall_offset_ns() - self.wall_offset_ns
        if abs(step_ns - self._wall_step_ns) > _WALL_STEP_NS:
            self._wall_step_ns = step_ns
            self.writer.note(wall_step_ns=step_ns)

    def stop(self, request: StopTake) -> None:
        for label in request.labels:
            self.writer.label(label)
        self.stop_mono_ns, self._stop_heard_ns = request.mono_ns, time.monotonic_ns()
        self._ending = {"stop_ns": request.mono_ns + self.wall_offset_ns, "interrupted": None}
        for key, value in structs.asdict(request.metadata).items():
            if value != getattr(self.metadata, key):
                self._ending[key] = value

    def is_complete(self, now_ns: int) -> bool:
        """Returns whether all that was captured before the stop has come, or has stopped coming."""
        if self._failure:
            return True
        if self.stop_mono_ns is None or now_ns - self._stop_heard_ns < _IN_FLIGHT_NS:
            return False
        for stream in self._streams.values():
            if stream.last and not stream.past_stop:
                patience_ns = _SILENCE_NS if stream.receiver.spec.rate_hz else _IN_FLIGHT_NS
                if now_ns - max(self._stop_heard_ns, stream.last.arrival_mono_ns) < patience_ns:
                    return False
        return True

    def close(self) -> None:
        """No sample follows. `notify` is called when the episode is durable."""
        self.note_changes()
        for name, stream in self._streams.items():
            if not stream.past_stop:
                stream.unqueued = stream.unqueued.plus(stream.receiver.lost_since_sample)
            self.writer.note_stream(name, refused=stream.receiver.refused - stream.refused_before)
            if heard_ns := stream.receiver.heard_mono_ns:
                self.writer.note_stream(name, heard_ns=heard_ns + self.wall_offset_ns)
        self._closed.set()

    def fail(self, reason: str) -> None:
        self._failure = self._failure or reason

    def _commit(self) -> bool:
        self._at_disk_since_s = time.monotonic()
        try:
            self.writer.commit()
        except OSError as error:
            self.fail(f"writing to the disk failed: {error.strerror}")
            return False
        finally:
            self._at_disk_since_s = None
        return True

    def _commit_until_sealed(self) -> None:
        due_s = time.monotonic()
        # The pre-roll keeps every core busy for a moment. Let the operator hear of the start first.
        self._closed.wait(_HEAD_START_S)
        for stream in self._streams.values():
            stream.begin()
        while (writable := self._commit()) and not self._closed.is_set():
            due_s = max(due_s + COMMIT_PERIOD_S, time.monotonic())
            if self._closed.wait(due_s - time.monotonic()):
                break
        self._closed.wait()
        for stream in self._streams.values():
            stream.finish()
        self._streams = {}  # they refer back to the take, so their frames would await the collector
        if writable:
            self.writer.note(**self._ending)
            self._commit()
        self._at_disk_since_s = time.monotonic()
        seal_reporting(self.writer.journal, self._notify, self._failure)
