"""Answers `rig.tap.Subscriber` from the pre-roll."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import msgpack
import numpy as np

from rig.recorder.pixels import as_stored
from rig.recorder.receiver import StreamReceiver
from rig.settings import nearest
from rig.streams import DOWN_AFTER_NS

_MAX_REQUEST_BYTES = 256


def answer(
    request: bytes, receivers: Mapping[str, StreamReceiver], now_ns: int, wall_offset_ns: int
) -> list[Any]:
    """Returns the frames of the reply."""
    try:
        if len(request) > _MAX_REQUEST_BYTES:
            raise ValueError("no stream has so long a name")
        stream, cursor = msgpack.unpackb(request)
        if stream not in receivers:
            raise ValueError(f"the rig has no stream {stream!r}; {nearest(str(stream), receivers)}")
        receiver = receivers[stream]
        if cursor is None:
            samples = list(receiver.recent)[-1:]
            if receiver.spec.rate_hz:  # an old frame must not pass for the present
                samples = [
                    last for last in samples if now_ns - last.arrival_mono_ns < DOWN_AFTER_NS
                ]
        else:
            samples = [sample for sample in receiver.recent if sample.arrival_mono_ns > cursor]
    except (ValueError, TypeError) as error:
        return [msgpack.packb({"error": str(error)})]
    values, times = [], []
    for sample in samples:
        with suppress(ValueError):  # between takes, a JPEG may not have been checked
            values.append(as_stored(sample.value, receiver.spec))
            times.append((sample.t_ns(wall_offset_ns), sample.seq))
    header = {
        "cursor": now_ns,
        "format": np.dtype(receiver.spec.dtype).char,
        "shape": receiver.spec.shape,
        "stamps": times,
    }
    return [msgpack.packb(header), *values]
