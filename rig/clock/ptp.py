"""Asks linuxptp's `pmc` whether this machine's system clock follows PTP. Only reads."""

import os
import re
import shutil
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

from pydantic import Field

from rig.settings import AnyCase, ConfigPath, Settings

# Not the read-only socket of linuxptp 4, which withholds the kind of timestamping.
USUAL_SOCKETS = (Path("/run/ptp4l"), Path("/run/ptp/ptp4l"))
NET, DEV = Path("/sys/class/net"), Path("/dev")
_QUESTIONS = ("TIME_STATUS_NP", "PORT_DATA_SET", "TIME_PROPERTIES_DATA_SET", "PORT_PROPERTIES_NP")
_ATTEMPTS = 3  # pmc gives ptp4l only 0.1 s to answer
_FRESH_SYNCS, _FRESH_S = 4, 2.0
_JOIN_GROUP = "add this user to the group `ptp`, as docs/time.md shows"

Fields = dict[str, str]


class ClockSettings(Settings):
    require: Annotated[Literal["ptp"], AnyCase] | None = None
    socket: ConfigPath | None = None
    domain: int = Field(default=0, ge=0, le=255)
    max_offset_ms: float = Field(default=1.0, gt=0, le=1000)

    @property
    def ptp4l_socket(self) -> Path:
        return self.socket or next(filter(os.path.exists, USUAL_SOCKETS), USUAL_SOCKETS[0])

    @property
    def expects_ptp(self) -> bool:
        return bool(self.require or self.socket)


class Lock(NamedTuple):
    role: Literal["client", "grandmaster"]
    offset_ns: int | None
    """The system clock less the grandmaster's. None where nothing is measured."""
    grandmaster: str
    timestamping: Literal["software", "hardware"]


class Unlocked(NamedTuple):
    cause: str
    remedy: str
    offset_ns: int | None = None


def query(settings: ClockSettings) -> Lock | Unlocked:
    """Asks pmc, which takes 0.1 s, or some seconds if it hangs."""
    if not (pmc := shutil.which("pmc") or shutil.which("pmc", path="/usr/sbin:/usr/local/sbin")):
        return Unlocked("pmc is not installed", "install linuxptp")
    try:
        for _ in range(_ATTEMPTS):
            if len(answers := _ask(pmc, settings)) == len(_QUESTIONS):
                return _judge(answers, settings)
    except (OSError, subprocess.SubprocessError, LookupError, ValueError) as error:
        return Unlocked(f"pmc failed ({type(error).__name__}: {error})", "reinstall linuxptp")
    if answers:
        missing = ", ".join(name for name in _QUESTIONS if name not in answers)
        return Unlocked(f"ptp4l withholds {missing}", "name its read-write socket in clock.socket")
    return _why_silent(settings)


def _ask(pmc: str, settings: ClockSettings) -> dict[str, list[Fields]]:
    """The answers by question: one each, or one for each port."""
    # pmc's default address needs root, and ptp4l must be able to see the one that it gets instead.
    with tempfile.TemporaryDirectory(prefix="rig-pmc-", dir="/tmp") as folder:
        command = [pmc, "-u", "-b", "0", "-d", str(settings.domain), "-i", f"{folder}/pmc"]
        command += ["-s", str(settings.ptp4l_socket), *(f"GET {name}" for name in _QUESTIONS)]
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=2
        )
    answers: dict[str, list[Fields]] = {}
    for name, body in re.findall(r"RESPONSE MANAGEMENT (\w+).*\n((?:\t\t.*\n?)+)", done.stdout):
        answers.setdefault(name, []).append(dict(re.findall(r"(\S+) +(\S+)", body)))
    return answers


def _why_silent(settings: ClockSettings) -> Unlocked:
    """pmc exits 0 and says nothing, whatever the reason."""
    path = settings.ptp4l_socket
    if not os.path.exists(path):  # noqa: PTH110 (Path.exists raises in a closed folder)
        return Unlocked(f"ptp4l has no socket at {path}", "start ptp4l, or correct clock.socket")
    if not os.access(path, os.W_OK):
        return Unlocked(f"this user may not use {path}", _JOIN_GROUP)
    return Unlocked(
        f"ptp4l does not answer at {path}",
        f"check that it is running, in domain {settings.domain}, and without a private /tmp",
    )


def _judge(answers: dict[str, list[Fields]], settings: ClockSettings) -> Lock | Unlocked:
    status, scale = answers["TIME_STATUS_NP"][0], answers["TIME_PROPERTIES_DATA_SET"][0]
    ports = {port["portState"]: port for port in answers["PORT_DATA_SET"]}
    # Without a grandmaster, gmPresent and master_offset keep their last values and look fine.
    leads = status["gmPresent"] == "false"
    if not (port := ports.get("MASTER" if leads else "SLAVE")):
        remedy = "check the cable, and that the grandmaster is running"
        if "UNCALIBRATED" in ports:
            remedy = "wait for it to settle, and check that ptp4l is not free_running"
        return Unlocked(f"ptp4l's port is {' and '.join(ports)}", remedy)
    links = {link["portIdentity"]: link for link in answers["PORT_PROPERTIES_NP"]}
    link = links[port["portIdentity"]]
    hardware, limit_ns = link["timestamping"] != "SOFTWARE", settings.max_offset_ms * 1e6

    lead_ns = system_ns = 0  # the clock that ptp4l steers less the system's, and the error in that
    if hardware:
        try:
            lead_ns = card_lead_ns(link["interface"])
        except OSError as error:
            cause = f"the clock of {link['interface']} cannot be read ({error.strerror})"
            return Unlocked(cause, f"install 70-rig-ptp.rules and {_JOIN_GROUP}")
        tai_s = int(scale["currentUtcOffset"]) if scale["ptpTimescale"] == "1" else 0
        system_ns = tai_s * 10**9 - lead_ns
    offset_ns = system_ns
    if not leads:
        age_s = (time.time_ns() + lead_ns - int(status["ingress_time"])) / 1e9
        if abs(age_s) > max(_FRESH_S, _FRESH_SYNCS * 2 ** int(port["logSyncInterval"])):
            return Unlocked("the grandmaster's time has stopped arriving", "check the network")
        offset_ns += int(status["master_offset"])
    if abs(system_ns) > limit_ns:
        cause = f"the system clock is {system_ns / 1e6:+.3f} ms from that of {link['interface']}"
        return Unlocked(cause, "start phc2sys", offset_ns)
    if abs(offset_ns) > limit_ns:
        cause = f"the clock is {offset_ns / 1e6:+.3f} ms from the grandmaster's"
        return Unlocked(cause, "wait for it to settle, and stop any NTP service", offset_ns)
    return Lock(
        "grandmaster" if leads else "client",
        None if leads else offset_ns,
        status["gmIdentity"],
        "hardware" if hardware else "software",
    )


def card_lead_ns(interface: str) -> int:
    """A network card's own clock less the system clock."""
    name = next((path.name for path in (NET / interface).glob("device/ptp/ptp*")), None)
    if name is None:
        raise OSError(0, "sysfs names no clock for it")
    with (DEV / name).open("rb", buffering=0) as card:
        clock = ~card.fileno() << 3 | 3  # FD_TO_CLOCKID of clock_getres(2)
        readings = [
            (time.time_ns(), time.clock_gettime_ns(clock), time.time_ns()) for _ in range(5)
        ]
    before_ns, card_ns, after_ns = min(readings, key=lambda times: times[2] - times[0])
    return card_ns - (before_ns + after_ns) // 2
