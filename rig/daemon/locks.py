"""One daemon per data folder and per config, and a socket folder that only its own may enter."""

import fcntl
import os
import pwd
import stat
import time
from pathlib import Path

from rig.errors import RigError
from rig.storage import durable

_HANDOVER_S = 1.0  # a killed daemon's recorder takes a moment to go


def _lock(folder: Path, refusal: str) -> int:
    """Held until every process with the descriptor has ended."""
    descriptor = os.open(folder, os.O_RDONLY)
    deadline_s = time.monotonic() + _HANDOVER_S
    while True:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return descriptor
        except BlockingIOError:
            if time.monotonic() > deadline_s:
                os.close(descriptor)
                raise RigError(refusal) from None
            time.sleep(0.02)


def lock_data(data: Path) -> int:
    try:
        durable.make_folder(data)
    except OSError as error:
        raise RigError(f"cannot make the data folder {data}: {error.strerror}") from None
    if not os.access(data, os.W_OK):
        raise RigError(f"this user cannot write to the data folder {data}", "change its owner")
    return _lock(
        data,
        f"another rig daemon is already running on {data}; stop it, or set another rig.data",
    )


def _user_name(uid: int) -> str:
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return f"user {uid}"


def lock_sockets(folder: Path) -> int:
    folder.mkdir(mode=0o700, exist_ok=True)
    found = folder.lstat()
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.geteuid():
        raise RigError(
            f"the socket folder {folder} belongs to {_user_name(found.st_uid)}; if this rig is a "
            "service, start it with systemctl; or remove the folder while no daemon is running"
        )
    # The lock also keeps systemd-tmpfiles from clearing the folder out.
    descriptor = _lock(folder, "a rig daemon is already running for this config; stop it first")
    os.fchown(descriptor, -1, os.getegid())  # a killed daemon may have had another group
    os.fchmod(descriptor, 0o750)
    return descriptor
