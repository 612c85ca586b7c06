"""The recorder's main thread: drains the bus, feeds the takes and reports to the daemon.

It never touches the disk, so a slow disk cannot make it miss a sample.
"""

import math
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

import zmq

from rig import tap
from rig.clock.host import wall_offset_ns
from rig.episode.labels import new_label
from rig.episode.layout import preview_record
from rig.episode.seal import unsealed
from rig.process.link import DaemonLink
from rig.process.messages import Request
from rig.recorder.messages import (
    DriverEnded,
    Instruction,
    MarkTake,
    RecorderSetup,
    Report,
    SetLatencies,
    StartTake,
    StopTake,
    StreamReport,
)
from rig.recorder.newest import PREFIX, answer_newest
from rig.recorder.receiver import StreamReceiver
from rig.recorder.sealing import seal_reporting
from rig.recorder.take import Take
from rig.recorder.view import answer
from rig.settings import nearest

REPORT_PERIOD_NS = 200_000_000
_CLOSING_POLL_MS = 5
# Waking costs more than a sample of joints does, so fast ones are taken several at a time.
_BATCH_FROM_HZ, _BATCH_MS = 500, 8
_SMALL_PER_TURN, _LARGE_PER_TURN = 256, 8
_MAX_LABEL_CHARS = 200
_READING_NOISE_NS = 100_000
_DONTWAIT = int(zmq.DONTWAIT)


