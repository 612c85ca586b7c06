"""Answers `rig.tap.Subscriber` from the pre-roll."""

from collections.abc import Mapping
from typing import Any

import msgpack
import numpy as np

from rig.recorder.pixels import as_stored
from rig.recorder.receiver import StreamReceiver
from rig.settings import nearest
from rig.streams import DOWN_AFTER_NS

_MAX_REQUEST_BYTES = 256


def answer(
    request: bytes, intakes: Mapping[str, StreamReceiver], now_ns: int, wall_offset_ns: int
) -> list[Any]:
    """The frames of the reply."""
    try:
        if len(request) > _MAX_REQUEST_BYTES:
            raise ValueError("no stream has so long a name")
        stream, cursor = msgpack.unpackb(request)
        if stream not in intakes:
            raise ValueError(f"the rig has no stream {stream!r}; {nearest(str(stream), intakes)}")
        intake = intakes[stream]
        if cursor is None:
            samples = list(intake.recent)[-1:]
            if intake.spec.rate_hz:  # an old frame must not pass for the present
                samples = [s for s in samples if now_ns - s.arrival_mono_ns < DOWN_AFTER_NS]
        else:
            samples = [sample for sample in intake.recent if sample.arrival_mono_ns > cursor]
        values = [as_stored(sample.value, intake.spec) for sample in samples]
    except (ValueError, TypeError) as error:
        return [msgpack.packb({"error": str(error)})]
    header = {
        "cursor": now_ns,
        "format": np.dtype(intake.spec.dtype).char,
        "shape": intake.spec.shape,
        "stamps": [(sample.t_ns(wall_offset_ns), sample.seq) for sample in samples],
    }
    return [msgpack.packb(header), *values]
