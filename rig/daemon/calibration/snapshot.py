"""About a second of a running rig's frames and joints, unencoded."""

import contextlib
import time
from collections import defaultdict
from collections.abc import Mapping

import cv2
import numpy as np

from rig.calibration.detect import Image
from rig.streams import StreamSpec
from rig.tap import Received, Subscriber

FRAMES = 15
_DEPTH_FRAMES = 5
_APART_NS = 60_000_000  # so that the frames span a sway or a flicker
_POLL_S = 0.02
_SILENCE_S, _LONGEST_S = 2.0, 15.0


def latest(subscriber: Subscriber, stream: str) -> Received | None:
    with contextlib.suppress(KeyError):  # a JPEG that does not decode
        return subscriber.latest(stream)
    return None


class Snapshot:
    """The samples, with colour as grey, and in `pictures` each camera's last frame in colour."""

    def __init__(self, subscriber: Subscriber, specs: Mapping[str, StreamSpec]) -> None:
        self.samples: dict[str, list[Image]] = defaultdict(list)
        self.pictures: dict[str, Image] = {}
        began_s = time.monotonic()
        heard_s, last_ns = dict.fromkeys(specs, began_s), dict.fromkeys(specs, 0)
        waiting = {name for name, spec in specs.items() if spec.kind == "color"}
        while waiting and time.monotonic() - began_s < _LONGEST_S:
            for name, spec in specs.items():
                kept = self.samples[name]
                if spec.kind == "color" and name not in waiting:
                    continue
                if spec.kind == "depth" and len(kept) == _DEPTH_FRAMES:
                    continue
                if not (sample := latest(subscriber, name)):
                    if time.monotonic() - heard_s[name] > _SILENCE_S:
                        waiting.discard(name)
                    continue
                heard_s[name] = time.monotonic()
                if abs(sample.t_ns - last_ns[name]) >= _APART_NS:
                    last_ns[name], value = sample.t_ns, np.asarray(sample.data)
                    if spec.kind == "color":
                        self.pictures[name], value = value, cv2.cvtColor(value, cv2.COLOR_RGB2GRAY)
                    kept.append(value)
                    if len(kept) == FRAMES:
                        waiting.discard(name)
            time.sleep(_POLL_S)

    def is_frozen(self, stream: str) -> bool:
        """A sensor's noise makes every frame differ."""
        first, *rest = self.samples[stream]
        return bool(rest) and all(np.array_equal(first, frame) for frame in rest)
