"""`rig sync` beside cp, rsync and rclone, to a folder and to S3.

python -m tools.bench.sync [--depth] [--to FOLDER]

Each episode has three cameras and two joint streams. Frames are random bytes of the size of real
ones. Each run starts with the source out of the page cache, and ends when the copy is on the disk.
The S3 server is the tests', on loopback: it shares this machine's cores, and is the bottleneck.
"""

import argparse
import os
import pkgutil
import shutil
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from tools.bench.cost import RIG, Cost, cost
from tools.bench.export import random, store

COLOUR_BYTES, DEPTH_BYTES = 6_000, 147_000
SYNC = (*RIG, "sync")
Command = list[object]


def timed(command: Command, files: list[Path]) -> Cost:
    for path in files:
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    return cost(*command)


def folder_cases(data: Path, dest: Path) -> dict[str, Command]:
    return {
        "cp -r, sync (checks nothing)": ["sh", "-c", 'cp -r "$0" "$1" && sync -f "$1"', data, dest],
        "rsync --fsync (reads nothing back)": ["rsync", "-r", "--fsync", f"{data}/", dest / "b"],
        "rig sync": [*SYNC, data, dest / "c"],
        "rig sync, nothing new": [*SYNC, data, dest / "c"],
        "rig sync --verify": [*SYNC, data, dest / "c", "--verify"],
    }


def bucket_cases(data: Path, bucket: str) -> dict[str, Command]:
    rclone = ["rclone", "--config=", "--s3-provider=Other", "--s3-no-check-bucket"]
    for option, name in (
        ("endpoint", "ENDPOINT_URL"),
        ("access-key-id", "ACCESS_KEY_ID"),
        ("secret-access-key", "SECRET_ACCESS_KEY"),
    ):
        rclone.append(f"--s3-{option}={os.environ[f'AWS_{name}']}")
    copy: Command = [*rclone, "copy", "--transfers=16", "--checksum", data, f":s3:{bucket}/a"]
    return {
        "S3: rclone copy": copy,
        "S3: rclone copy, nothing new": copy,
        "S3: rig sync": [*SYNC, data, f"s3://{bucket}/b"],
        "S3: rig sync, nothing new": [*SYNC, data, f"s3://{bucket}/b"],
        "S3: rig sync --verify": [*SYNC, data, f"s3://{bucket}/b", "--verify"],
    }


def compare(cases: Callable[[], dict[str, Command]], files: list[Path], runs: int) -> None:
    size_mb = sum(path.stat().st_size for path in files) / 1e6
    rounds = [{name: timed(case, files) for name, case in cases().items()} for _ in range(runs)]
    for name in rounds[0]:
        took_s, cpu_s = (statistics.median(times[name][i] for times in rounds) for i in (0, 1))
        print(f"{name:36}{took_s:7.2f} s {size_mb / took_s:6.0f} MB/s {cpu_s:6.2f} s of CPU")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--episodes", type=int, default=20)
    parser.add_argument("--seconds", type=int, default=30)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--depth", action="store_true", help="add the bytes of one depth stream")
    parser.add_argument("--to", type=Path, help="another disk or a NAS; default: the same disk")
    given = parser.parse_args()
    frames = [random.bytes(COLOUR_BYTES + given.depth * DEPTH_BYTES // 3) for _ in range(150)]
    s3 = pkgutil.resolve_name("tests.support.s3")  # which has no types
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory(dir=given.to) as to:
        data, dest = Path(folder, "data"), Path(to, "copy")
        for number in range(given.episodes):
            store(data, time.time_ns() + number * 10**12, given.seconds, frames)
        files = [path for path in data.rglob("*") if path.is_file()]
        print(f"{len(files)} files, {sum(file.stat().st_size for file in files) / 1e6:.0f} MB")

        def to_empty_folder() -> dict[str, Command]:
            shutil.rmtree(dest, ignore_errors=True)
            return folder_cases(data, dest)

        compare(to_empty_folder, files, given.runs)
        shutil.rmtree(dest)
        with s3.serving(Path(to)) as server:
            compare(lambda: bucket_cases(data, s3.Bucket(server).name), files, given.runs)


if __name__ == "__main__":
    main()
