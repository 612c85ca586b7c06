"""The error of the device-clock fit on seeded input, and its cost: `python -m tools.clock_fit`."""

import time

import numpy as np

from tests.support.clock_links import errors_ms, link, mapped


def main() -> None:
    print("p99 error in ms\nrate_hz  at 2 s  2-30 s  at 30 s  30-60 s")
    rows = [(rate_hz, False) for rate_hz in (5, 15, 30, 60, 125, 500)] + [(125, True), (500, True)]
    for rate_hz, queued in rows:
        errors = errors_ms(rate_hz, 500 if rate_hz < 100 else 100, 60, queued)
        early, late = 2 * rate_hz, 30 * rate_hz
        parts = errors[:, early], errors[:, early:late], errors[:, late], errors[:, late:]
        print(
            f"{rate_hz:7}",
            *(f"{np.percentile(part, 99):7.2f}" for part in parts),
            "queued" * queued,
        )
    _, device, arrival = link(0, 500, 300)
    began_s = time.process_time()
    mapped(device, arrival)
    print(f"{(time.process_time() - began_s) / len(device) * 1e6:.1f} us a sample at 500 Hz")


if __name__ == "__main__":
    main()