class Recorder:
    def __init__(self, link: DaemonLink, setup: RecorderSetup) -> None:
        self._link, self._setup = link, setup
        specs = {name: spec.to_spec() for name, spec in setup.streams.items()}
        self._receivers = {
            name: StreamReceiver(spec, time.monotonic_ns()) for name, spec in specs.items()
        }
        self._set_latencies(setup.latencies_ms)
        self._takes: list[Take] = []  # the running one, and stopped ones with samples in flight
        self._sealing: list[Take] = []
        self._report_offset_ns = self._wall_offset_ns = setup.wall_offset_ns
        self._rows: dict[str, bytearray] = defaultdict(bytearray)
        self._values: dict[str, bytearray] = defaultdict(bytearray)
        self._previews: dict[str, bytearray] = defaultdict(bytearray)
        self._stray: str | None = None
        self._strays = self._turn_ns = 0
        small_hz = sum(spec.rate_hz or 0 for spec in specs.values() if not spec.is_image)
        self._is_batching = small_hz >= _BATCH_FROM_HZ

        self._context, folder = zmq.Context(), setup.sockets
        frame_bytes = max(2 * math.prod(spec.shape) for spec in specs.values())
        frames = min(64, max(2, tap.LARGE_QUEUE_BYTES // frame_bytes))
        self._small = self._bind(zmq.PULL, folder / tap.SMALL_LANE, tap.SMALL_QUEUE_MESSAGES)
        self._large = self._bind(zmq.PULL, folder / tap.LARGE_LANE, frames)
        self._view = self._bind(zmq.ROUTER, folder / tap.VIEW_SOCKET, 4)

    def _bind(self, kind: int, path: Path, queued_messages: int) -> zmq.Socket[bytes]:
        socket: zmq.Socket[bytes] = self._context.socket(kind)
        socket.linger, socket.maxmsgsize = 0, tap.MAX_PAYLOAD_BYTES
        socket.rcvhwm = socket.sndhwm = queued_messages
        socket.bind(f"ipc://{path}")
        path.chmod(0o660)
        return socket

    def run(self) -> None:
        for journal in unsealed(self._setup.data):
            seal_reporting(journal, self._link.send)
        poller = zmq.Poller()
        # The daemon first: after a stall, a start must be heard before its samples pass.
        sources = [self._link.socket.fileno(), self._small, self._large, self._view]
        for source in sources:
            if source is not self._small or not self._is_batching:
                poller.register(source, zmq.POLLIN)
        report_due_ns, batch_ms = 0, _BATCH_MS
        while not self._link.closed:
            wait_ms = max(0, (report_due_ns - time.monotonic_ns()) // 10**6 + 1)
            if self._takes and self._takes[0].stop_mono_ns is not None:
                wait_ms = min(wait_ms, _CLOSING_POLL_MS)
            self._turn_ns = time.monotonic_ns()
            ready = dict(poller.poll(min(wait_ms, batch_ms) if self._is_batching else wait_ms))
            if self._is_batching:
                ready[self._small] = zmq.POLLIN
            if abs(time.time_ns() - time.monotonic_ns() - self._wall_offset_ns) > _READING_NOISE_NS:
                self._wall_offset_ns = wall_offset_ns()
            for source in filter(ready.__contains__, sources):
                if source is self._small:
                    batch_ms = _BATCH_MS if self._drain(self._small, _SMALL_PER_TURN) else 0
                elif source is self._large:
                    self._drain(self._large, _LARGE_PER_TURN)
                elif source is self._view:
                    self._serve_view()
                else:
                    for message in self._link.receive(Instruction):
                        self._obey(message)
            now_ns = time.monotonic_ns()
            self._close_takes([take for take in self._takes if take.is_complete(now_ns)])
            if now_ns >= report_due_ns:
                report_due_ns = now_ns + REPORT_PERIOD_NS
                self._report(now_ns)
        self._close_takes(list(self._takes))
        for take in self._sealing:
            take.thread.join()
        self._context.destroy()

    def _close_takes(self, takes: list[Take]) -> None:
        for take in takes:
            take.close()
            self._takes.remove(take)
            self._sealing.append(take)

    def _drain(self, socket: zmq.Socket[bytes], most: int) -> bool:
        """Returns whether the socket is now empty."""
        for _ in range(most):
            try:
                parts = [socket.recv(_DONTWAIT, copy=False)]
            except zmq.Again:
                return True
            while parts[-1].more:
                parts.append(socket.recv(copy=False))
            try:
                message = tap.parse(parts[0].bytes)
            except ValueError as error:
                self._count_stray(f"a malformed message ({error})")
                continue
            # A small payload is copied, or it would pin ZeroMQ's whole receive buffer.
            self._accept(message, parts[-1].bytes if socket is self._small else parts[-1].buffer)
        return False

    def _count_stray(self, what: str) -> None:
        self._stray, self._strays = what, self._strays + 1

    def _accept(self, message: tap.Sample | tap.Heartbeat | tap.Mark, payload: Any) -> None:
        now_ns = time.monotonic_ns()
        if isinstance(message, tap.Mark):
            for take in self._takes:
                if take.start_mono_ns <= message.mono_ns <= (take.stop_mono_ns or now_ns):
                    label = new_label(
                        "mark", message.label[:_MAX_LABEL_CHARS], take.metadata.operator
                    )
                    take.mark(label, message.mono_ns)
            return
        stream = message.stream
        if (receiver := self._receivers.get(stream)) is None:
            if self._stray is None:  # the suggestion is too slow to make for a flood
                hint = nearest(stream[:130], self._receivers)
                self._stray = f"the stream {stream!r:.130}, which the config lacks; {hint}"
            self._strays += isinstance(message, tap.Sample)
        elif isinstance(message, tap.Heartbeat):
            receiver.on_heartbeat(message, now_ns)
        elif sample := receiver.on_sample(
            message, payload, now_ns, self._wall_offset_ns, bool(self._takes)
        ):
            receiver.trim_pre_roll(self._turn_ns)
            for take in self._takes:
                if not take.offer(stream, sample):
                    slow = "disk" if take.disk_is_behind else "processor"
                    receiver.complaints["overload"] = slow
            stepped_ns = self._wall_offset_ns - self._report_offset_ns
            row = sample.row(self._report_offset_ns, sample.lost, stepped_ns)
            self._rows[stream] += row
            if sample.preview:
                self._previews[stream] += preview_record(row, sample.preview)
            if not receiver.spec.is_image:
                self._values[stream] += sample.value.data

    def _serve_view(self) -> None:
        *envelope, request = self._view.recv_multipart()
        if request.startswith(PREFIX):
            reply = answer_newest(request, self._receivers)
        else:
            reply = answer(request, self._receivers, time.monotonic_ns(), self._wall_offset_ns)
        self._view.send_multipart([*envelope, *reply], _DONTWAIT)

    def _obey(self, message: Instruction) -> None:
        takes = {take.id: take for take in self._takes}
        match message:
            case StartTake():
                data, color = self._setup.data, self._setup.color
                self._takes.append(Take(data, message, self._receivers, color, self._link.send))
            case MarkTake() if message.id in takes:
                takes[message.id].mark(message.label, message.mono_ns)
            case StopTake() if message.metadata.id in takes:
                takes[message.metadata.id].stop(message)
            case SetLatencies():
                self._set_latencies(message.latencies_ms)
            case DriverEnded():
                for name in message.streams:
                    self._receivers[name].driver_ended_ns = message.mono_ns
        if isinstance(message, Request):
            self._link.reply(message, None)

    def _set_latencies(self, measured_ms: dict[str, float]) -> None:
        for name, spec in self._setup.streams.items():
            self._receivers[name].set_latency(measured_ms.get(name, spec.latency_ms))

    def _report(self, now_ns: int) -> None:
        self._sealing = [take for take in self._sealing if take.thread.is_alive()]
        for take in self._takes:
            take.note_changes()
        streams = {}
        for name, receiver in self._receivers.items():
            newest = receiver.recent[-1] if receiver.recent else None
            streams[name] = StreamReport(
                rows=bytes(self._rows.pop(name, b"")),
                values=bytes(self._values.pop(name, b"")),
                previews=bytes(self._previews.pop(name, b"")),
                info=receiver.info,
                received=receiver.received,
                lost=receiver.lost,
                arrival_mono_ns=newest.arrival_mono_ns if newest else None,
                heard_mono_ns=receiver.heard_mono_ns,
                timestamp_given=bool(newest and newest.given_ns is not None),
                complaints=receiver.complaints,
            )
            receiver.complaints = {}
        wait_s = max((take.disk_wait_s for take in (*self._takes, *self._sealing)), default=0)
        self._link.report(Report(now_ns, streams, self._stray, self._strays, wait_s))
        self._stray = None
