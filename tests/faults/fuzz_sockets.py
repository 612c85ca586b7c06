"""Any message on any of a real rig's sockets, during a take."""

import json
import socket
import time

import msgpack
import zmq
from hypothesis import strategies as st

from rig import tap
from rig.tap import CONTROL_SOCKET
from tests.faults.witness import Witness, devices_of

_STREAMS = """
[devices.any]
driver = "tap"
streams.v = { kind = "joints", names = ["a", "b"], unit = "rad", rate_hz = 50, optional = true }
streams.rgb = { kind = "color", width = 4, height = 2, rate_hz = 30, optional = true }
streams.jpeg = { kind = "color", format = "mjpeg", width = 8, height = 8 }
streams.depth = { kind = "depth", width = 4, height = 2, scale_m = 0.001 }
"""
_NAMES = st.sampled_from(["any/v", "any/rgb", "any/jpeg", "any/depth"])
_EDGES = [
    sign * 2**bits + step for bits in (31, 32, 62, 63) for sign in (1, -1) for step in (0, -1)
]
_NUMBERS = st.integers(-3, 9) | st.sampled_from([*filter((-(2**63)).__le__, _EDGES), 2**64 - 1])
_PLAIN = st.none() | st.booleans() | _NUMBERS | st.floats() | st.text(max_size=8)
_KEYS = st.sampled_from(["scale_m", "time_source", "limits", "intrinsics", "a", "b"])


def _nested(depth):
    return json.loads("[" * depth + "]" * depth)


def _values(leaves):
    return st.recursive(
        leaves | st.sampled_from([15, 17, 505]).map(_nested),
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_KEYS, inner, max_size=3),
        max_leaves=4,
    )


_ANYTHING = _values(_PLAIN | st.binary(max_size=4) | st.just("x" * 100_000))
# A stamp in a tuple is an offset from the moment of sending.
_STAMPS = _NUMBERS | st.integers(-3 * 10**9, 3 * 10**9).map(lambda offset_ns: (offset_ns,))
_FITTING = {
    "any/v": ("d", [2], 16),
    "any/rgb": ("B", [2, 4, 3], 24),
    "any/depth": ("H", [2, 4], 16),
}


@st.composite
def _messages(draw):
    """Mostly well-formed, since what is not stops at the door."""
    stream, kind = draw(_NAMES), draw(st.sampled_from([tap.SAMPLE] * 3 + [tap.BEAT, tap.MARK]))
    code, shape, size_bytes = _FITTING.get(stream, ("B", [20], 20))
    payload = draw(st.binary(min_size=size_bytes, max_size=size_bytes) | st.binary(max_size=30))
    seq = draw(st.just(0) | _NUMBERS)
    if kind == tap.SAMPLE:
        stamps = [draw(st.none() | _STAMPS) for _ in range(4)]
        fields = [stream, 1, seq, draw(st.just((0,)) | _STAMPS), *stamps, code, shape]
    elif kind == tap.BEAT:
        fields = [stream, 1, seq, draw(st.dictionaries(_KEYS, _ANYTHING, max_size=3)), False]
    else:
        fields = [draw(st.text()), draw(_STAMPS)]
    header = [tap.WIRE_VERSION, kind, *fields]
    for place in draw(st.lists(st.integers(0, len(header) - 1), max_size=1)):
        header[place] = draw(_ANYTHING)
    return stream, header, b"\xff\xd8" + payload if stream == "any/jpeg" else payload


_COMMANDS = ["status", "mark", "restore", "outcome", "task", "phase", "inject", "start", "override"]
_ARGUMENTS = ["label", "id", "value", "mono_ns", "device", "fault", "task", "reason", "self"]
_JSON = _values(_PLAIN | st.sampled_from(["\ud800", "\0", "../..", "x" * 70_000, 10**30]))
_REQUESTS = st.one_of(
    st.binary(),
    st.just(b"[" * 60_000),
    st.builds(
        lambda command, rest: json.dumps({"command": command, **rest}).encode(),
        st.sampled_from(_COMMANDS) | _JSON,
        st.dictionaries(st.sampled_from(_ARGUMENTS), _JSON, max_size=2),
    ),
)
_VIEWS = st.binary() | st.tuples(_NAMES | _ANYTHING, _ANYTHING).map(msgpack.packb)


def trials(folder, fuzz):
    with Witness(folder, devices_of("arm/state") + _STREAMS) as witness, zmq.Context() as context:
        sockets, runs = tap.socket_folder(witness.rig.config), iter(range(1 << 60, 1 << 61))

        def connected(kind, name):
            made = context.socket(kind)
            made.linger, made.rcvtimeo = 0, 30_000
            made.connect(f"ipc://{sockets / name}")
            return made

        def publish(messages):
            for stream, header, payload in messages:
                run, now_ns = next(runs), time.monotonic_ns()  # so that none spoils the next
                header = [
                    now_ns + field[0] if isinstance(field, tuple) else field for field in header
                ]
                if header[3] == 1:
                    header[3] = run
                lane.send_multipart([msgpack.packb(header), payload])
                lane.send_multipart([tap.pack(tap.BEAT, stream, run, 0, _info_of(header), True)])
            view(msgpack.packb((stream, 0)))

        def view(request):
            viewer.send(request)
            assert msgpack.unpackb(viewer.recv_multipart()[0]).keys() & {"error", "stamps"}

        def command(request):
            with socket.socket(socket.AF_UNIX) as client:
                client.connect(str(sockets / CONTROL_SOCKET))
                client.sendall(request + b"\n")
                with client.makefile("rb") as replies:
                    assert json.loads(replies.readline()).keys() & {"error", "result"}

        def during_a_take(send, inputs):
            witness.settle()
            processes = witness.processes()
            witness.begin()
            fuzz(send, inputs)
            assert not witness.rig.alert("check_broken"), witness.rig.log
            stopped = witness.believe(witness.rig.ask("stop"))
            assert stopped["verdict"] and not stopped["interrupted"]
            witness.settle()
            witness.audit()
            assert witness.processes() == processes, witness.rig.log

        with (
            connected(zmq.PUSH, tap.SMALL_LANE) as lane,
            connected(zmq.REQ, tap.VIEW_SOCKET) as viewer,
        ):
            batches = st.lists(_messages(), min_size=1, max_size=8)
            yield "wire messages", lambda: during_a_take(publish, batches)
            yield "subscribers' requests", lambda: during_a_take(view, _VIEWS)
            yield "commands", lambda: during_a_take(command, _REQUESTS)


def _info_of(header):
    """A closing beat replaces the description, so it repeats the one under test."""
    return (
        header[5] if header[1] == tap.BEAT and len(header) > 5 and type(header[5]) is dict else {}
    )
