"""Hands a live display the newest sample of many streams at once, just as each arrived.

A `Subscriber` has its frames converted to RGB by the recorder's main thread. At the full rate of
several cameras that would be time taken from recording, so this leaves all decoding to the asker.
"""

from collections.abc import Mapping
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct

from rig.episode.stream_metadata import StoredSpec
from rig.recorder.receiver import StreamReceiver
from rig.streams import Kind, PixelFormat

PREFIX = b"newest"
"""Tells these requests from a `Subscriber`'s, on the same socket."""


class NewestRequest(Struct):
    after_mono_ns: dict[str, int]
    """By stream, the arrival of the last sample that the asker has."""
    with_specs: bool = False


class SampleHeader(Struct):
    stream: str
    kind: Kind
    format: PixelFormat
    dtype: str
    shape: tuple[int, ...]
    mono_ns: int
    arrival_mono_ns: int


class NewestReply(Struct):
    """The first frame of a reply. The bytes of each sample follow in a frame of their own."""

    samples: list[SampleHeader]
    specs: dict[str, StoredSpec]


def answer_newest(request: bytes, receivers: Mapping[str, StreamReceiver]) -> list[Any]:
    try:
        asked = msgspec.msgpack.decode(request.removeprefix(PREFIX), type=NewestRequest)
    except ValueError, RecursionError:
        asked = NewestRequest({})
    reply, values = NewestReply([], {}), []
    for name, receiver in receivers.items():
        spec = receiver.spec
        if asked.with_specs:
            reply.specs[name] = StoredSpec.of(spec.with_facts(receiver.info))
        if name not in asked.after_mono_ns or not receiver.recent:
            continue
        if (sample := receiver.recent[-1]).arrival_mono_ns > asked.after_mono_ns[name]:
            layout = spec.kind, spec.format, sample.value.dtype.str, sample.value.shape
            reply.samples.append(
                SampleHeader(name, *layout, sample.mono_ns, sample.arrival_mono_ns)
            )
            values.append(np.ascontiguousarray(sample.value))
    return [msgspec.msgpack.encode(reply), *values]
