"""How long `rig ls` and `rig report` take on a large collection, as whole commands.

python -m tools.bench.report [--episodes 10000] [--keep DIR]
"""

import argparse
import os
import statistics
import tempfile
from pathlib import Path

from tests.support.collection import write_collection
from tools.bench.cost import RIG, cost


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--episodes", type=int, default=10_000)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--keep", type=Path, help="where the collection is, or is to be written")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        data = options.keep or Path(scratch, "data")
        if not data.exists():
            write_collection(data, options.episodes)
        count = sum(1 for _ in data.glob("episodes/*/*"))
        os.environ["XDG_CACHE_HOME"] = scratch
        wall_s, cpu_s, _ = cost(*RIG, "report", data)
        print(f"{count} episodes, catalogued in {wall_s:.1f} s ({cpu_s:.1f} s of CPU)")
        print(f"{'then':24} median  worst    CPU")
        page, sheet = f"--html {scratch}/report.html", f"--csv {scratch}/report.csv"
        for line in (
            "ls",
            "ls --json",
            "report",
            "report --json",
            f"report {sheet}",
            f"report {page}",
        ):
            runs = [cost(*RIG, *line.split(), data) for _ in range(options.runs)]
            walls_s, cpus_s, _ = zip(*runs, strict=True)
            figures = statistics.median(walls_s), max(walls_s), statistics.median(cpus_s)
            print(
                f"rig {' '.join(line.split()[:2]):20}",
                *(f"{seconds:4.2f} s" for seconds in figures),
            )


if __name__ == "__main__":
    main()
