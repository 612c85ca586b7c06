"""Each command on a usual input, on ten times as many episodes, and on ten times as long ones.

python -m tools.bench.commands [--only export]

Commands that read samples get bench_export's episodes with tiny pictures, so that the codec hides
nothing else. Those that read only metadata get an invented collection, which has no samples.
A command that grows with its job shows a CPU ratio of at most 10.
"""

import argparse
import json
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import numpy as np
import psutil

from rig.control.client import ask
from rig.episode.h264 import GROUP_FRAMES, Encoder, to_i420
from rig.exchange.export.options import FORMATS
from tests.support.collection import write_collection
from tests.support.reviewing import serving
from tools.bench.cost import RIG, Cost, cost
from tools.bench.export import SPECS, random, store
from tools.bench.record import cpu_s, running

Costs = Iterator[tuple[str, Cost]]
WIDTH, HEIGHT = 64, 48
CONFIG = """
[rig]
id = "cell-1"
data = "data"
[devices.arm]
driver = "sim"
part = "arm"
[tasks.pick]
instruction = "Pick the objects on the table"
"""


def write_episodes(data: Path, count: int, seconds: int) -> None:
    size = {"width": WIDTH, "height": HEIGHT}
    specs = {
        name: spec.model_copy(update=size) if spec.is_image else spec
        for name, spec in SPECS.items()
    }
    encoder, image = Encoder(WIDTH, HEIGHT, 30), random.integers(0, 255, (HEIGHT, WIDTH, 3), "u1")
    packets = [encoder.encode(to_i420(np.roll(image, shift, 1))) for shift in range(GROUP_FRAMES)]
    for number in range(count):
        store(data, time.time_ns() - (count - number) * 10**12, seconds, packets, specs)


def on_samples(top: Path, count: int, seconds: int, wanted: Callable[[str], bool]) -> Costs:
    data, out, imported = top / "data", top / "out", top / "imported"
    write_episodes(data, count, seconds)
    if wanted("check"):
        yield "check", cost(*RIG, "check", data, "--save")
    for form in FORMATS if wanted("export") or wanted("import") else ():
        yield f"export {form}", cost(*RIG, "export", data, "--all", "--format", form, "--out", out)
        if wanted("import") and form == "lerobot-v3":
            yield f"import {form}", cost(*RIG, "import", out, "--data", imported)
        shutil.rmtree(out)
    if wanted("sync"):
        yield "sync", cost(*RIG, "sync", data, out)
        yield "sync, nothing new", cost(*RIG, "sync", data, out)
        yield "sync --free", cost(*RIG, "sync", data, out, "--free")


def _since(began_s: float, processes: list[psutil.Process], cpu_before_s: float = 0) -> Cost:
    """Of processes that go on running; the memory is what the largest holds now."""
    wall_s, used_s = time.perf_counter() - began_s, float(cpu_s(processes).sum()) - cpu_before_s
    return Cost(wall_s, used_s, max(process.memory_info().rss for process in processes) / 1e6)


def _review(data: Path) -> Cost:
    began_s = time.perf_counter()
    with serving(data, "--reviewer", "reviewer-a") as address:
        with build_opener(ProxyHandler({})).open(address.replace("/?", "/api/queue?")) as answer:
            assert json.load(answer)["rows"]
        return _since(began_s, psutil.Process().children())


def _daemon(config: Path, take_s: float) -> Costs:
    began_s = time.perf_counter()
    with running([["rig", "daemon"]], config) as processes:
        ask(config, "task", timeout_s=60, id="pick")  # answered once the folder is counted
        yield "daemon, the first count", _since(began_s, processes)
        ask(config, "start")
        time.sleep(take_s)
        began_s, before_s = time.perf_counter(), cpu_s(processes).sum()
        ask(config, "stop", timeout_s=60)
        yield "stop of a take", _since(began_s, processes, before_s)


def on_metadata(top: Path, count: int, take_s: int, wanted: Callable[[str], bool]) -> Costs:
    data, config = top / "data", top / "rig.toml"
    config.write_text(CONFIG)
    write_collection(data, count)
    yield "ls, the first time", cost(*RIG, "ls", data)
    for line in ("ls", "ls --json", "report", "report --html -"):
        if wanted(line.split()[0]):
            yield line.removesuffix(" -"), cost(*RIG, *line.split(), data)
    if wanted("review"):
        yield "review, until the queue", _review(data)
    if wanted("discard"):
        yield "discard", cost(*RIG, "discard", "--config", config)
    if wanted("daemon"):
        yield from _daemon(config, take_s)


def compare(
    run: Callable[..., Costs], count: int, seconds: int, only: list[str], title: str
) -> None:
    sizes, columns = [(count, seconds), (10 * count, seconds), (count, 10 * seconds)], []
    for size in sizes:
        with tempfile.TemporaryDirectory() as top:
            os.environ["XDG_CACHE_HOME"] = f"{top}/cache"
            columns.append(dict(run(Path(top), *size, lambda name: not only or name in only)))
    print(f"\n{title:24}", *(f"{f'{n} episodes, {s} s':>29}" for n, s in sizes))
    print(f"{'':24}", *[f"{'wall s':>10}{'CPU s':>7}{'ratio':>6}{'MB':>6}"] * len(sizes))
    for name, usual in columns[0].items():
        cells = (
            f"{cost.wall_s:10.2f}{cost.cpu_s:7.2f}{cost.cpu_s / max(usual.cpu_s, 0.01):6.1f}"
            f"{cost.peak_mb:6.0f}"
            for cost in (column[name] for column in columns)
        )
        print(f"{name:24}", *cells, flush=True)


def main() -> None:
    of_samples = {"check", "export", "import", "sync"}
    of_metadata = {"ls", "report", "review", "discard", "daemon"}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--episodes", type=int, default=10, help="with samples")
    parser.add_argument("--seconds", type=int, default=10)
    parser.add_argument("--listed", type=int, default=1000, help="episodes without samples")
    parser.add_argument("--only", nargs="+", default=[], choices=sorted(of_samples | of_metadata))
    given = parser.parse_args()
    os.environ["RIG_MUTE"] = "1"
    if not given.only or of_samples & {*given.only}:
        compare(on_samples, given.episodes, given.seconds, given.only, "samples")
    if not given.only or of_metadata & {*given.only}:
        compare(on_metadata, given.listed, 1, given.only, "metadata; s of the take")


if __name__ == "__main__":
    main()
