"""Times `rig check` and `rig import` on a dataset: `python tools/time_import.py SOURCE`."""

import json
import subprocess
import sys
import tempfile
import time
from typing import Any


def timed(*arguments: str) -> tuple[float, Any]:
    began_s = time.perf_counter()
    printed = subprocess.check_output([sys.executable, "-P", "-m", "rig", *arguments, "--json"])
    return time.perf_counter() - began_s, json.loads(printed)


def main(source: str) -> None:
    with tempfile.TemporaryDirectory() as data:
        import_s, summary = timed("import", source, "--data", data)
        spent_s = {
            "import": import_s,
            "import again": timed("import", source, "--data", data)[0],
            "check the source": timed("check", source)[0],
            "check the imported": timed("check", data)[0],
        }
    recorded_s = sum(it["duration_s"] for it in summary["episodes"])
    print(f"{summary['imported']} episodes, {recorded_s:.1f} s")
    for what, seconds in spent_s.items():
        print(f"{what:20}{seconds:7.2f} s{recorded_s / seconds:8.1f} x real time")


if __name__ == "__main__":
    main(sys.argv[1])
