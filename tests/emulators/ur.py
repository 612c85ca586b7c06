"""The RTDE server of a Universal Robots controller, on the loopback interface."""

import select
import socket
import struct
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Self

from rig.drivers.ur import packet, split_packets


class UrController:
    """Serves one client at a time, on `port`."""

    def __init__(self, version: tuple[int, int, int, int] = (5, 17, 0, 0)) -> None:
        self.outputs = {
            name: [0.0] * 6
            for name in ("actual_q", "target_q", "actual_TCP_pose", "actual_TCP_force")
        }
        self.writes: list[bytes] = []
        """Each packet that was not about outputs."""
        self.faults: deque[Callable[[bytes], bytes]] = deque()
        """Each changes one data packet, in turn."""
        self.booted_ns = time.monotonic_ns() - 1000 * 10**9
        self.hang_up = threading.Event()
        self._version, self._stopped = version, threading.Event()
        self._server = socket.create_server(("127.0.0.1", 0))
        self.port: int = self._server.getsockname()[1]
        self._thread = threading.Thread(target=self._accept, daemon=True)

    def _accept(self) -> None:
        while not self._stopped.is_set():
            if select.select([self._server], [], [], 0.02)[0]:
                with self._server.accept()[0] as client, suppress(ConnectionError):
                    client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    self._serve(client)
                self.hang_up.clear()

    def _serve(self, client: socket.socket) -> None:
        rest, period_ns, due_ns = b"", 0, 0
        names: list[str] = []
        while not self._stopped.is_set() and not self.hang_up.is_set():
            wait_s = max(0, due_ns - time.monotonic_ns()) / 1e9 if due_ns else 0.02
            if not select.select([client], [], [], wait_s)[0]:
                if due_ns:
                    client.sendall(self._data(names, due_ns))
                    due_ns += period_ns
                continue
            if not (data := client.recv(4096)):
                return
            found, rest = split_packets(rest + data)
            for kind, payload in found:
                reply = b"\x01"
                if kind == b"v":
                    reply = struct.pack(">4I", *self._version)
                elif kind == b"O":
                    base_hz = 500 if self._version[0] >= 5 else 125
                    cycles = int(base_hz // struct.unpack_from(">d", payload)[0])
                    period_ns, names = cycles * 10**9 // base_hz, payload[8:].decode().split(",")
                    types = dict.fromkeys(self.outputs, "VECTOR6D") | {"timestamp": "DOUBLE"}
                    reply += ",".join(types.get(name, "NOT_FOUND") for name in names).encode()
                elif kind in b"SP":
                    due_ns = time.monotonic_ns() + period_ns if kind == b"S" else 0
                elif kind != b"V":
                    self.writes.append(packet(kind, payload))
                client.sendall(packet(kind, reply))

    def _data(self, names: list[str], at_ns: int) -> bytes:
        outputs = self.outputs | {"timestamp": [(at_ns - self.booted_ns) / 1e9]}
        numbers = [number for name in names for number in outputs[name]]
        data = packet(b"U", struct.pack(f">B{len(numbers)}d", 1, *numbers))
        return self.faults.popleft()(data) if self.faults else data

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopped.set()
        self._thread.join()
        self._server.close()
