"""Three 640x480 cameras at 30 fps and joints at 500 Hz, through the real Foxglove server.

Fails unless every value and time is exact and the verdict is `pass`, and prints the CPU per frame:
`python -m tools.bench.ros2 [SECONDS]`, by default a minute.
"""

import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import psutil

from tests.support.harness import Rig
from tests.support.ros import Bridge
from tests.support.ros_load import CAMERAS, RosRobot


def main(seconds: float) -> None:
    with tempfile.TemporaryDirectory() as folder, Bridge() as bridge:
        robot = RosRobot(bridge, 640, 480)
        with closing(Rig(Path(folder), robot.devices())) as rig:
            robot.start()
            rig.start()
            pids = {name: rig.pid(name) for name in ("recorder", "arm", *CAMERAS)}

            def cpu_s() -> dict[str, float]:
                return {
                    name: sum(psutil.Process(pid).cpu_times()[:2]) for name, pid in pids.items()
                }

            rig.begin()
            before_s = cpu_s()
            time.sleep(seconds)
            used_s = {name: total_s - before_s[name] for name, total_s in cpu_s().items()}
            episode = rig.end()
        robot.assert_recorded(episode)
        if episode.verdict != "pass":
            raise SystemExit(f"the verdict is {episode.verdict}: {episode.qa}")
        frames = sum(len(episode.streams[f"{name}/color"]) for name in CAMERAS)
        states = len(episode.streams["arm/state"])
    print(f"{frames} frames and {states} joint states: none lost, all exact, verdict pass")
    print(f"camera drivers {1e3 * sum(map(used_s.__getitem__, CAMERAS)) / frames:.2f} ms a frame")
    print(f"recorder       {1e3 * used_s['recorder'] / frames:.2f} ms a frame, joints included")
    print(f"arm driver     {1e3 * used_s['arm'] / states:.3f} ms a joint state")


if __name__ == "__main__":
    main(float(sys.argv[1]) if len(sys.argv) > 1 else 60)
