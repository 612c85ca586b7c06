"""What an open `rig tui` costs the simulated rig during a take: bench_tui.py [SECONDS]."""

import contextlib
import os
import pty
import subprocess
import sys
import tempfile
import termios
import threading
import time
from collections.abc import Iterator
from pathlib import Path

import psutil

from rig.cli.demo import running_rig
from rig.control.client import ask


@contextlib.contextmanager
def open_tui(config: Path, columns: int, rows: int) -> Iterator[tuple[int, bytearray]]:
    """Its process id, and what it has written to its terminal."""
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(ours, (rows, columns))
    shown = bytearray()

    def read() -> None:
        with contextlib.suppress(OSError):
            while True:
                shown.extend(os.read(ours, 1 << 16))

    command = [sys.executable, "-P", "-m", "rig", "tui", "--config", str(config)]
    env = os.environ | {"COLORTERM": "truecolor", "COLUMNS": str(columns), "LINES": str(rows)}
    with subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs, env=env) as tui:
        os.close(theirs)
        threading.Thread(target=read, daemon=True).start()
        while b"RECENT" not in shown:
            if tui.poll() is not None:
                sys.exit(shown.decode())
            time.sleep(0.1)
        time.sleep(1)
        try:
            yield tui.pid, shown
        finally:
            os.write(ours, b"q")
    os.close(ours)


def counters(config: Path, tui_pid: int | None, shown: bytearray) -> list[float]:
    status = ask(config, "status")
    serving = [status["processes"][name]["pid"] for name in ("daemon", "recorder")]
    cpu_s = [
        sum(sum(psutil.Process(pid).cpu_times()[:2]) for pid in pids if pid)
        for pids in ([tui_pid], serving)
    ]
    lost = sum(sum(stream["lost"].values()) for stream in status["streams"].values())
    return [*cpu_s, lost, len(shown)]


def measure(config: Path, seconds: float, tui_pid: int | None, shown: bytearray) -> str:
    ask(config, "start")
    before = counters(config, tui_pid, shown)
    time.sleep(seconds)
    after = counters(config, tui_pid, shown)
    verdict = ask(config, "stop", timeout_s=120)["verdict"]
    tui_s, rig_s, lost, sent = (new - old for old, new in zip(before, after, strict=True))
    return (
        f"TUI {tui_s / seconds:5.1%} of a core, daemon and recorder {rig_s / seconds:5.1%}, "
        f"{lost:.0f} samples lost, verdict {verdict}, {sent / seconds / 1e3:.0f} kB/s shown"
    )


def main() -> None:
    seconds = float(sys.argv[1]) if sys.argv[1:] else 20
    with tempfile.TemporaryDirectory() as folder, running_rig(Path(folder)) as config:
        print(f"  closed: {measure(config, seconds, None, bytearray())}")
        for columns, rows in ((80, 24), (120, 36), (200, 60)):
            with open_tui(config, columns, rows) as (pid, shown):
                print(f"{columns:5}x{rows}: {measure(config, seconds, pid, shown)}")


if __name__ == "__main__":
    main()
