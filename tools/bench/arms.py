"""The CPU time that each arm driver spends on a sample, with its emulator in another thread.

python tools/bench/arms.py [SECONDS]
"""

import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path
from typing import Any

from rig.config import load_device
from rig.driver import Driver, Reading
from tests.emulators.robotiq import RobotiqGripper
from tests.emulators.servos import DynamixelBus, FeetechBus
from tests.emulators.ur import UrController


def measure(seconds: float, **table: Any) -> None:
    driver = load_device(table, Path.cwd())
    if not isinstance(driver, Driver):
        raise TypeError(f"{table['driver']} has no process")
    with closing(driver.read()) as items:
        samples = (item for item in items if isinstance(item, Reading) and item.channel == "state")
        end_ns = next(samples).mono_ns + seconds * 1e9
        began_s, count = time.thread_time(), 1
        while next(samples).mono_ns < end_ns:
            count += 1
        cpu_s = time.thread_time() - began_s
    print(
        f"{table['driver']:10} {count / seconds:4.0f} Hz  {cpu_s / count * 1e3:.3f} ms a sample  "
        f"{cpu_s / seconds:.1%} of a core"
    )


def main() -> None:
    seconds = float(sys.argv[1]) if sys.argv[1:] else 5
    motors = {"motors": {f"joint{number}": number for number in range(1, 7)}}
    with tempfile.TemporaryDirectory() as folder:
        port = Path(folder, "port")
        for name, emulator, keys in [
            ("feetech", FeetechBus(port), motors),
            ("dynamixel", DynamixelBus(port), motors),
            ("robotiq", RobotiqGripper(port), {}),
        ]:
            with emulator:
                measure(seconds, driver=name, port=port, sole_owner=True, rate_hz=100, **keys)
    with UrController() as robot:
        measure(seconds, driver="ur", host="127.0.0.1", port=robot.port, rate_hz=500)


if __name__ == "__main__":
    main()
