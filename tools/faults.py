"""Runs a fault campaign of docs/testing.md: python -m tools.faults CAMPAIGN [--seed N] [--count N].

A failed trial leaves its folder behind, with the daemon's log. Later failures may follow from it.
"""

import argparse
import contextlib
import os
import pkgutil
import shutil
import signal
import sys
import tempfile
import traceback
from collections import Counter
from pathlib import Path

import pytest

CAMPAIGNS = {
    "kills": "crashes:kills",
    "power-cuts": "crashes:power_cuts",
    "io-errors": "bad_disks:io_errors",
    "full-disk": "bad_disks:full_disk",
    "frozen-disk": "bad_disks:frozen_disk",
    "damage": "damage:damage",
    "clock-steps": "neighbours:clock_steps",
    "neighbours": "neighbours:neighbours",
    "fuzz": "fuzz:fuzz",
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("campaign", choices=CAMPAIGNS)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--count", type=int, help="of trials, if not the campaign's own")
    parser.add_argument("--no-syncs", action="store_true", help="power-cuts must then fail")
    given = parser.parse_args()
    if given.no_syncs and given.campaign != "power-cuts":
        parser.error("--no-syncs goes with power-cuts")
    options = {"count": given.count} if given.count else {}
    options |= {"syncs": False} if given.no_syncs else {}
    campaign = pkgutil.resolve_name(f"tests.faults.{CAMPAIGNS[given.campaign]}")

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that it thaws and unmounts
    folder = Path(tempfile.mkdtemp(prefix="rig-faults-"))
    os.environ["XDG_CACHE_HOME"] = os.environ["HYPOTHESIS_STORAGE_DIRECTORY"] = f"{folder}/cache"
    counts: Counter[str] = Counter()
    worst: dict[str, float] = {}
    with contextlib.closing(campaign(folder, given.seed, **options)) as trials:
        for number, (name, trial) in enumerate(trials, 1):
            try:
                measured = trial() or {}
            except Exception, pytest.fail.Exception:
                counts["failed"] += 1
                print(f"{number:4} FAILED {name}\n{traceback.format_exc(-3)[-3000:]}", flush=True)
                continue
            counts["passed"] += 1
            print(f"{number:4} ok {name} {measured or ''}", flush=True)
            for key, value in measured.items():
                if not isinstance(value, str):
                    worst[key] = max(value, worst.get(key, value))
    print(f"{counts['passed']} passed, {counts['failed']} failed; the largest figures: {worst}")
    print(f"see {folder}") if counts["failed"] else shutil.rmtree(folder)
    return bool(counts["failed"])


if __name__ == "__main__":
    sys.exit(main())
