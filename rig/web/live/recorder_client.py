"""Asks the recorder for the newest samples, so that nothing queues behind a slow page."""

from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
import zmq
from numpy.typing import NDArray

from rig.episode.stream_metadata import StoredSpec
from rig.recorder.newest import PREFIX, NewestReply, NewestRequest, SampleHeader
from rig.tap import VIEW_SOCKET, socket_folder

_TIMEOUT_MS = 300


class Newest(NamedTuple):
    samples: list[tuple[SampleHeader, NDArray[Any]]]
    specs: dict[str, StoredSpec]
    """Empty unless they were asked for."""


class RecorderClient:
    """Belongs to one thread, and finds a restarted rig by itself."""

    def __init__(self, config: Path) -> None:
        self._context = zmq.Context()
        self._socket: zmq.Socket[bytes] = self._context.socket(zmq.REQ)
        self._socket.immediate = self._socket.req_relaxed = self._socket.req_correlate = 1
        self._socket.sndtimeo = self._socket.rcvtimeo = _TIMEOUT_MS
        self._socket.connect(f"ipc://{socket_folder(config) / VIEW_SOCKET}")

    def newest(self, request: NewestRequest) -> Newest:
        """Returns nothing while the recorder is away."""
        try:
            self._socket.send(PREFIX + msgspec.msgpack.encode(request))
            first, *values = self._socket.recv_multipart(copy=False)
        except zmq.Again:
            return Newest([], {})
        reply = msgspec.msgpack.decode(first.buffer, type=NewestReply)
        samples = [
            (header, np.frombuffer(value.buffer, header.dtype).reshape(header.shape))
            for header, value in zip(reply.samples, values, strict=True)
        ]
        return Newest(samples, reply.specs)

    def close(self) -> None:
        self._context.destroy(linger=0)
