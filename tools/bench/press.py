"""From a pedal's press until the recorder has begun the take: bench_press.py [PRESSES].

The rig is the simulated one of configs/sim.toml. The end of each span is the daemon's log line
that follows the recorder's answer, as read here, so the figure errs on the long side.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from rig.config.key_codes import CODES
from rig.control import client
from rig.daemon.operator.pedal_inputs import EV_KEY, EVENT

BUDGET_MS = 20
# The cues are made and a player is started as usual, but it is a silent one.
_EXTRA = '[pedals.foot]\ndevice = "pedal"\n[sound]\nplayer = ["true"]\n'


def press(pedal: int) -> int:
    now_ns = time.monotonic_ns()
    stamp = divmod(now_ns // 1000, 10**6)
    os.write(pedal, b"".join(EVENT.pack(*stamp, EV_KEY, CODES["b"], down) for down in (1, 0)))
    return now_ns


def until(log: Iterator[str], words: str) -> int:
    for line in log:
        if words in line:
            return time.monotonic_ns()
        if "press_refused" in line:
            raise SystemExit(line)
    raise SystemExit("the daemon ended")


def measure(folder: Path, presses: int) -> list[float]:
    config, spans_ms = folder / "rig.toml", []
    sim = (Path(__file__).parents[2] / "configs/sim.toml").read_text()
    config.write_text(sim.replace("../rig-demo", "data") + _EXTRA)
    os.mkfifo(folder / "pedal")
    pedal = os.open(folder / "pedal", os.O_RDWR)
    command = [sys.executable, "-P", "-m", "rig", "daemon", "--config", str(config)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as daemon:
        log = iter(daemon.stderr or ())
        try:
            until(log, "is ready")
            client.ask(config, "login", name="benchmark")
            for pause_s in np.random.default_rng(0).uniform(0.3, 0.6, presses):
                time.sleep(pause_s)
                pressed_ns = press(pedal)
                spans_ms.append((until(log, " started") - pressed_ns) / 1e6)
                time.sleep(0.5)
                press(pedal)
                until(log, " saved")
        finally:
            daemon.terminate()
            daemon.communicate()
    return spans_ms


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        spans_ms = measure(Path(folder), int(sys.argv[1]) if sys.argv[1:] else 40)
    median, high, worst = np.percentile(spans_ms, [50, 95, 100])
    print(
        f"press to recording, {len(spans_ms)} presses: median {median:.1f} ms, "
        f"95% {high:.1f} ms, worst {worst:.1f} ms (budget {BUDGET_MS} ms)"
    )
    sys.exit(bool(high > BUDGET_MS))


if __name__ == "__main__":
    main()
