"""`rig review` and a headless Chromium, for its tests and its benchmark."""

import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import Browser, sync_playwright

_OFFLINE = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync"),
]


class ReviewServer:
    """A real `rig review`. Stopping it raises unless it ends cleanly and logged no error."""

    def __init__(self, folder: Path, *options: str) -> None:
        self._command = [sys.executable, "-P", "-m", "rig", "review", str(folder), *options]
        self.start()

    def start(self) -> None:
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(self._command, stdout=pipe, stderr=pipe, text=True)
        assert self.process.stdout
        if not (address := self.process.stdout.readline().strip()):
            self.stop()
        self.address = address

    def kill(self) -> None:
        self.process.kill()
        self.process.communicate()

    def stop(self) -> None:
        if self.process.returncode is not None:
            return
        self.process.send_signal(signal.SIGCONT)
        self.process.terminate()
        log = self.process.communicate()[1]
        if self.process.returncode or "Traceback" in log:
            raise RuntimeError(f"rig review ended with {self.process.returncode}: {log}")

    @contextmanager
    def suspended(self) -> Iterator[None]:
        self.process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)


@contextmanager
def serving(folder: Path, *options: str) -> Iterator[str]:
    """Gives the page's address."""
    server = ReviewServer(folder, *options)
    try:
        yield server.address
    finally:
        server.stop()


@contextmanager
def chromium(program: str) -> Iterator[Browser]:
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=program, args=_OFFLINE) as browser,
    ):
        yield browser
