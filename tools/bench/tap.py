"""What `Tap.publish` costs its caller at 500 Hz, with the rig running, stalled and absent.

python -m tools.bench.tap
"""

import signal
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

from rig.tap import Tap
from tools.bench.record import running

CONFIG = f"""
[rig]
id = "bench"
data = "data"
[devices.arm]
driver = "tap"
streams.state = {{ kind = "joints", names = {list("abcdefg")}, unit = "rad" }}
streams.color = {{ kind = "color", width = 640, height = 480 }}
"""


def report(what: str, tap: Tap, channel: str, value: Any, rate_hz: float = 500) -> None:
    costs_us = []
    for _ in range(round(4 * rate_hz)):
        began_ns = time.perf_counter_ns()
        tap.publish(channel, value)
        costs_us.append((time.perf_counter_ns() - began_ns) / 1e3)
        time.sleep(1 / rate_hz)
    print(f"{what}: p50, p99 in µs {np.percentile(costs_us, [50, 99]).round()}")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        (config := Path(folder, "rig.toml")).write_text(CONFIG)
        joints = np.zeros(7)
        with running([["rig", "daemon"]], config) as (_, recorder):
            tap = Tap("arm", config)
            report("joints", tap, "state", joints)
            report("joints as a list", tap, "state", joints.tolist())
            report("640x480 RGB at 30 Hz", tap, "color", np.ones((480, 640, 3), np.uint8), 30)
            recorder.send_signal(signal.SIGSTOP)
            report("joints, rig stalled", tap, "state", joints)
            recorder.kill()
        report("joints, rig absent", tap, "state", joints)


if __name__ == "__main__":
    main()
