"""The camera drivers, each with an emulator beneath it, for a real daemon's driver processes."""

import atexit
import os
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path

from rig.driver import Driver
from rig.drivers import realsense, uvc
from tests.emulators.camera_host import Host
from tests.emulators.realsense_dumps import NO_COUNTER

# Every tenth frame is lost in the camera.
LOST = dict.fromkeys(range(9, 100_000, 10), "lost")
SDK_PYTHON = os.environ.get("RIG_REALSENSE_PYTHON")
HAS_SDK = bool(SDK_PYTHON or find_spec("pyrealsense2"))
_process = ExitStack()
atexit.register(_process.close)


def environment(folder):
    """Returns the variables with which a daemon finds `emulated-realsense` and `emulated-uvc`."""
    info = folder / "emulated_cameras-0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: emulated-cameras\nVersion: 0\n")
    (info / "entry_points.txt").write_text(
        f"[rig.drivers]\nemulated-realsense = {__name__}:RealSense\nemulated-uvc = {__name__}:Uvc\n"
    )
    return {"PYTHONPATH": f"{folder}:{Path(__file__).parents[2]}"}


class Emulated(Driver):
    host: Path
    lossy: bool = True

    @property
    def origin(self):
        return "simulated"

    def joined(self, epoch_mono_ns):
        self._camera = self._attach(_process.enter_context(Host(self.host).installed()))
        self._camera.faults = LOST if self.lossy else {}

    def inject(self, fault):
        getattr(self._camera, fault.pop("kind"))(**fault)


class RealSense(Emulated, realsense.RealSense):
    python: Path | None = SDK_PYTHON and Path(SDK_PYTHON)
    busy_s: int = 0
    old_kernel: bool = False
    model: str = "D405"

    def _attach(self, host):
        from tests.emulators.realsense import Camera, attached

        mode = self.width, self.height, int(self.rate_hz)
        # The SDK's alignment fills nothing between sensors that are a quarter turn apart.
        mount = {"rotation": [1, 0, 0, 0, 1, 0, 0, 0, 1]} if self.align_depth else {}
        camera = Camera(host, self.serial, model=self.model, modes=(mode,), **mount)
        camera.busy_s = self.busy_s
        if self.old_kernel:
            camera.dump = NO_COUNTER
        others = [Camera(host, "999", port="2-2")] if self.busy_s else []
        _process.enter_context(attached([*others, camera]))
        return camera


class Uvc(Emulated, uvc.Uvc):
    def _attach(self, host):
        from tests.emulators.uvc import Webcam, kernel

        webcam = Webcam(host)
        _process.enter_context(kernel([webcam]))
        return webcam
