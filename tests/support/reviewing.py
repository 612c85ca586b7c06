"""`rig review` and a headless Chromium, for its tests and its benchmark."""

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


@contextmanager
def serving(folder: Path, *options: str) -> Iterator[str]:
    """Gives the page's address. Raises unless the server ends cleanly and logged no error."""
    command = [sys.executable, "-P", "-m", "rig", "review", str(folder), *options]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdout=pipe, stderr=pipe, text=True) as process:
        assert process.stdout
        try:
            if address := process.stdout.readline().strip():
                yield address
        finally:
            process.terminate()
            log = process.communicate()[1]
            if process.returncode or "Traceback" in log:
                raise RuntimeError(f"rig review ended with {process.returncode}: {log}")


@contextmanager
def chromium(program: str) -> Iterator[Browser]:
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=program, args=_OFFLINE) as browser,
    ):
        yield browser
