"""`rig demo`: the real daemon on simulated devices."""

import contextlib
import shlex
import signal
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

import click

from rig.cli.shared import print_saved, say
from rig.cli.tui import has_terminal, show
from rig.control.client import send
from rig.control.requests import GetStatus, Inject, Start, Stop
from rig.errors import NotRunningError, RigError
from rig.process.spawn import end_with_parent, module_command

_CONFIG = """\
# Written by `rig demo`.
[rig]
id = "demo"
data = "."
robot = "simulated arm"

[devices.overhead]
driver = "sim"
part = "overhead"
board = true

[devices.wrist]
driver = "sim"
part = "wrist"
board = true

[devices.arm]
driver = "sim"
part = "arm"

[calibration]
cameras.wrist.target = "charuco:5x5:4:3:5X5_50"

[tasks.pick]
instruction = "Pick up the block and put it down"
target = 12
phases = ["reach", "carry", "release"]
coverage = { start = ["left", "right"], lighting = ["bright", "dim"] }
"""
FAULTS = {
    "drop": Inject("wrist", {"kind": "drop", "share": 0.5, "for_s": 4}),
    "freeze": Inject("overhead", {"kind": "freeze", "for_s": 4}),
    "cover": Inject("wrist", {"kind": "black", "for_s": 4}),
    "unplug": Inject("overhead", {"kind": "disconnect", "for_s": 4}),
    "desync": Inject("wrist", {"kind": "shift", "ms": -120, "for_s": 4}),
    "bump": Inject("overhead", {"kind": "bump", "mm": 6}),
    "put back": Inject("overhead", {"kind": "clear"}),
}


@contextlib.contextmanager
def running_rig(data: Path, quiet: bool = False) -> Iterator[Path]:
    """Gives the config. If `quiet`, nothing goes to the standard output."""
    data.mkdir(parents=True, exist_ok=True)
    config, log_path = data / "demo.toml", data / "demo.log"
    config.write_text(_CONFIG)
    with log_path.open("ab") as log:
        daemon = subprocess.Popen(
            [*module_command("rig"), "daemon", "--config", config],
            stderr=log,
            preexec_fn=lambda: end_with_parent(signal.SIGTERM),
        )
    try:
        while not _is_ready(config, daemon.pid):
            if daemon.poll() is not None:
                last_words = log_path.read_text().strip().rpartition("\n")[2]
                raise RigError(last_words.removeprefix("rig: "))
            time.sleep(0.05)
        say(f"calibration check: {_check_cameras(config)}", err=quiet)
        yield config
    finally:
        daemon.terminate()
        daemon.wait()


@contextlib.contextmanager
def _live_page(config: Path) -> Iterator[str]:
    """Gives the address of a `rig live` that runs beside the daemon."""
    with (config.parent / "demo.log").open("ab") as log:
        page = subprocess.Popen(
            [*module_command("rig"), "live", "--config", config],
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
            preexec_fn=lambda: end_with_parent(signal.SIGTERM),
        )
    with page:
        try:
            if not (address := page.stdout and page.stdout.readline().strip()):
                raise RigError("the live page did not start", f"see {log.name}")
            yield address
        finally:
            page.terminate()


def _show_page_alone(config: Path) -> None:
    with _live_page(config) as address, contextlib.suppress(KeyboardInterrupt):
        say(address)
        say("Open this address to run the simulated rig. Ctrl+C ends it.", err=True)
        signal.pause()


def _is_ready(config: Path, daemon_pid: int) -> bool:
    try:
        status = send(config, GetStatus())
    except NotRunningError:
        return False
    return (status.state, status.processes.daemon.pid) == ("ready", daemon_pid)


def _check_cameras(config: Path) -> str:
    """Checks the cameras, or the first time takes their baseline. Returns the verdict."""
    from rig.daemon.calibration.requests import CalibrationBaseline, CheckCameras

    known = send(config, GetStatus()).calibration.cameras
    return send(config, CheckCameras() if len(known) == 2 else CalibrationBaseline()).verdict


def _record(config: Path, takes: int, seconds: float) -> None:
    for number in range(1, takes + 1):
        say(f"take {number} of {takes}: recording for {seconds:g} s")
        send(config, Start())
        time.sleep(seconds)
        print_saved(send(config, Stop()))


@click.command()
@click.option("--headless", is_flag=True, help="Record N takes of S seconds, and show no screen.")
@click.option("--live", is_flag=True, help="Print the live page's address, and show no screen.")
@click.option(
    "--data", type=click.Path(path_type=Path), default="rig-demo", show_default=True, metavar="DIR"
)
@click.option("--takes", type=click.IntRange(min=1), default=2, show_default=True, metavar="N")
@click.option(
    "--seconds", type=click.FloatRange(0.1, 3600), default=4, show_default=True, metavar="S"
)
def demo(headless: bool, live: bool, data: Path, takes: int, seconds: float) -> None:
    """Record on a simulated rig: an arm and two RGB-D cameras.

    In a terminal it opens the operator's screen, with the address of the live page and keys that
    inject faults. Press 6 to bump a camera, c for the drift check, and 7 to put the camera back.
    """
    if headless and live:
        raise click.UsageError("give --headless or --live, not both")
    with running_rig(data, quiet=live) as config:
        if live:
            _show_page_alone(config)
        elif headless or not has_terminal():
            _record(config, takes, seconds)
        else:
            with _live_page(config) as address:
                show(config, FAULTS, address)
    say(f"To list the takes: rig ls {shlex.quote(str(data))}")
    say(f"To see the cameras' drift: rig calibrate history {shlex.quote(str(data))}")
