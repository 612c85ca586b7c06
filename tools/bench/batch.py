"""What `check`, `export` and `import` cost: in one process, on all cores, on Dask and from S3.

python -m tools.bench.batch VIDEO

The episodes are those of bench_export. The Dask cluster (two workers) and the S3 server are the
tests', on loopback, and share this machine's cores: they show overhead, not scaling or latency.
"""

import argparse
import os
import pkgutil
import shutil
import statistics
import tempfile
import time
from pathlib import Path
from typing import Any

import rig
from rig.catalog.folder import find_episodes
from tools.bench.cost import RIG, cost
from tools.bench.export import footage, random, store


def one_frame(bucket: Any) -> None:
    stream = rig.open_episode(find_episodes(bucket.url)[0]).streams["top/color"]
    stream[0]
    since, times_s = len(bucket.requests()), []
    for index in random.permutation(len(stream))[:100]:
        began_s = time.perf_counter()
        stream[index]
        times_s.append(time.perf_counter() - began_s)
    spans = [span.removeprefix("bytes=").split("-") for *_, span in bucket.requests()[since:]]
    frame_kb = sum(int(last) + 1 - int(first) for first, last in spans) / len(times_s) / 1e3
    print(
        f"a random frame from S3: {len(spans) / len(times_s):.2f} requests, {frame_kb:.0f} kB of "
        f"its stream's {stream.column('end_byte')[-1] / 1e3:.0f} kB, "
        f"median {statistics.median(times_s) * 1e3:.1f} ms"
    )


def measure(top: Path, bucket: Any, scheduler: str, recorded_s: float) -> None:
    data, source, out = top / "data", top / "source", top / "out"
    exporting = "--format", "lerobot-v3", "--out"
    cost(*RIG, "export", data, *exporting, source)
    ways = {"one process": ["--jobs", "1"], "all cores": [], "Dask": ["--scheduler", scheduler]}
    jobs: dict[str, tuple[object, ...]] = {
        "check": ("check", data),
        "check S3": ("check", bucket.url),
        "export": ("export", data, *exporting, out),
        "export S3": ("export", bucket.url, *exporting, out),
        "import": ("import", source, "--data", out),
    }
    print(f"{'':24}{'s':>7}{'x real time':>13}{'CPU h per 100 h':>17}{'S3 requests':>13}")
    for job, arguments in jobs.items():
        for way, options in ways.items():
            since = len(bucket.requests())
            took_s, cpu_s, _ = cost(*RIG, *arguments, *options)
            shutil.rmtree(out, ignore_errors=True)
            spent = "" if way == "Dask" else f"{100 * cpu_s / recorded_s:.2f}"
            print(
                f"{job:11}{way:13}{took_s:7.2f}{recorded_s / took_s:13.0f}{spent:>17}"
                f"{len(bucket.requests()) - since or '':>13}",
                flush=True,
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("video", type=Path)
    parser.add_argument("--episodes", type=int, default=8)
    parser.add_argument("--seconds", type=int, default=30)
    given = parser.parse_args()
    s3, dask = map(pkgutil.resolve_name, ("tests.support.s3", "tests.support.cluster"))
    packets = footage(given.video)
    with tempfile.TemporaryDirectory() as folder:
        top = Path(folder)
        os.environ["XDG_CACHE_HOME"] = f"{top}/cache"
        for number in range(given.episodes):
            store(top / "data", time.time_ns() + number * 10**12, given.seconds, packets)
        (top / "s3").mkdir()
        with s3.serving(top / "s3") as server, dask.running(top) as cluster:
            (bucket := s3.Bucket(server)).upload(top / "data")
            cluster.add_worker()
            cluster.add_worker()
            cluster.wait_for_workers(2)
            one_frame(bucket)
            measure(top, bucket, cluster.address, given.episodes * given.seconds)


if __name__ == "__main__":
    main()
