"""What `rig export --append` of 3 episodes to 300 costs, against a whole export of all 303.

The episodes are those of `tools.bench.export`, with two cameras.
"""

import argparse
import tempfile
import time
from pathlib import Path

from tools.bench.cost import RIG, cost
from tools.bench.export import SPECS, footage, store

NEW_EPISODES = 3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to rig export.")
    parser.add_argument("video", type=Path)
    parser.add_argument("--episodes", type=int, default=300)
    parser.add_argument("--seconds", type=int, default=20)
    given, others = parser.parse_known_args()
    packets, specs = footage(given.video), {n: s for n, s in SPECS.items() if n != "right/color"}
    with tempfile.TemporaryDirectory() as folder:
        data, out = Path(folder, "data"), Path(folder, "out")
        export = *RIG, "export", data, "--format", "lerobot-v3", "--out", out, *others
        later = Path(folder, "later")
        for number in range(given.episodes + NEW_EPISODES):
            start_ns = time.time_ns() + number * 10**12
            store(
                data if number < given.episodes else later, start_ns, given.seconds, packets, specs
            )
        new = later.rename(data / "later")
        whole, manifest = cost(*export), (out / "manifest.json").read_text()
        new.rename(later)
        cost(*export, "--append", "--overwrite")  # the quick way to an export without them
        later.rename(data / "new")
        append = cost(*export, "--append")
        if manifest != (out / "manifest.json").read_text():
            raise SystemExit("the two exports differ")
    print(
        f"append {append.wall_s:.2f} s ({append.cpu_s:.1f} s of CPU), whole {whole.wall_s:.1f} s "
        f"({whole.cpu_s:.1f} s of CPU): {append.wall_s / whole.wall_s:.1%}; every file is the same"
    )


if __name__ == "__main__":
    main()
