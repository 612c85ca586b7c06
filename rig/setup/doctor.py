"""The checks of `rig doctor`. To add one, write a function and list it in `CHECKS`."""

import contextlib
import os
import shlex
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from rig.clock.host import kernel_clock
from rig.clock.ptp import Lock, query
from rig.clock.state import ClockState, clock_text, offset_text
from rig.config import ConfigError, load_config
from rig.daemon.remote.keys import load_host_keys, load_rig_keys
from rig.driver import Diagnosis, Driver, UsbLoad
from rig.errors import RigError
from rig.process.interpreters import LIBRARIES, other_python
from rig.setup.attached import ask_drivers
from rig.setup.operator_checks import check_pedals, check_sound
from rig.setup.storage import check_disk
from rig.setup.subject import Subject
from rig.streams import device_of
from rig.tap import socket_folder

_CROWDED = 0.8
_GIGABIT_BYTES_PER_S = 110e6
_HOST_WARNING_NS, _HOST_PROBLEM_NS = 10e6, 33e6


def check_access(rig: Subject) -> Iterator[Diagnosis]:
    folder = socket_folder(rig.config.path)
    if rig.status:
        yield Diagnosis("ok", f"the daemon is {rig.status.state}, and this user may command it")
    elif rig.refusal:
        yield Diagnosis("problem", "the daemon cannot be asked", rig.refusal)
    elif not rig.host and folder.exists() and folder.stat().st_uid != os.geteuid():
        fix = f"run the daemon as that user, or: sudo rm -r {shlex.quote(str(folder))}"
        yield Diagnosis("warning", f"another user's daemon left {folder} behind", fix)


def check_devices(rig: Subject) -> Iterator[Diagnosis]:
    reported = set()
    for name, driver in rig.drivers.items():
        try:
            lines = rig.ask_driver(name, "diagnose")
        except Exception as error:
            lines = [Diagnosis("problem", f"its driver failed: {error}", _driver_fix(driver))]
        reported |= {line.text for line in lines}
        for level, text, fix in lines:
            spared = driver.optional and level == "problem"
            yield Diagnosis("warning" if spared else level, f"{name}: {text}", fix)
    # A slow adapter delays a tap's samples too; but it may be no part of this rig.
    attached, failures = ask_drivers("diagnose_attached")
    for line in dict.fromkeys(attached):
        if line.text not in reported:
            yield line._replace(level="ok" if line.level == "ok" else "warning")
    for failure in failures:
        yield Diagnosis("warning", failure, "reinstall or remove its package")


def _driver_fix(driver: Driver) -> str:
    if driver.python:
        return f"correct its `python`, or install its SDK and {', '.join(LIBRARIES)} there"
    return "run `rig install-sdk` again" if other_python(driver) else "check its table"


def check_streams(rig: Subject) -> Iterator[Diagnosis]:
    """Asks the daemon, since only it knows of taps and of devices on other PCs."""
    if not rig.status:
        return
    for alert in rig.status.alerts:
        if alert.streams:
            is_fault = alert.severity == "fault"
            yield Diagnosis("problem" if is_fault else "warning", alert.text, alert.remedy)
    if all(stream.up for stream in rig.status.streams.values()):
        yield Diagnosis("ok", "no stream is down")


def check_usb(rig: Subject) -> Iterator[Diagnosis]:
    buses: dict[int, dict[str, UsbLoad]] = defaultdict(dict)
    for name in rig.drivers:
        with contextlib.suppress(RigError):  # `check_devices` has reported it
            if load := rig.ask_driver(name, "usb_load"):
                buses[load.bus][name] = load
    for bus, loads in sorted(buses.items()):
        need = sum(load.bytes_per_s for load in loads.values())
        room = min(load.bus_bytes_per_s for load in loads.values())
        users = ", ".join(f"{name} at {load.link_mbps:g} Mbit/s" for name, load in loads.items())
        text = f"bus {bus} needs {need / 1e6:.0f} of about {room / 1e6:.0f} MB/s, for {users}"
        fix = "move a camera to another bus (see `lsusb -t`), or lower its size or rate"
        yield _graded(need, _CROWDED * room, room, text, fix)


