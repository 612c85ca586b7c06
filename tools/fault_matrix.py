"""Puts each ordinary fault into real takes, and counts how often it is named rightly.

python -m tools.fault_matrix DATA [--route played|check|daemon] [--robot NAME] [--takes N]

DATA holds the recordings that tests/support/real_takes.py names. `check` writes a LeRobot dataset
for `rig check`. `daemon` publishes to a real daemon in real time. `played` skips the processes
and the codec, and is the quickest.
"""

import argparse
import json
import tempfile
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from rig.tap import Tap
from tests.support.harness import Rig, run_rig, wait_for
from tests.support.real_faults import FAULTS, played_among, with_fault
from tests.support.real_takes import ROBOTS, Table, takes_of, write_lerobot

Causes = tuple[set[str], set[str]]
"""Of the stored verdict, and of the live alerts."""
Route = Iterator[Callable[[Table], Causes]]
_TRUE_OF_THE_RECORDINGS = {"camera"}  # their cameras are late


def _causes(findings: list[Any]) -> set[str]:
    return {finding["cause"] for finding in findings if finding["severity"] != "note"}


@contextmanager
def played(others: list[Table], take: Table, folder: Path) -> Route:
    play = played_among(others, folder)

    def judge(faulty: Table) -> Causes:
        _, qa, raised = play(faulty)
        return {finding.cause for finding in qa.findings}, set().union(*raised.values())

    yield judge


@contextmanager
def check(others: list[Table], take: Table, folder: Path) -> Route:
    write_lerobot(folder / "video", [*others, take])
    write_lerobot(folder / "joints", [take.without_cameras()])

    def judge(faulty: Table) -> Causes:
        root, place = (folder / "video", len(others)) if faulty.cameras else (folder / "joints", 0)
        write_lerobot(root, [faulty], place)
        results = json.loads(run_rig("check", root, "--json", "--jobs", 1).stdout)
        return _causes(results[place]["findings"]), set()

    yield judge


class Publisher(threading.Thread):
    """Holds a take's first row until it is told to play it, and then its last."""

    def __init__(self, rig: Any, take: Table) -> None:
        super().__init__()
        self._taps = {name: Tap(name, rig.config) for name in (*take.cameras, "arm")}
        self._noise = np.random.default_rng(0).integers(0, 3, (7, 240, 320, 3), np.uint8)
        self.values, self._period_ns = take.values(), round(1e9 / take.rate_hz)
        self.row, self.last_row, self.is_done = 0, 0, False

    def run(self) -> None:
        due_ns, number = time.time_ns(), 0
        while not self.is_done:
            due_ns, number = due_ns + self._period_ns, number + 1
            time.sleep(max(0, due_ns - time.time_ns()) / 1e9)
            for name, values in self.values.items():
                device, channel = name.split("/")
                value = values[min(self.row, len(values) - 1)]
                if channel == "color":  # the sensor's noise, which the recording's codec took out
                    value = cv2.add(value, self._noise[number % 7])
                self._taps[device].publish(channel, value, due_ns)
            self.row = min(self.row + 1, self.last_row)
        for tap in self._taps.values():
            tap.close()


def _config(take: Table) -> str:
    lines = []
    for name, table in take.specs().items():
        device, channel = name.split("/")
        lines += [f'[devices.{device}]\ndriver = "tap"'] * (channel != "command")
        keys = ", ".join(f"{key} = {json.dumps(value)}" for key, value in table.items())
        lines.append(f"streams.{channel} = {{ {keys} }}")
    return "\n".join(lines)


@contextmanager
def daemon(others: list[Table], take: Table, folder: Path) -> Route:
    rig: Any = Rig(folder, _config(take), f"rate_hz = {take.rate_hz}").start()
    publisher = Publisher(rig, take)
    publisher.start()

    def judge(faulty: Table) -> Causes:
        publisher.row = publisher.last_row = 0
        publisher.values = (take.values() if not faulty.cameras else {}) | faulty.values()
        time.sleep(1)
        rig.begin()
        publisher.last_row, alerts = len(faulty) - 1, set()

        def has_ended() -> bool:
            alerts.update(alert["check"] for alert in rig.status()["alerts"])
            time.sleep(0.1)
            return publisher.row == publisher.last_row

        wait_for(has_ended, "the end of the take", 120)
        findings = rig.ask("stop")["findings"]
        return _causes(findings), _causes([one for one in findings if one["check"] in alerts])

    try:
        for other in others:
            judge(other)
        yield judge
    finally:
        publisher.is_done = True
        publisher.join()
        rig.stop()


def main() -> None:
    routes = {route.__name__: route for route in (played, check, daemon)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--route", choices=routes, default="played")
    parser.add_argument("--robot", choices=ROBOTS, action="append")
    parser.add_argument("--takes", type=int, help="how many of each robot's takes get the faults")
    parser.add_argument("--only", default="", help="the faults whose names hold this text")
    options = parser.parse_args()
    cv2.setNumThreads(0)

    for robot in options.robot or ROBOTS:
        takes, counts = takes_of(robot, options.data), defaultdict[str, Counter[str]](Counter)
        for place, take in list(enumerate(takes))[::-1][: options.takes]:
            others = takes[:place] + takes[place + 1 :]
            faults = [
                one for one in FAULTS if options.only in one.name and one.applies(take, others)
            ]
            # The pictures first, before a daemon has learnt this take's own as its usual ones.
            faults.sort(key=lambda fault: not fault.needs_video)
            with (
                tempfile.TemporaryDirectory() as folder,
                routes[options.route](others, take, Path(folder)) as judge,
            ):
                for fault in faults:
                    stored, live = judge(with_fault(fault, take, others))
                    stored -= _TRUE_OF_THE_RECORDINGS
                    counts[fault.name].update(
                        trials=1,
                        right=int(bool(stored & fault.causes) if fault.causes else not stored),
                        live=int(bool(live & fault.causes)),
                    )
                    counts[fault.name].update(f"also {cause}" for cause in stored - fault.causes)
        for name, count in counts.items():
            extra = ", ".join(key for key in count if key.startswith("also"))
            print(
                f"| {robot} | {name} | {count['right']}/{count['trials']} "
                f"| {count['live']} live | {extra}"
            )
        print(robot, dict(sum(counts.values(), Counter())), flush=True)


if __name__ == "__main__":
    main()
