"""Times `rig curate` on a delivery: python -m tools.bench.curate [EPISODES ...]

The episodes are G1's 100 real ones (26 joints, 12 s), repeated with offsets, in 10 datasets.
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from tests.support.demonstrations import deliver
from tools.curation.data import load

DATASETS = 10


def timed(folder, cache):
    """Returns the seconds on the clock, and those of CPU."""
    command = [sys.executable, "-m", "rig", "curate", folder, "--rate", "30", "--json"]
    began_s, before = time.monotonic(), resource.getrusage(resource.RUSAGE_CHILDREN)
    environment = os.environ | {"XDG_CACHE_HOME": cache}
    subprocess.run(command, env=environment, stdout=subprocess.DEVNULL, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.monotonic() - began_s, sum(after[:2]) - sum(before[:2])


def main(counts):
    real, random = load("g1").episodes, np.random.default_rng(0)
    for count in counts:
        with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as cache:
            for dataset in range(DATASETS):
                picks = random.integers(len(real), size=count // DATASETS)
                offsets = random.normal(0, 0.03, (len(picks), 26))
                episodes = [
                    [(values + offset).astype(np.float32) for values in real[pick]]
                    for pick, offset in zip(picks, offsets, strict=True)
                ]
                deliver(Path(folder, f"{dataset}.zarr"), episodes)
            for run in ("first", "cached"):
                wall_s, cpu_s = timed(folder, cache)
                print(f"{count} episodes, {run}: {wall_s:.1f} s ({cpu_s:.1f} s of CPU)", flush=True)


if __name__ == "__main__":
    main(list(map(int, sys.argv[1:])) or [200, 2000])
