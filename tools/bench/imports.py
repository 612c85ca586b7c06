"""Times `rig check` and `rig import` on a dataset: `python -m tools.bench.imports SOURCE`."""

import sys
import tempfile

from rig.catalog.episode import Episode
from rig.catalog.folder import find_episodes
from tools.bench.cost import RIG, cost


def main(source: str) -> None:
    with tempfile.TemporaryDirectory() as data:
        spent_s = {
            "import": cost(*RIG, "import", source, "--data", data).wall_s,
            "import again": cost(*RIG, "import", source, "--data", data).wall_s,
            "check the source": cost(*RIG, "check", source).wall_s,
            "check the imported": cost(*RIG, "check", data).wall_s,
        }
        durations_s = [Episode(path).duration_s for path in find_episodes(data)]
    recorded_s = sum(durations_s)
    print(f"{len(durations_s)} episodes, {recorded_s:.1f} s")
    for what, seconds in spent_s.items():
        print(f"{what:20}{seconds:7.2f} s{recorded_s / seconds:8.1f} x real time")


if __name__ == "__main__":
    main(sys.argv[1])