def _graded(value: float, warning: float, problem: float, text: str, fix: str) -> Diagnosis:
    if value <= warning:
        return Diagnosis("ok", text)
    return Diagnosis("problem" if value > problem else "warning", text, fix)


def check_clock(rig: Subject) -> Iterator[Diagnosis]:
    settings, several = rig.config.sections.clock, rig.config.sections.remote is not None
    if settings.expects_ptp or os.access(settings.ptp4l_socket, os.F_OK):
        if isinstance(ptp := query(settings), Lock):
            text = clock_text(ClockState("ptp", **ptp._asdict()))
            yield Diagnosis("ok", f"{text}, with {ptp.timestamping} timestamps")
        else:
            text = f"PTP is not locked, because {ptp.cause}"
            yield Diagnosis("problem" if settings.require else "warning", text, ptp.remedy)
    elif several:
        text = "this rig has several PCs, and this one runs no PTP"
        yield Diagnosis("warning", text, "set up linuxptp as docs/time.md shows")
    elif (kernel := kernel_clock()).state == "ntp":
        yield Diagnosis("ok", clock_text(kernel))
    else:
        yield Diagnosis("ok", "host: no time service sets the clock, and one PC needs none")


def check_hosts(rig: Subject) -> Iterator[Diagnosis]:
    if not (remote := rig.config.sections.remote):
        return
    try:
        if rig.host:
            load_host_keys(remote.keys, rig.host)
        else:
            load_rig_keys(remote.keys, remote.hosts)
        yield Diagnosis("ok", f"the keys in {remote.keys} are whole and private")
    except RigError as error:
        yield _problem(error)
    need = sum(
        (spec.rate_hz or 0) * spec.width * spec.height * _wire_bytes_per_px(spec.kind, spec.format)
        for name, spec in rig.config.streams.items()
        if remote.host_of(device_of(name))
    )
    text = f"other PCs send about {need / 1e6:.0f} MB/s, and a gigabit link carries 110"
    fix = "use a faster link, or move a camera to the rig's PC"
    yield _graded(need, _CROWDED * _GIGABIT_BYTES_PER_S, float("inf"), text, fix)
    for name, host in rig.status.hosts.items() if rig.status else ():
        text = f"the clock of {name} is {offset_text(host)} from this PC's"
        fix = f"run `rig doctor --host {name}` there, to check its PTP"
        yield _graded(host.certain_offset_ns, _HOST_WARNING_NS, _HOST_PROBLEM_NS, text, fix)


def _wire_bytes_per_px(kind: str, pixel_format: str) -> float:
    return 2 if kind == "depth" else {"yuyv": 2, "gray": 1, "mjpeg": 0.3}.get(pixel_format, 3)


def _problem(error: Exception) -> Diagnosis:
    known = error if isinstance(error, RigError) else RigError(str(error))
    return Diagnosis("problem", known.what, known.remedy or "correct that, and run this again")


CHECKS: dict[str, Callable[[Subject], Iterable[Diagnosis]]] = {
    "access": check_access,
    "devices": check_devices,
    "streams": check_streams,
    "usb": check_usb,
    "clock": check_clock,
    "hosts": check_hosts,
    "disk": check_disk,
    "pedal": check_pedals,
    "sound": check_sound,
}


def examine(path: Path, host: str | None) -> Iterator[tuple[str, Diagnosis]]:
    """Yields each line with its check's name. A check that fails does not stop the others."""
    try:
        config = load_config(path)
    except (RigError, OSError) as error:
        fix = f"correct {path}" if os.access(path, os.F_OK) else "`rig init` writes one"
        for line in error.problems if isinstance(error, ConfigError) else [str(error)]:
            yield "config", Diagnosis("problem", line, fix)
        return
    rig = Subject(config, host)
    yield "config", Diagnosis("ok", f"{path} declares {', '.join(config.devices)}")
    for name, check in CHECKS.items():
        try:
            for diagnosis in check(rig):
                yield name, diagnosis
        except Exception as error:
            yield name, _problem(error)
