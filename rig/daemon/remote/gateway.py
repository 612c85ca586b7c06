"""On the rig's PC: admits the listed hosts, and hands their messages to the recorder.

It is a process of its own, so that nothing on the network can stall or crash the recorder.
"""

import time

import zmq
from msgspec import msgpack
from zmq.utils import z85

from rig import tap
from rig.clock.host import wall_offset_ns
from rig.daemon.remote.keys import load_rig_keys
from rig.daemon.remote.messages import GatewayReport, GatewaySetup
from rig.daemon.remote.peer import Peer
from rig.daemon.remote.protocol import (
    MAX_MESSAGE_BYTES,
    TICK_NS,
    Data,
    Hello,
    Ping,
    Pong,
    offer,
    waiting,
)
from rig.process.link import DaemonLink

_HANDSHAKE_MS = 2000
_KEEPALIVE_S = 5
_ENVELOPES = msgpack.Decoder(Hello | Pong | Data)


class Gateway:
    def __init__(self, link: DaemonLink, setup: GatewaySetup) -> None:
        self._link, self._endpoint = link, setup.endpoint
        self._keys = load_rig_keys(setup.keys, setup.hosts)
        self._peers = {name: Peer(host) for name, host in setup.hosts.items()}
        self._wall_offset_ns = wall_offset_ns()
        self._refused: str | None = None
        self._context = zmq.Context()
        self._context.linger = 0
        # ZeroMQ admits any key while nothing is bound here, so this opens first and closes last.
        self._authenticator = self._context.socket(zmq.REP)
        self._authenticator.bind("inproc://zeromq.zap.01")
        self._lanes = [self._context.socket(zmq.PUSH) for _ in tap.LANES]
        for socket, name, length in zip(self._lanes, tap.LANES, setup.queues, strict=True):
            socket.immediate, socket.sndhwm = 1, length
            socket.connect(f"ipc://{setup.sockets}/{name}")
        listener = self._listener = self._context.socket(zmq.ROUTER)
        listener.curve_secretkey, listener.curve_server, listener.zap_domain = (
            self._keys.secret,
            True,
            b"rig",
        )
        listener.maxmsgsize, listener.handshake_ivl = MAX_MESSAGE_BYTES, _HANDSHAKE_MS
        listener.rcvhwm, listener.sndhwm = setup.queues[1], 4
        # Clears away the connections that a cut leaves behind.
        listener.tcp_keepalive, listener.tcp_keepalive_idle = 1, _KEEPALIVE_S
        listener.tcp_keepalive_intvl = _KEEPALIVE_S
        self._unbound: str | None = "not tried yet"

    def run(self) -> None:
        poller, due_ns = zmq.Poller(), 0
        for socket in (self._authenticator, self._listener):
            poller.register(socket, zmq.POLLIN)
        while not self._link.closed:
            if (now_ns := time.monotonic_ns()) >= due_ns:
                due_ns = now_ns + TICK_NS
                self._tick(now_ns)
            for socket, _ in poller.poll((due_ns - now_ns) // 10**6 + 1):
                if socket is self._authenticator:
                    self._check_key()
                else:
                    for frames in waiting(self._listener):
                        self._receive(frames)
        self._listener.close()
        self._context.destroy()

    def _check_key(self) -> None:
        """Answers ZeroMQ's question about a new connection (RFC 27)."""
        version, request, _, address, _, mechanism, *keys = self._authenticator.recv_multipart()
        host = self._keys.admitted.get(z85.encode(keys[0])) if mechanism == b"CURVE" else None
        if not host:
            self._refused = address.decode()
        verdict = (b"200", b"OK", host.encode()) if host else (b"400", b"not admitted", b"")
        self._authenticator.send_multipart((version, request, *verdict, b""))

    def _receive(self, frames: list[zmq.Frame]) -> None:
        now_ns = time.monotonic_ns()
        route, envelope, *rest = frames
        peer = self._peers[str(envelope.get("User-Id"))]  # set by `_check_key`, not by the sender
        try:
            match _ENVELOPES.decode(envelope.bytes):
                case Data(relay, lane, their_offset_ns):
                    header, payload = rest
                    shift_ns = their_offset_ns - self._wall_offset_ns
                    if ours := peer.translate(now_ns, relay, header.bytes, shift_ns):
                        offer(self._lanes[lane], ours, payload)
                case Hello() as hello if peer.on_hello(now_ns, hello):
                    ping = Ping(hello.relay, time.monotonic_ns())
                    offer(self._listener, route, msgpack.encode(ping))
                case Pong() as pong:
                    peer.on_pong(now_ns, pong)
        except (ValueError, TypeError, LookupError, OverflowError) as error:
            peer.complaint = str(error)[:200]

    def _tick(self, now_ns: int) -> None:
        self._link.receive(GatewaySetup)  # only to see whether the daemon has gone
        self._wall_offset_ns = wall_offset_ns()
        if self._unbound:  # at boot, the address may come after the daemon
            try:
                self._listener.bind(self._endpoint)
                self._unbound = None
            except zmq.ZMQError as error:
                self._unbound = zmq.strerror(error.errno or 0)
        hosts = {
            name: peer.report(now_ns, self._wall_offset_ns) for name, peer in self._peers.items()
        }
        self._link.report(GatewayReport(hosts, self._unbound, self._refused))
        self._refused = None


if __name__ == "__main__":
    daemon = DaemonLink()
    Gateway(daemon, daemon.setup(GatewaySetup)).run()
