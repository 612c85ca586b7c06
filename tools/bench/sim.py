"""The CPU that a `sim` or `replay` device spends, with no bus.

python -m tools.bench.sim [CONFIG]
"""

import sys
import time
from contextlib import closing
from pathlib import Path
from statistics import median

from rig.config import load_config
from rig.driver import Driver, Reading

SECONDS = 6  # one cycle of the simulated arm


def measure(device: Driver) -> str:
    first_channel = next(iter(device.streams()))
    delays_ms = []
    with closing(device.read()) as readings:
        next(item for item in readings if isinstance(item, Reading))
        cpu_s, end_s = time.process_time(), time.monotonic() + SECONDS
        while time.monotonic() < end_s:
            item = next(readings)
            if isinstance(item, Reading) and item.channel == first_channel:
                delays_ms.append((time.monotonic_ns() - item.mono_ns) / 1e6)
        cpu_ms = (time.process_time() - cpu_s) * 1000 / len(delays_ms)
    return f"{cpu_ms:.2f} ms CPU a tick, delivered {median(delays_ms):.2f} ms after its timestamp"


def main() -> None:
    path = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parents[2] / "configs/sim.toml"
    for name, device in load_config(path).devices.items():
        if isinstance(device, Driver) and device.origin != "live":
            print(f"{name}: {measure(device)}")


if __name__ == "__main__":
    main()
