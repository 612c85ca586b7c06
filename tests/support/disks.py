"""A small real ext4 file system that can fill up, freeze and lose power."""

import fcntl
import os
import struct
import subprocess
from contextlib import contextmanager
from pathlib import Path

from tests.support.harness import need

_FREEZE, _THAW, _SHUTDOWN, _WITHOUT_FLUSHING = 0xC0045877, 0xC0045878, 0x8004587D, 2


class LoopDisk:
    """Mounted while it is entered."""

    def __init__(self, folder, size_mb, inodes=None):
        need(os.geteuid() == 0 and Path("/dev/loop-control").exists(), "needs root to mount")
        self.image, self._mount_point = folder / "disk.img", folder / "disk"
        self._mount_point.mkdir()
        self.image.touch()
        options = ["-q", "-m0", "-b4096", f"-N{inodes or size_mb * 256}"]
        subprocess.run(["mkfs.ext4", *options, self.image, f"{size_mb}M"], check=True)

    @property
    def path(self):
        # Unmounted, it lies on the machine's own disk, which nothing here may fill or freeze.
        assert self._mount_point.is_mount(), "the disk is not mounted; use it in a `with`"
        return self._mount_point

    def __enter__(self):
        # A long commit interval, so that only what was synced survives.
        subprocess.run(["mount", "-oloop,commit=600", self.image, self._mount_point], check=True)
        return self

    def __exit__(self, *_):
        subprocess.run(["umount", self._mount_point], check=True)

    def _control(self, request, argument=0):
        descriptor = os.open(self.path, os.O_RDONLY)
        try:
            fcntl.ioctl(descriptor, request, struct.pack("I", argument))
        finally:
            os.close(descriptor)

    def cut_power(self):
        self._control(_SHUTDOWN, _WITHOUT_FLUSHING)

    def power_on(self):
        self.__exit__()
        # A copy, because another mount namespace may still hold the dead file system.
        subprocess.run(["cp", "--sparse=always", self.image, f"{self.image}.new"], check=True)
        Path(f"{self.image}.new").replace(self.image)
        self.__enter__()

    @contextmanager
    def frozen(self):
        self._control(_FREEZE)
        try:
            yield
        finally:
            self._control(_THAW)

    def fill(self, leaving_bytes):
        disk = os.statvfs(self.path)
        with (self.path / "filler").open("wb") as filler:
            os.posix_fallocate(filler.fileno(), 0, disk.f_bavail * disk.f_frsize - leaving_bytes)
