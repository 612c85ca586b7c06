"""CPU per 640x480 frame in the camera drivers, and their time to a first frame.

On the emulators, so the kernel's and the firmware's share is missing. Under the Python that
`.ci/realsense --python` prints, it measures RealSense instead of webcams:

python -m tools.bench.cameras [FRAMES]
"""

import itertools
import sys
import tempfile
import time
import timeit
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path

from rig.driver import Driver, Reading
from rig.drivers.realsense import RealSense
from rig.drivers.uvc import Uvc
from tests.emulators.camera_host import Host

FRAMES = int(sys.argv[1]) if sys.argv[1:] else 150


def measure(name: str, driver: Driver) -> None:
    began_s = time.monotonic()
    with closing(driver.read()) as items:
        readings = (item for item in items if isinstance(item, Reading))
        next(readings)
        first_s, cpu_s = time.monotonic() - began_s, time.thread_time()
        count = sum(1 for _ in itertools.islice(readings, FRAMES))
        frame_ms = (time.thread_time() - cpu_s) / count * 1e3
    print(f"{name:20} {frame_ms:.2f} ms of CPU a frame, first frame after {first_s:.2f} s")


def compare_jpeg_decoders() -> None:
    import cv2
    import numpy as np

    from rig.recorder.jpeg import decode_jpeg
    from tests.emulators.jpeg import standard_jpeg

    cv2.setNumThreads(0)
    noise = np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8)
    jpeg = np.frombuffer(standard_jpeg(cv2.resize(noise, (640, 480))), np.uint8)
    for name, decode in {
        "JPEG by rig": lambda: decode_jpeg(jpeg, 640, 480),
        "JPEG by OpenCV": lambda: cv2.imdecode(jpeg, cv2.IMREAD_COLOR_RGB),
    }.items():
        cpu_s = timeit.timeit(decode, timer=time.thread_time, number=FRAMES)
        print(f"{name:20} {cpu_s / FRAMES * 1e3:.2f} ms of CPU a frame")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, Host(Path(folder)).installed() as host:
        if find_spec("av"):
            from tests.emulators.uvc import Webcam, kernel

            with kernel([webcam := Webcam(host)]):
                measure("uvc mjpeg", Uvc(path=webcam.by_id))
                measure("uvc yuyv", Uvc(path=webcam.by_id, format="yuyv"))
                measure("uvc mjpeg, rotated", Uvc(path=webcam.by_id, rotation=90))
                measure("uvc yuyv, rotated", Uvc(path=webcam.by_id, format="yuyv", rotation=90))
            compare_jpeg_decoders()
        if find_spec("pyrealsense2"):
            from tests.emulators.realsense import Camera, attached

            with attached([Camera(host, "1")]):
                measure("realsense", RealSense(serial="1", depth=True))
                measure("realsense, aligned", RealSense(serial="1", depth=True, align_depth=True))


if __name__ == "__main__":
    main()
