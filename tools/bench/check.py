"""How fast a stored episode is judged and verified, beside a plain read of its files.

python -m tools.bench.check EPISODE
"""

import os
import sys
import time
from collections.abc import Callable
from pathlib import Path

import rig
from rig.quality.verdict import judge


def best_s(job: Callable[[], object], evicting: list[Path]) -> float:
    times_s = []
    for _ in range(5):
        for path in evicting:
            with path.open("rb") as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        began_s = time.perf_counter()
        job()
        times_s.append(time.perf_counter() - began_s)
    return min(times_s)


def main(path: str) -> None:
    episode = rig.open_episode(path)
    files = [path for path in Path(path).rglob("*") if path.is_file()]
    judging_s = best_s(lambda: judge(rig.open_episode(path), verify=False), [])
    print(f"{episode}: judged in {judging_s * 1e3:.0f} ms, {episode.duration_s / judging_s:.0f}x")

    def read() -> None:
        for path in files:
            with path.open("rb", buffering=0) as file:
                while file.read(1 << 20):
                    pass

    size_mb = episode.store.size_bytes / 1e6
    for name, job in (("verified", episode.store.damage), ("only read", read)):
        print(f"{size_mb:.0f} MB {name} from the disk at {size_mb / best_s(job, files):.0f} MB/s")


if __name__ == "__main__":
    main(sys.argv[1])
