"""What the link to a second PC costs, over the loopback interface: python tools/bench/remote.py"""

import json
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import click
import numpy as np
import psutil

from rig.control import client
from rig.errors import NotRunningError
from rig.tap import Tap

RIG = sys.executable, "-P", "-m", "rig"
CONFIG = """
rig = {{ id = "bench", data = "data" }}
remote = {{ address = "127.0.0.1", port = {port}, hosts.far.devices = ["cam"] }}
[devices.cam]
driver = "tap"
streams.color = {{ kind = "color", format = "yuyv", width = 640, height = 480, rate_hz = 30 }}
streams.depth = {{ kind = "depth", scale_m = 0.001, width = 640, height = 480, rate_hz = 30 }}
"""


def connected(config: Path) -> Any:
    for _ in range(300):
        with suppress(NotRunningError):
            status = client.ask(config, "status")
            if status["hosts"] and status["state"] == "ready":
                return status
        time.sleep(0.1)
    raise SystemExit("the link did not come up")


@click.command()
@click.option("--seconds", default=20)
def main(seconds: int) -> None:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        here, there = folder / "here.toml", folder / "there.toml"
        with socket.create_server(("127.0.0.1", 0)) as free:
            here.write_text(CONFIG.format(port=free.getsockname()[1]))
        shutil.copy(here, there)
        subprocess.run([*RIG, "keys", "--config", here], check=True, stdout=subprocess.DEVNULL)
        for command, config in (("daemon", here), ("remote", there)):
            process = stack.enter_context(subprocess.Popen([*RIG, command, "--config", config]))
            stack.callback(process.terminate)
        ends = {
            "gateway": psutil.Process(connected(here)["processes"]["gateway"]["pid"]),
            "relay": psutil.Process(process.pid).children()[0],
        }
        tap = stack.enter_context(Tap("cam", there))
        pixels = np.random.default_rng(0).integers(0, 256, (480, 640, 2), np.uint8)
        time.sleep(0.5)  # until the gateway has found the recorder
        for end in ends.values():
            end.cpu_percent()
        began_s = time.monotonic()
        for number in range(30 * seconds):
            time.sleep(max(0, began_s + number / 30 - time.monotonic()))
            tap.publish("color", pixels)
            tap.publish("depth", pixels.view(np.uint16))
        cpu = {name: end.cpu_percent() for name, end in ends.items()}
        hosts = connected(here)["hosts"]
        time.sleep(0.5)  # for the last frames, and the report of them
        received = sum(stream["received"] for stream in connected(here)["streams"].values())
    frames = f"{received} of {60 * seconds}"
    print(json.dumps({"percent_of_a_core": cpu, "frames": frames, **hosts}, indent=2))


if __name__ == "__main__":
    main()
