"""The recorder's main thread: drains the bus, feeds the takes and reports to the daemon.

It never touches the disk, so a slow disk cannot make it miss a sample.
"""

import math
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

import msgspec
import zmq

from rig import tap
from rig.clock.host import wall_offset_ns
from rig.episode.labels import Label, new_label
from rig.episode.seal import unsealed
from rig.process.link import DaemonLink, Message
from rig.recorder.receiver import StreamReceiver
from rig.recorder.sealing import seal_reporting
from rig.recorder.take import Take
from rig.recorder.view import answer
from rig.settings import nearest
from rig.streams import StreamSpec

REPORT_PERIOD_NS = 200_000_000
_CLOSING_POLL_MS = 5
_SMALL_PER_TURN, _LARGE_PER_TURN = 256, 8
_MAX_LABEL_CHARS = 200
_READING_NOISE_NS = 100_000
_DONTWAIT = int(zmq.DONTWAIT)


class Recorder:
    def __init__(self, link: DaemonLink, setup: Message) -> None:
        self._link, self._data, self._color = link, Path(setup["data"]), setup["color"]
        specs = {name: StreamSpec(**spec) for name, spec in setup["streams"].items()}
        self._intakes = {
            name: StreamReceiver(spec, time.monotonic_ns()) for name, spec in specs.items()
        }
        self._takes: list[Take] = []  # the running one, and stopped ones with samples in flight
        self._sealing: list[Take] = []
        self._operator: str | None = None
        # The monitor's time base: fixed, so that a step of the wall clock is no gap to it.
        self._report_offset_ns: int = setup["wall_offset_ns"]
        self._wall_offset_ns = self._report_offset_ns
        self._rows: dict[str, bytearray] = defaultdict(bytearray)
        self._values: dict[str, bytearray] = defaultdict(bytearray)
        self._stray: str | None = None
        self._strays = self._turn_ns = 0

        self._context, folder = zmq.Context(), Path(setup["sockets"])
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
        for journal in unsealed(self._data):
            seal_reporting(journal, self._link.send)
        poller = zmq.Poller()
        # The daemon first: after a stall, a start must be heard before its samples pass.
        for source in (self._link.socket.fileno(), self._small, self._large, self._view):
            poller.register(source, zmq.POLLIN)
        report_due_ns = 0
        while not self._link.closed:
            wait_ms = max(0, (report_due_ns - time.monotonic_ns()) // 10**6 + 1)
            if self._takes and self._takes[0].stop_mono_ns is not None:
                wait_ms = min(wait_ms, _CLOSING_POLL_MS)
            self._turn_ns = time.monotonic_ns()
            ready = poller.poll(wait_ms)
            if abs(time.time_ns() - time.monotonic_ns() - self._wall_offset_ns) > _READING_NOISE_NS:
                self._wall_offset_ns = wall_offset_ns()
            for source, _ in ready:
                if source is self._small:
                    self._drain(source, _SMALL_PER_TURN)
                elif source is self._large:
                    self._drain(source, _LARGE_PER_TURN)
                elif source is self._view:
                    self._serve_view()
                else:
                    for request in self._link.receive():
                        self._obey(request)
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

    def _drain(self, socket: zmq.Socket[bytes], most: int) -> None:
        for _ in range(most):
            try:
                parts = [socket.recv(_DONTWAIT, copy=False)]
            except zmq.Again:
                return
            while parts[-1].more:
                parts.append(socket.recv(copy=False))
            try:
                message = tap.parse(parts[0].bytes)
            except ValueError as error:
                self._count_stray(f"a malformed message ({error})")
                continue
            # A small payload is copied, or it would pin ZeroMQ's whole receive buffer.
            self._accept(message, parts[-1].bytes if socket is self._small else parts[-1].buffer)

    def _count_stray(self, what: str) -> None:
        self._stray, self._strays = what, self._strays + 1

    def _accept(self, message: tap.Sample | tap.Heartbeat | tap.Mark, payload: Any) -> None:
        now_ns = time.monotonic_ns()
        if isinstance(message, tap.Mark):
            label = new_label("mark", message.label[:_MAX_LABEL_CHARS], self._operator)
            for take in self._takes:
                if take.start_mono_ns <= message.mono_ns <= (take.stop_mono_ns or now_ns):
                    take.mark(label, message.mono_ns)
            return
        stream = message.stream
        if (intake := self._intakes.get(stream)) is None:
            if self._stray is None:  # the suggestion is too slow to make for a flood
                hint = nearest(stream[:130], self._intakes)
                self._stray = f"the stream {stream!r:.130}, which the config lacks; {hint}"
            self._strays += isinstance(message, tap.Sample)
        elif isinstance(message, tap.Heartbeat):
            intake.on_beat(message, now_ns)
        elif sample := intake.on_sample(message, payload, now_ns, self._wall_offset_ns):
            intake.trim_pre_roll(self._turn_ns)
            for take in self._takes:
                if not take.offer(stream, sample):
                    intake.complaints["overload"] = "disk" if take.disk_is_behind else "processor"
            stepped_ns = self._wall_offset_ns - self._report_offset_ns
            self._rows[stream] += sample.row(self._report_offset_ns, sample.lost, stepped_ns)
            if not intake.spec.is_image:
                self._values[stream] += sample.value.data

    def _serve_view(self) -> None:
        *envelope, request = self._view.recv_multipart()
        reply = answer(request, self._intakes, time.monotonic_ns(), self._wall_offset_ns)
        self._view.send_multipart([*envelope, *reply], _DONTWAIT)

    def _obey(self, request: Message) -> None:
        take = next((take for take in self._takes if take.id == request.get("id")), None)
        if request["do"] == "start":
            self._operator = request["attrs"]["operator"]
            self._takes.append(
                Take(self._data, request, self._intakes, self._color, self._link.send)
            )
        elif request["do"] == "latency":
            for name, latency_ms in request["streams"].items():
                self._intakes[name].set_latency(latency_ms)
        elif request["do"] == "ended":
            for name in request["streams"]:
                self._intakes[name].driver_ended_ns = request["mono_ns"]
        elif take and request["do"] == "mark":
            take.mark(msgspec.convert(request["label"], Label), request["mono_ns"])
        elif take and request["do"] == "stop":
            for label in request["labels"]:
                take.writer.label(msgspec.convert(label, Label))
            take.stop(request["mono_ns"], request["attrs"])
        if "request" in request:
            self._link.send({"reply_to": request["request"]})

    def _report(self, now_ns: int) -> None:
        self._sealing = [take for take in self._sealing if take.thread.is_alive()]
        for take in self._takes:
            take.note_changes()
        streams = {}
        for name, intake in self._intakes.items():
            streams[name] = {
                "rows": self._rows.pop(name, b""),
                "values": self._values.pop(name, b""),
                "arrival_mono_ns": intake.recent[-1].arrival_mono_ns if intake.recent else None,
                "stamp_given": bool(intake.recent) and intake.recent[-1].given_ns is not None,
                "received": intake.received,
                "lost": intake.lost._asdict(),
                "complaints": intake.complaints,
                "info": intake.info,
            }
            intake.complaints = {}
        waits_s = [take.disk_wait_s for take in (*self._takes, *self._sealing)]
        rest = {"stray": self._stray, "strays": self._strays, "disk_wait_s": max([0, *waits_s])}
        self._link.report({"event": "report", "mono_ns": now_ns, "streams": streams, **rest})
        self._stray = None
