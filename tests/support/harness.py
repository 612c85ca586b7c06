"""A real daemon in its own process, and publishers that remember what they sent."""

import json
import os
import shutil
import subprocess
import sys
import threading
import time

import numpy as np
import psutil
import pytest

import rig
from rig.control import client
from rig.errors import NotRunningError
from rig.tap import Tap, socket_folder


def need(condition, reason):
    """Skips the test where the machine lacks something. CI must lack nothing."""
    if not condition:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def wait_for(condition, what="the condition", timeout_s=30):
    """Returns the condition's first true value."""
    deadline_s = time.monotonic() + timeout_s
    while not (value := condition()):
        if time.monotonic() > deadline_s:
            pytest.fail(f"timed out waiting for {what}")
        time.sleep(0.02)
    return value


def run_rig(*arguments, check=True, **options):
    """The `rig` command, as a user runs it."""
    command = [sys.executable, "-P", "-m", "rig", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, **options)
    assert "Traceback" not in done.stderr, done.stderr
    assert not (check and done.returncode), done.stderr
    return done


def is_gone(process):
    try:
        # Its first thread is a zombie while the others still hold its files.
        dead = process.status() == psutil.STATUS_ZOMBIE and process.num_threads() == 1
        return dead or not process.is_running()
    except psutil.NoSuchProcess:
        return True


class Rig:
    def __init__(self, folder, devices, rig="", data=None, env=None, prefix=()):
        """`prefix` goes before the daemon's command, as for `ip netns exec NAME`."""
        folder.mkdir(parents=True, exist_ok=True)
        self.config, self.data = folder / "rig.toml", data or folder / "data"
        self.config.write_text(f'[rig]\nid = "test"\ndata = "{self.data}"\n{rig}\n{devices}')
        self.log_path = folder / "daemon.log"
        self.process = None
        self._env, self._prefix, self._feeds = os.environ | (env or {}), prefix, []

    def launch(self):
        with self.log_path.open("ab") as log:
            self.process = subprocess.Popen(
                [*self._prefix, *self.command("daemon")], stderr=log, env=self._env
            )

    def start(self):
        self.launch()
        wait_for(self._is_ready, "the daemon to be ready", 60)
        return self

    def command(self, name):
        return [sys.executable, "-P", "-m", "rig", name, "--config", self.config]

    def _is_ready(self):
        assert self.process.poll() is None, self.log
        try:
            return self.status()["state"] == "ready"
        except NotRunningError:
            return False

    @property
    def log(self):
        return self.log_path.read_text()

    def ask(self, command, **arguments):
        return client.ask(self.config, command, timeout_s=60, **arguments)

    def cli(self, *arguments, check=True):
        return run_rig(*arguments, "--config", self.config, check=check)

    def status(self):
        return self.ask("status")

    def alert(self, check):
        """The standing alert of this name, or None."""
        return next((alert for alert in self.status()["alerts"] if alert["check"] == check), None)

    def pid(self, name):
        processes = self.status()["processes"]
        return (processes.get(name) or processes["drivers"][name])["pid"]

    def feed(self, stream, rate_hz, value_of, **options):
        self._feeds.append(Feed(self.config, stream, rate_hz, value_of, **options))
        return self._feeds[-1]

    def begin(self, **arguments):
        """Starts a take as soon as the rig would accept one."""
        wait_for(
            lambda: not any(alert["blocks"] for alert in self.status()["alerts"]),
            "no alert to block",
        )
        return self.ask("start", **arguments)["id"]

    def record_until(self, elapsed_s):
        wait_for(lambda: self.status()["take"]["elapsed_s"] > elapsed_s, timeout_s=elapsed_s + 30)

    def end(self, **arguments):
        return self.open(self.ask("stop", **arguments))

    @staticmethod
    def open(summary):
        return rig.open_episode(summary["path"])

    def take(self, seconds, **arguments):
        """Records, and returns the episode."""
        self.begin(**arguments)
        self.record_until(seconds)
        return self.end()

    def ls(self):
        return json.loads(run_rig("ls", self.data, "--json").stdout)

    def stop(self, kill=False):
        """Ends the daemon, and fails if it leaves a process behind."""
        if self.process and self.process.poll() is None:
            children = psutil.Process(self.process.pid).children(recursive=True)
            self.process.kill() if kill else self.process.terminate()
            assert self.process.wait(60) == (-9 if kill else 0), self.log
            wait_for(lambda: all(map(is_gone, children)), "the daemon's children to end")

    def close(self):
        for feed in self._feeds:
            feed.close()
        self.stop()
        shutil.rmtree(socket_folder(self.config), ignore_errors=True)
        if self.process:
            print(self.log)


class Feed:
    """Publishes `value_of(n)` as sample n from a thread, as a device with its own clock would.

    A sample is stamped with its beat, so a busy machine delays samples but does not bend time.
    """

    def __init__(self, config, stream, rate_hz, value_of, phase_s=0.0):
        device, self._channel = stream.split("/")
        self.tap, self._value_of = Tap(device, config), value_of
        self.sent = {}  # n: t_ns
        self.paused, self.shift_ns = False, 0
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._run, args=(1e9 / rate_hz, phase_s))
        self._thread.start()

    def _run(self, period_ns, phase_s):
        first_ns, number = time.time_ns() + round(phase_s * 1e9), 0
        while True:
            due_ns = first_ns + round(number * period_ns)
            value = self._value_of(number)
            if self._closed.wait((due_ns - time.time_ns()) / 1e9):
                return
            if not self.paused and value is not None:
                t_ns = self.sent[number] = due_ns + self.shift_ns
                self.tap.publish(self._channel, value, t_ns)
            number += 1

    def close(self):
        self._closed.set()
        self._thread.join()
        self.tap.close()


def numbered_frame(number, width=160, height=120):
    """Red above, and the number's 16 bits as stripes below."""
    frame = np.zeros((height, width, 3), np.uint8)
    frame[: height // 2] = (220, 30, 30)
    bits = (number >> (np.arange(width) * 16 // width)) & 1
    frame[height // 2 :] = (40 + 180 * bits)[:, None]
    return frame


def number_of(frame):
    height, width = frame.shape[:2]
    stripes = frame[height * 3 // 4, (2 * np.arange(16) + 1) * width // 32, 1]
    return int(((stripes > 128) << np.arange(16)).sum())
