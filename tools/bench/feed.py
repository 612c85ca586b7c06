"""One device of the benchmark rig: publishes frames from a file, or joints, through the tap.

Frames come by pread, as in the peers' harness, so that the source costs both sides the same.
"""

import itertools
import os
import sys
import time

import numpy as np

from rig.tap import Tap

JOINTS = 14


def main(device: str, rate: str, path: str = "", first: str = "0") -> None:
    tap, rate_hz, began_ns = Tap(device), float(rate), time.monotonic_ns()
    jpegs = list(np.load(path).values()) if path.endswith(".npz") else []
    if path and not jpegs:
        frames = np.load(path, mmap_mode="r")
        frame, descriptor = np.empty_like(frames[0], subok=False), os.open(path, os.O_RDONLY)
    for tick in itertools.count():
        due_ns = began_ns + round(tick * 1e9 / rate_hz)
        time.sleep(max(0, due_ns - time.monotonic_ns()) / 1e9)
        if jpegs:
            jpeg = jpegs[(int(first) + tick) % len(jpegs)]
            tap.publish("image", jpeg, mono_ns=due_ns, device_seq=tick)
        elif path:
            offset = frames.offset + (int(first) + tick) % len(frames) * frame.nbytes
            os.preadv(descriptor, [frame.data], offset)
            tap.publish("image", frame, mono_ns=due_ns, device_seq=tick)
        else:
            angles = tick / rate_hz + np.arange(JOINTS)
            tap.publish("state", np.sin(angles), mono_ns=due_ns)
            tap.publish("command", np.sin(angles + 0.08), mono_ns=due_ns + 1)


if __name__ == "__main__":
    main(*sys.argv[1:])
