"""Seeded timestamps of a device behind a jittery link, and the clock fit's error on them."""

import numpy as np
from numpy.typing import NDArray

from rig.clock.fit import ClockFit

Times = NDArray[np.int64]


def link(
    seed: int, rate_hz: float, seconds: float, ppm: float = 100, queued: bool = False
) -> tuple[Times, Times, Times]:
    """True, device and arrival times: 0 to 20 ms of jitter, and a stall about every 10 s.

    On a `queued` link a late sample holds up those behind it. That matters only above 50 Hz.
    """
    random = np.random.default_rng(seed)
    true_s = np.arange(round(seconds * rate_hz) + 1) / rate_hz
    arrival_s = true_s + random.uniform(0, 0.020, len(true_s))
    for start_s in random.uniform(0, seconds, random.poisson(seconds / 10)):
        end_s = start_s + random.uniform(0.05, 0.5)
        arrival_s[(arrival_s > start_s) & (arrival_s < end_s)] = end_s
    device_s = true_s * (1 + random.choice([-ppm, ppm]) * 1e-6)
    if queued:
        arrival_s = np.maximum.accumulate(arrival_s)
    true, device, arrival = ((s * 1e9).astype(np.int64) for s in (true_s, device_s, arrival_s))
    return true, device, arrival


def mapped(device: Times, arrival: Times, wrap_ns: int | None = None) -> Times:
    fit = ClockFit(wrap_ns)
    return np.array([fit.map(d, a) for d, a in zip(device.tolist(), arrival.tolist(), strict=True)])


def errors_ms(
    rate_hz: int, seeds: int, seconds: float, queued: bool = False
) -> NDArray[np.float64]:
    """By seed and sample."""
    runs = (link(seed, rate_hz, seconds, queued=queued) for seed in range(seeds))
    return np.array([abs(mapped(device, arrival) - true) / 1e6 for true, device, arrival in runs])
