"""Whether the data disk is writable, fast enough and large enough."""

import os
import shlex
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from rig.daemon.disk import expected_bytes_per_s, reserve_bytes
from rig.driver import Diagnosis
from rig.recorder.take import COMMIT_PERIOD_S
from rig.setup.subject import Subject

_BLOCK_BYTES, _BLOCKS, _TRIAL_S = 4 << 20, 8, 2.0
_HEADROOM = 2
_FEW_HOURS = 1


def check_disk(rig: Subject) -> Iterator[Diagnosis]:
    if rig.host:  # a second PC stores nothing
        return
    config, data = rig.config, rig.config.rig.data
    folder = next(path for path in (data, *data.parents) if os.access(path, os.F_OK))
    if not folder.is_dir():
        yield Diagnosis("problem", f"{folder} is not a folder", "set another rig.data")
        return
    writable = os.access(folder, os.W_OK | os.X_OK)
    if writable:
        yield Diagnosis("ok", f"this user can write to {data}")
    elif not rig.status:  # a running daemon shows that its own user can
        fix = f"sudo install -d -o $USER {shlex.quote(str(data))}, or set another rig.data"
        yield Diagnosis("problem", f"this user cannot write to {data}", fix)

    specs = config.streams.values()
    need = max(1, sum(expected_bytes_per_s(spec, config.rig.color) for spec in specs))
    disk = os.statvfs(folder)
    free_bytes, reserve = disk.f_bavail * disk.f_frsize, reserve_bytes(config, disk)
    hours = max(0, free_bytes - reserve) / need / 3600
    text = (
        f"room for about {hours:,.1f} h at {need * 3600 / 1e9:.3g} GB an hour "
        f"({free_bytes / 1e9:.1f} GB free, {reserve / 1e9:.3g} GB kept in reserve)"
    )
    if hours >= _FEW_HOURS:
        yield Diagnosis("ok", text)
    else:
        fix = "move episodes off this disk, or set rig.data to a larger one"
        yield Diagnosis("warning" if hours else "problem", text, fix)

    if rig.status and rig.status.take:
        yield Diagnosis("warning", "speed is not tried during a take", "run this again after it")
    elif writable and free_bytes - reserve > _BLOCK_BYTES * _BLOCKS:
        yield _speed(folder, need)


def _speed(folder: Path, need_bytes_per_s: float) -> Diagnosis:
    block = os.urandom(_BLOCK_BYTES)  # a compressing file system would flatter zeros
    times_s: list[float] = []
    with tempfile.TemporaryFile(dir=folder) as file:
        while len(times_s) < _BLOCKS and sum(times_s) < _TRIAL_S:
            began_s = time.monotonic()
            file.write(block)
            file.flush()
            os.fsync(file.fileno())
            times_s.append(time.monotonic() - began_s)
    speed = len(times_s) * _BLOCK_BYTES / sum(times_s)
    text = (
        f"writes {speed / 1e6:.0f} MB/s with syncs of up to {max(times_s) * 1000:.0f} ms, "
        f"and the rig needs about {need_bytes_per_s / 1e6:.3g} MB/s"
    )
    # With slower syncs, a power cut could cost more than the promised second.
    if speed > _HEADROOM * need_bytes_per_s and max(times_s) < COMMIT_PERIOD_S:
        return Diagnosis("ok", text)
    fix = "set rig.data to a local SSD, or stop other programs that write to this disk"
    return Diagnosis("problem" if speed < need_bytes_per_s else "warning", text, fix)
