"""How soon the simulated rig is ready, answers, raises an alert and has a device back.

python -m tools.bench.daemon
"""

import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from rig.control.client import ask
from tools.bench.record import running

ROUNDS = 5
FAULTS: list[dict[str, Any]] = [
    {"kind": "black"},
    {"kind": "freeze"},
    {"kind": "drop", "share": 0.3},
    {"kind": "shift", "ms": 50},
    {"kind": "disconnect"},
]


def report(what: str, times_s: list[float]) -> None:
    print(f"{what:28}median {np.median(times_s):.3f} s, worst {max(times_s):.3f} s", flush=True)


def seconds_until(condition: Callable[[], bool]) -> float:
    began_s = time.perf_counter()
    while not condition():
        if time.perf_counter() > began_s + 20:
            raise SystemExit("the rig did not react within 20 s")
        time.sleep(0.01)
    return time.perf_counter() - began_s


def faults(config: Path) -> None:
    def alerted() -> bool:
        alerts = ask(config, "status")["alerts"]
        return any(
            "wrist/color" in alert["streams"] and alert["severity"] == "fault" for alert in alerts
        )

    for fault in FAULTS:
        raised_s, back_s = [], []
        for _ in range(ROUNDS):
            ask(config, "start")
            time.sleep(2.03)
            assert not alerted()
            ask(config, "inject", device="wrist", fault=fault)
            raised_s.append(seconds_until(alerted))
            ask(config, "stop")
            ask(config, "inject", device="wrist", fault={"kind": "clear"})
            back_s.append(
                seconds_until(lambda: ask(config, "status")["streams"]["wrist/color"]["up"])
            )
            time.sleep(1)  # so that the fault is no part of the next pre-roll
        report(f"alert on {fault['kind']}", raised_s)
    report("back after a disconnect", back_s)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        config = Path(shutil.copytree("configs", f"{folder}/configs"), "sim.toml")
        ready_s = []
        for _ in range(ROUNDS):
            began_s = time.perf_counter()
            with running([["rig", "daemon"]], config):
                ready_s.append(time.perf_counter() - began_s)
        report("ready", ready_s)
        with running([["rig", "daemon"]], config):
            for command in (["--help"], ["status", "--config", str(config)]):
                times_s = []
                for _ in range(3 * ROUNDS):
                    began_s = time.perf_counter()
                    subprocess.check_output([Path(sys.executable).with_name("rig"), *command])
                    times_s.append(time.perf_counter() - began_s)
                report(f"rig {command[0]}", times_s)
            faults(config)


if __name__ == "__main__":
    main()
