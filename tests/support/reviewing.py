"""A page's server, a tunnel to it and a headless Chromium, for tests and benchmarks."""

import signal
import socket
import socketserver
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

from playwright.sync_api import Browser, sync_playwright

_OFFLINE = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync"),
]


class PageServer:
    """A real `rig review` or `rig live`. Stopping it raises if it failed or logged an error."""

    def __init__(self, *arguments: object, env: dict[str, str] | None = None) -> None:
        self._command, self._env = [sys.executable, "-P", "-m", "rig", *map(str, arguments)], env
        self.start()

    def start(self) -> None:
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(
            self._command, stdout=pipe, stderr=pipe, text=True, env=self._env
        )
        assert self.process.stdout
        if not (address := self.process.stdout.readline().strip()):
            self.stop()
        self.address = address

    def kill(self) -> None:
        self.process.kill()
        self.process.communicate()

    def stop(self, by: signal.Signals = signal.SIGTERM) -> None:
        if self.process.returncode is not None:
            return
        self.process.send_signal(signal.SIGCONT)
        self.process.send_signal(by)
        log = self.process.communicate()[1]
        if self.process.returncode or "Traceback" in log:
            raise RuntimeError(f"the server ended with {self.process.returncode}: {log}")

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
    server = PageServer("review", folder, *options)
    try:
        yield server.address
    finally:
        server.stop()


class Tunnel(socketserver.ThreadingTCPServer):
    """Forwards another port to a server's, as `ssh -L` does, with a delay each way."""

    daemon_threads = True

    def __init__(self, server: PageServer) -> None:
        super().__init__(("127.0.0.1", 0), socketserver.BaseRequestHandler)
        self._server, self.delay_s = server, 0.0
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    @property
    def address(self) -> str:
        return f"http://localhost:{self.server_address[1]}/?{urlsplit(self._server.address).query}"

    def _copy(self, source: socket.socket, target: socket.socket) -> None:
        with suppress(OSError):
            while content := source.recv(1 << 20):
                time.sleep(self.delay_s)
                target.sendall(content)
        with suppress(OSError):
            target.shutdown(socket.SHUT_RDWR)

    def finish_request(self, near: socket.socket, _: object) -> None:  # type: ignore[override]
        port = urlsplit(self._server.address).port or 0
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)) as far:
            threading.Thread(target=self._copy, args=(near, far), daemon=True).start()
            self._copy(far, near)

    def server_close(self) -> None:
        self.shutdown()
        super().server_close()


@contextmanager
def chromium(program: str) -> Iterator[Browser]:
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=program, args=_OFFLINE) as browser,
    ):
        yield browser
