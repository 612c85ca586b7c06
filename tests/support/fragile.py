"""A job whose items go wrong as episodes do. Apart from its tests, so that workers start fast."""

import os
import signal

from rig.errors import DamagedError, FatalError


def work(item):
    kind, folder = item
    if kind == "crash" or (kind == "crash once" and not (folder / "crashed").exists()):
        (folder / ("crashed" if kind == "crash once" else "other")).touch()
        os.kill(os.getpid(), signal.SIGKILL)
    while kind == "spin":
        pass
    if kind == "block":
        (folder / "pipe").read_bytes()
    if error := {"damaged": DamagedError, "bug": KeyError, "fatal": FatalError}.get(kind):
        raise error(kind)
    return kind.upper()
