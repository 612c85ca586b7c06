"""A small real ext4 file system that can fill up, freeze and lose power."""

import fcntl
import os
import struct
import subprocess
from pathlib import Path

from tests.harness import need

_SHUTDOWN, _WITHOUT_FLUSHING = 0x8004587D, 2


class LoopDisk:
    def __init__(self, folder, size_mb):
        need(os.geteuid() == 0 and Path("/dev/loop-control").exists(), "needs root to mount")
        self.image, self.path = folder / "disk.img", folder / "disk"
        self.path.mkdir()
        subprocess.run(["mkfs.ext4", "-q", "-m0", "-b4096", self.image, f"{size_mb}M"], check=True)
        self.mount()

    def mount(self):
        # A long commit interval, so that only what was synced survives.
        subprocess.run(["mount", "-o", "loop,commit=600", self.image, self.path], check=True)

    def unmount(self):
        subprocess.run(["umount", self.path], check=True)

    def cut_power(self):
        descriptor = os.open(self.path, os.O_RDONLY)
        fcntl.ioctl(descriptor, _SHUTDOWN, struct.pack("I", _WITHOUT_FLUSHING))
        os.close(descriptor)

    def fill(self, leaving_bytes):
        disk = os.statvfs(self.path)
        with (self.path / "filler").open("wb") as filler:
            os.posix_fallocate(filler.fileno(), 0, disk.f_bavail * disk.f_frsize - leaving_bytes)

    def freeze(self, frozen):
        subprocess.run(["fsfreeze", "-f" if frozen else "-u", self.path], check=frozen)
