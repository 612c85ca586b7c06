"""On a second PC: stands where the recorder would, and passes each message on to the rig."""

import secrets
import time

import zmq
from msgspec import msgpack

from rig import tap
from rig.clock.host import wall_offset_ns
from rig.daemon.remote.keys import load_host_keys
from rig.daemon.remote.messages import DeviceErrors, RelayReport, RelaySetup
from rig.daemon.remote.protocol import SILENT_NS, TICK_NS, Data, Hello, Ping, Pong, offer, waiting
from rig.process.link import DaemonLink

_CONNECT_MS = 300  # TCP by itself would wait ever longer between attempts
_KERNEL_QUEUE_BYTES = 1 << 20


class Relay:
    def __init__(self, link: DaemonLink, setup: RelaySetup) -> None:
        self._link, self._setup = link, setup
        self._keys = load_host_keys(setup.keys, setup.host)
        self._id = secrets.randbits(62)
        self._errors: dict[str, str | None] = {}
        self._wall_offset_ns = wall_offset_ns()
        self._context = zmq.Context()
        self._context.linger = 0
        self._lanes = [self._context.socket(zmq.PULL) for _ in tap.LANES]
        for socket, name, length in zip(self._lanes, tap.LANES, setup.queues, strict=True):
            socket.rcvhwm, socket.maxmsgsize = length, tap.MAX_PAYLOAD_BYTES
            socket.bind(f"ipc://{setup.sockets}/{name}")
            (setup.sockets / name).chmod(0o660)
        self._heard_ns = 0
        self._dial()

    def _dial(self) -> None:
        self._dialled_ns = time.monotonic_ns()
        self._control, *self._out = map(self._connection, (4, *self._setup.queues))
        self._poller = zmq.Poller()
        for socket in (self._control, *self._lanes):
            self._poller.register(socket, zmq.POLLIN)

    def _connection(self, queued_messages: int) -> zmq.Socket[bytes]:
        socket: zmq.Socket[bytes] = self._context.socket(zmq.DEALER)
        socket.curve_secretkey, socket.curve_serverkey = self._keys
        socket.curve_publickey = zmq.curve_public(self._keys.secret)
        socket.immediate, socket.sndhwm, socket.sndbuf = 1, queued_messages, _KERNEL_QUEUE_BYTES
        socket.connect_timeout = _CONNECT_MS
        socket.connect(self._setup.endpoint)
        return socket

    def run(self) -> None:
        due_ns = 0
        while not self._link.closed:
            for socket, _ in self._poller.poll(max(0, due_ns - time.monotonic_ns()) // 10**6 + 1):
                if socket is self._control:
                    self._answer_pings()
                else:
                    self._pass_on(self._lanes.index(socket))
            if (now_ns := time.monotonic_ns()) >= due_ns:
                due_ns = now_ns + TICK_NS
                self._tick(now_ns)
        self._context.destroy()

    def _answer_pings(self) -> None:
        for (ping,) in waiting(self._control):
            self._heard_ns = time.monotonic_ns()
            rig_mono_ns = msgpack.decode(ping.bytes, type=Ping).rig_mono_ns
            pong = Pong(self._id, rig_mono_ns, self._heard_ns, self._wall_offset_ns)
            offer(self._control, msgpack.encode(pong))

    def _pass_on(self, lane: int) -> None:
        envelope = msgpack.encode(Data(self._id, lane, self._wall_offset_ns))
        for frames in waiting(self._lanes[lane]):
            offer(self._out[lane], envelope, *frames)

    def _tick(self, now_ns: int) -> None:
        self._wall_offset_ns = wall_offset_ns()
        for news in self._link.receive(DeviceErrors):
            self._errors = news.errors
        if now_ns - max(self._heard_ns, self._dialled_ns) > SILENT_NS:
            # New connections, because old ones hold stale data and retry at ever longer intervals.
            for socket in (self._control, *self._out):
                socket.close()
            self._dial()
        hello = Hello(self._id, self._setup.agreement, self._errors)
        offer(self._control, msgpack.encode(hello))
        self._link.report(RelayReport(connected=now_ns - self._heard_ns < SILENT_NS))


if __name__ == "__main__":
    daemon = DaemonLink()
    Relay(daemon, daemon.setup(RelaySetup)).run()
