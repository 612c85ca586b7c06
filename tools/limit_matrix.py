"""Counts detections on the simulated rig: each fault just below and just above its limit.

python -m tools.limit_matrix [--seeds 20] [--clean 200]
"""

import argparse
from collections import Counter

import numpy as np

from tests.support.limit_faults import FAULTS, RATES_HZ, clean_trial, trial


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--clean", type=int, default=200)
    parser.add_argument("--only", default="", help="the faults whose names hold this text")
    options = parser.parse_args()

    faults = [fault for fault in FAULTS if options.only in fault.name]
    counts = np.zeros((len(faults), 2, 2), int)
    for seed in range(options.seeds):
        counts += [
            [trial(fault, by, seed) for by in (fault.below, fault.above)] for fault in faults
        ]
    print("| Fault | Check | Below | Flagged, stored / live | Above | Caught, stored / live |")
    for fault, (below, above) in zip(faults, counts, strict=True):
        print(
            f"| {fault.name} | `{fault.check}` {fault.severity} | {fault.below:g} "
            f"| {below[0]} / {below[1]} | {fault.above:g} | {above[0]} / {above[1]} |"
        )

    seen: Counter[object] = Counter()
    lags_ms: dict[float, list[float]] = {camera_hz: [] for _, camera_hz in RATES_HZ}
    for seed in range(1000, 1000 + options.clean):
        _, qa, live = clean_trial(seed)
        seen.update([qa.verdict, *(("live", *key) for key in live)])
        seen.update((found.check, found.cause, found.severity) for found in qa.findings)
        lags_ms[RATES_HZ[seed % len(RATES_HZ)][1]] += qa.measures.get("lag_ms", {}).values()
    print("clean takes:", dict(seen))
    for camera_hz, found in lags_ms.items():
        errors = np.percentile(np.abs(found or [np.nan]), [50, 95, 100]).round(1)
        print(f"lag at {camera_hz} fps: {len(found)} answers; error p50, p95, max in ms: {errors}")


if __name__ == "__main__":
    main()
