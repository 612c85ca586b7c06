"""Records a whole block with three RGB-D cameras, and checks that nothing is lost or grows.

    python -m tools.soak COLOR.npy DEPTH.npy [--minutes 90] [--takes 300]

The files are those of `bench_record`. Each take is verified and then removed, because a block with
depth fills 60 GB. Prints the figures of each tenth of the block; fails on a loss or on growth.
"""

import argparse
import json
import shutil
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

import rig
from rig.control.client import ask
from tools.bench.record import arm_text, camera_text, pss_mb, running

CAMERAS, FPS, JOINT_HZ = 3, 30, 100
RECORDING_SHARE = 0.8
GROWTH_LIMITS = {"pss_mb": 1.1, "descriptors": 1.05, "threads": 1.05}


def verified(saved: dict[str, Any]) -> dict[str, int]:
    """Counts by the feeds' own frame counters too, which the recorder's counts could miss."""
    episode = rig.open_episode(saved["path"])
    cameras = [stream for stream in episode.streams.values() if stream.spec.is_image]
    return {
        "frames": sum(map(len, cameras)),
        "lost": sum(sum(stream.lost.values()) for stream in episode.streams.values()),
        "gaps": sum(int((np.diff(camera.column("device_seq")) != 1).sum()) for camera in cameras),
        "damaged_files": len(episode.store.damage()),
        "interrupted": bool(saved["interrupted"]),
    }


def record(options: argparse.Namespace, config: Path) -> list[dict[str, float]]:
    text, feed = ['[rig]\nid = "soak"\ndata = "data"', arm_text(JOINT_HZ)], "tools.bench.feed"
    commands: list[list[Any]] = [["rig", "daemon"], [feed, "arm", JOINT_HZ]]
    for kind in ("color", "depth"):
        path = getattr(options, kind)
        for camera in range(CAMERAS):
            text.append(camera_text(f"{kind}{camera}", np.load(path, mmap_mode="r"), FPS))
            commands.append([feed, f"{kind}{camera}", FPS, path, 100 * camera])
    config.write_text("\n".join(text))
    period_s = 60 * options.minutes / options.takes
    rows: list[dict[str, float]] = []
    with running(commands, config) as processes:
        began_s = time.monotonic()
        for take in range(options.takes):
            time.sleep(max(0, began_s + take * period_s - time.monotonic()))
            asked_s = time.perf_counter()
            ask(config, "start")
            start_ms = 1e3 * (time.perf_counter() - asked_s)
            time.sleep(RECORDING_SHARE * period_s)
            held = {
                "pss_mb": pss_mb(processes),
                "descriptors": sum(process.num_fds() for process in processes),
                "threads": sum(process.num_threads() for process in processes),
            }
            asked_s = time.perf_counter()
            saved = ask(config, "stop", timeout_s=60)
            waits = {"start_ms": start_ms, "durable_ms": 1e3 * (time.perf_counter() - asked_s)}
            rows.append({**held, **waits, **verified(saved)})
            print(json.dumps({"take": take, "verdict": saved["verdict"]} | rows[-1]), flush=True)
            shutil.rmtree(saved["path"])
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("color", type=Path)
    parser.add_argument("depth", type=Path)
    parser.add_argument("--minutes", type=float, default=90)
    parser.add_argument("--takes", type=int, default=300)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=options.color.parent) as folder:
        rows = record(options, Path(folder).resolve() / "rig.toml")
    columns = {key: np.array([row[key] for row in rows]) for key in rows[0]}
    problems = []
    for key in (*GROWTH_LIMITS, "start_ms", "durable_ms"):
        tenths = [round(float(np.median(part)), 1) for part in np.array_split(columns.pop(key), 10)]
        print(f"{key}, median of each tenth: {tenths}")
        if tenths[-1] > GROWTH_LIMITS.get(key, 2) * tenths[1]:  # the first tenth warms up
            problems.append(f"{key} grew")
    totals = {key: int(column.sum()) for key, column in columns.items()}
    print(json.dumps(totals))
    problems += [f"{key}: {total}" for key, total in totals.items() if total and key != "frames"]
    if problems:
        raise SystemExit("; ".join(problems))


if __name__ == "__main__":
    main()
