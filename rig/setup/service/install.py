"""The steps that put a unit in place, as a list, so that a dry run shows just what would happen."""

import os
import pwd
import shlex
import stat
import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from rig.control.client import send
from rig.control.requests import GetStatus
from rig.errors import NotRunningError, RigError
from rig.setup.service.unit import FILES, SyncUnit, Unit
from rig.storage import durable
from rig.tap import socket_folder

ACCOUNT = "rig"
_SYSUSERS = Path("/etc/sysusers.d/rig.conf")


class Step(NamedTuple):
    text: str
    do: Callable[[], object]
    content: str = ""
    """The text of the file that the step writes."""


def _write(path: Path, content: str) -> Step:
    return Step(f"write {path}", lambda: durable.replace_file(path, content.encode()), content)


def _run(*command: object, remedy: str = "") -> Step:
    words = list(map(str, command))

    def run() -> None:
        done = subprocess.run(words, stdin=subprocess.DEVNULL, capture_output=True, text=True)
        if done.returncode:
            raise RigError(f"`{shlex.join(words)}` failed: {done.stderr.strip()}\n{remedy}".strip())

    return Step(f"run {shlex.join(words)}", run)


def systemctl(unit: Unit, program: str = "systemctl") -> list[str]:
    return [program] if unit.system else [program, "--user"]


def is_active(unit: Unit) -> bool:
    command = [*systemctl(unit), "--quiet", "is-active", unit.name]
    return not subprocess.run(command, capture_output=True).returncode


def check_machine(unit: Unit) -> None:
    """Raises RigError, before anything is changed, if the service could not be started here."""
    is_sync = isinstance(unit, SyncUnit)
    if not Path("/run/systemd/system").is_dir():
        command = "sync" if is_sync else "daemon"
        raise RigError(f"systemd is not running on this machine; run `rig {command}` yourself")
    if unit.system and os.geteuid():
        again = sys.argv[1:] + ["--config", str(unit.config.path)] * ("--config" not in sys.argv)
        raise RigError(
            f'a system service needs root; run `sudo "$(which rig)" {shlex.join(again)}`, '
            "or add --user for a service of your own"
        )
    if is_sync:
        _check_folders(unit)
    elif not is_active(unit):
        try:
            send(unit.config.path, GetStatus())
        except NotRunningError:
            return
        raise RigError(f"a daemon is already running for {unit.config.path}; stop it first")


def _check_folders(unit: Unit) -> None:
    if unit.system and not _SYSUSERS.exists():
        raise RigError("the rig is no system service; run `rig service install`, or add --user")
    for folder in unit.folders:
        if not folder.is_dir():
            raise RigError(f"there is no folder {folder}; mount it or make it")
        # Asked as that user, since a NAS need not go by this machine's modes.
        user = ["setpriv", "--reuid", ACCOUNT, "--regid", ACCOUNT, "--init-groups"] * unit.system
        if subprocess.run([*user, "test", "-w", "."], cwd=folder).returncode:
            who = f"the user {ACCOUNT}" if unit.system else "you"
            raise RigError(f"{who} cannot write to {folder}; change its owner or its mount")


def _check_access(unit: Unit) -> None:
    """Raises RigError with the commands that hand the files over, which are not run unasked."""
    account, fixes = pwd.getpwnam(ACCOUNT), []

    def allows(path: Path, bits: int) -> bool:
        found = path.stat()
        shift = 6 if found.st_uid == account.pw_uid else 3 if found.st_gid == account.pw_gid else 0
        return found.st_mode >> shift & bits == bits

    if not allows(unit.config.path, stat.S_IROTH):
        config = shlex.quote(str(unit.config.path))
        fixes.append(f"sudo chgrp {ACCOUNT} {config} && sudo chmod g+r {config}")
    if unit.data and unit.data.exists() and not allows(unit.data, stat.S_IRWXO):
        data = shlex.quote(str(unit.data))
        fixes.append(f"sudo chown -R {ACCOUNT}: {data}")
        fixes.append(f"sudo find {data} -type d -exec chmod 2770 {{}} +")
    if remote := unit.config.sections.remote:
        if not remote.keys.exists():
            raise RigError(f"there are no keys in {remote.keys}; see `rig keys --help`")
        if any(path.stat().st_uid != account.pw_uid for path in remote.keys.iterdir()):
            fixes.append(f"sudo chown -R {ACCOUNT}: {shlex.quote(str(remote.keys))}")
    if fixes:
        cause = f"the user {ACCOUNT} cannot use this rig's files yet; run this, then install again:"
        raise RigError("\n  ".join([cause, *fixes]))


def _prepare_system(unit: Unit) -> Iterator[Step]:
    yield _write(_SYSUSERS, (FILES / "rig.sysusers").read_text())
    yield _run("systemd-sysusers", _SYSUSERS)
    yield Step(f"check that the user {ACCOUNT} can use the files", partial(_check_access, unit))
    if unit.data and not unit.data.exists():
        yield _run("install", "-d", "-m", "2770", "-o", ACCOUNT, "-g", ACCOUNT, unit.data)
    tmpfiles = Path("/etc/tmpfiles.d", unit.name).with_suffix(".conf")
    yield _write(
        tmpfiles,
        "# The rig's sockets. Made at boot, before another user can take the name.\n"
        f"d {socket_folder(unit.config.path)} 0750 {ACCOUNT} {ACCOUNT} -\n",
    )
    yield _run("systemd-tmpfiles", "--create", tmpfiles)
    yield _write(Path("/etc/udev/rules.d/70-rig.rules"), (FILES / "70-rig.rules").read_text())
    if Path("/run/udev/control").exists():
        yield _run("udevadm", "control", "--reload")
        kinds = (f"--subsystem-match={kind}" for kind in ("input", "usb", "usb-serial"))
        yield _run("udevadm", "trigger", "--settle", *kinds)


def steps(unit: Unit) -> Iterator[Step]:
    if unit.system:
        folder = Path("/etc/systemd/system")
        if not isinstance(unit, SyncUnit):
            yield from _prepare_system(unit)
    else:
        folder = Path(os.environ.get("XDG_CONFIG_HOME") or "~/.config", "systemd/user").expanduser()
    yield from (_write(folder / name, text) for name, text in unit.files().items())
    yield _run(*systemctl(unit), "daemon-reload")
    # A running service is left running: it may be in the middle of a take.
    log = shlex.join([*systemctl(unit, "journalctl"), "-eu", unit.enabled])
    yield _run(*systemctl(unit), "enable", "--now", unit.enabled, remedy=f"`{log}` shows the cause")
