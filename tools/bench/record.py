"""Records real frames with the shipped defaults, and counts every process of the rig.

    python -m tools.bench.record FRAMES.npy [--cameras 3] [--seconds 15]
        [--peers FOLDER --peers-python PYTHON]

FRAMES.npy is uint8 [N, H, W, 3] for colour, or uint16 [N, H, W] for depth. With --mjpeg the
cameras send them as a webcam's JPEGs, from FRAMES.npz. With --peers, that folder's bench_lerobot.py
and bench_mcap.py run on the same file straight afterwards.
"""

import argparse
import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import psutil

import rig
from rig.control.client import ask
from rig.errors import RigError
from tools.bench.feed import JOINTS

PEERS = {
    "lerobot_tuned": ["bench_lerobot.py", "--mode", "stream-h264-crf23"],
    "lerobot_default": ["bench_lerobot.py", "--mode", "default"],
    "mcap_jpeg": ["bench_mcap.py"],
}


def camera_text(device: str, frames: Any, fps: float, mjpeg: bool = False) -> str:
    kind = 'kind = "color"' if frames.ndim == 4 else 'kind = "depth", scale_m = 0.001'
    kind += ', format = "mjpeg"' * mjpeg
    image = f"{kind}, width = {frames.shape[2]}, height = {frames.shape[1]}, rate_hz = {fps}"
    return f'[devices.{device}]\ndriver = "tap"\nstreams.image = {{ {image} }}'


def arm_text(rate_hz: float) -> str:
    names = [f"j{number}" for number in range(JOINTS)]
    joints = f'{{ kind = "joints", names = {names}, unit = "rad", rate_hz = {rate_hz} }}'
    return f'[devices.arm]\ndriver = "tap"\nstreams.state = {joints}\nstreams.command = {joints}'


def config_text(options: argparse.Namespace, frames: Any) -> str:
    cameras = [
        camera_text(f"cam{n}", frames, options.fps, options.mjpeg) for n in range(options.cameras)
    ]
    return "\n".join(['[rig]\nid = "bench"\ndata = "data"', *cameras, arm_text(options.joint_hz)])


@contextlib.contextmanager
def running(commands: list[list[Any]], config: Path) -> Iterator[list[psutil.Process]]:
    environment = os.environ | {"RIG_CONFIG": str(config), "OPENBLAS_NUM_THREADS": "1"}
    started = [
        subprocess.Popen([sys.executable, "-m", *map(str, words)], env=environment)
        for words in commands
    ]
    try:
        while not _can_start(config):
            if any(process.poll() is not None for process in started):
                raise SystemExit("a process of the rig has ended")
            time.sleep(0.1)
        top = [psutil.Process(process.pid) for process in started]
        yield [*top, *top[0].children(recursive=True)]
    finally:
        for process in started:
            process.terminate()
            process.wait()


def _can_start(config: Path) -> bool:
    try:
        return not any(alert["blocks"] for alert in ask(config, "status")["alerts"])
    except RigError:
        return False


def cpu_s(processes: list[psutil.Process]) -> Any:
    return np.array([sum(process.cpu_times()[:4]) for process in processes])


def pss_mb(processes: list[psutil.Process]) -> int:
    return round(sum(process.memory_full_info().pss for process in processes) / 1e6)


def read_back(episode: rig.Episode, frames: Any, firsts: list[int]) -> dict[str, Any]:
    """100 random steps of all cameras, as the peers' harness reads."""
    used_s = 0.0
    errors: list[float] = []
    for step in [0, *np.random.default_rng(0).choice(np.flatnonzero(episode.steps.valid), 100)]:
        before_s = time.process_time()
        samples = episode.steps[step]
        used_s += (time.process_time() - before_s) * bool(errors)  # the first read imports
        for camera, first in enumerate(firsts):
            name = f"cam{camera}/image"
            tick = episode.streams[name].column("device_seq")[episode.steps.index(name)[step]]
            source = frames[(first + tick) % len(frames)].astype(np.float32)
            errors.append(np.mean((samples[name] - source) ** 2))
    mse = np.mean(errors)
    return {
        "psnr_db": round(float(10 * np.log10(255**2 / mse)), 2) if mse else "lossless",
        "read_cpu_ms_per_frame": round(1e3 * used_s / 100 / len(firsts), 2),
    }


def turnarounds(config: Path, takes: int = 20) -> dict[str, Any]:
    """From asking for a stop until the next take is recording, while the first is still sealing."""
    next_ms, durable_s = [], []

    def stop() -> None:
        began_s = time.perf_counter()
        ask(config, "stop")
        durable_s.append(time.perf_counter() - began_s)

    ask(config, "start")
    with ThreadPoolExecutor(1) as pool:
        for _ in range(takes):
            time.sleep(1.013)
            began_s, stopping = time.perf_counter(), pool.submit(stop)
            while ask(config, "status")["state"] == "recording":
                pass
            ask(config, "start")
            next_ms.append(1e3 * (time.perf_counter() - began_s))
            stopping.result()
    ask(config, "stop")
    return {
        "stop_to_next_take_ms_p50_max": np.percentile(next_ms, [50, 100]).round(1).tolist(),
        "short_take_durable_s_p50_max": np.percentile(durable_s, [50, 100]).round(3).tolist(),
    }


def write_jpegs(frames: Any, path: Path) -> Any:
    """Codes the frames as webcams do, and returns what the JPEGs show."""
    options = [cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_422]
    options += [cv2.IMWRITE_JPEG_QUALITY, 85]
    jpegs = [cv2.imencode(".jpg", frame[..., ::-1], options)[1] for frame in frames]
    np.savez(path, *jpegs)
    return np.stack([cv2.imdecode(jpeg, cv2.IMREAD_COLOR_RGB) for jpeg in jpegs])


def measure(options: argparse.Namespace, folder: Path) -> dict[str, Any]:
    frames, config = np.load(options.frames, mmap_mode="r"), folder / "rig.toml"
    config.write_text(config_text(options, frames))
    if options.mjpeg:
        options.frames = options.frames.with_suffix(".npz")
        frames = write_jpegs(frames, options.frames)
    # Into the page cache, where the peers find it too; they would inherit our peak of memory.
    subprocess.run(["cat", options.frames], stdout=subprocess.DEVNULL, check=True)
    firsts = [camera * len(frames) // options.cameras for camera in range(options.cameras)]
    feed: list[Any] = ["tools.bench.feed"]
    commands = [["rig", "daemon"], [*feed, "arm", options.joint_hz]]
    commands += [
        [*feed, f"cam{n}", options.fps, options.frames, first] for n, first in enumerate(firsts)
    ]
    with running(commands, config) as processes:
        time.sleep(2)
        idle_s = cpu_s(processes)
        time.sleep(5)
        before_s, memory_mb = cpu_s(processes), []
        ask(config, "start")
        for _ in range(5):
            time.sleep(options.seconds / 5)
            memory_mb.append(pss_mb(processes))
        stop_s = time.perf_counter()
        saved = ask(config, "stop", timeout_s=60)
        durable_s, used_s = time.perf_counter() - stop_s, cpu_s(processes) - before_s
        turns = turnarounds(config) if options.turnarounds else {}

    episode = rig.open_episode(saved["path"])
    cameras = [episode.streams[f"cam{camera}/image"] for camera in range(options.cameras)]
    # The pre-roll's CPU is counted, though its frames are not.
    count = sum(int((camera.t_ns >= episode.attrs["start_ns"]).sum()) for camera in cameras)
    shares_s = {"daemon": used_s[0], "feeds": used_s[1:-1].sum(), "recorder": used_s[-1]}
    return {
        "cpu_ms_per_frame": round(1e3 * used_s.sum() / count, 2),
        "of_which": {name: round(1e3 * share_s / count, 2) for name, share_s in shares_s.items()},
        "idle_percent_of_core": round(20 * (before_s - idle_s)[[0, -1]].sum(), 1),
        "bytes_per_frame": episode.store.size_bytes // sum(map(len, cameras)),
        "frames": count,
        "lost": sum(sum(stream.lost.values()) for stream in episode.streams.values()),
        "findings": [finding.text for finding in episode.findings],
        "durable_s": round(durable_s, 3),
        "pss_mb_through_the_take": memory_mb,
        **turns,
        **read_back(episode, frames, firsts),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("frames", type=Path)
    parser.add_argument("--cameras", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=15)
    parser.add_argument("--fps", type=float, default=30)
    parser.add_argument("--joint-hz", type=float, default=30)
    parser.add_argument("--mjpeg", action="store_true")
    parser.add_argument("--only", nargs="+", choices=PEERS, default=PEERS, help="of the peers")
    parser.add_argument("--turnarounds", action="store_true", help="also time 20 quick takes")
    parser.add_argument("--peers", type=Path)
    parser.add_argument("--peers-python", default=sys.executable)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=options.frames.parent) as folder:
        print("rig", json.dumps(measure(options, Path(folder).resolve())), flush=True)
    for name in options.only if options.peers else ():
        script, *mode = PEERS[name]
        command = [options.peers_python, options.peers / script, options.frames, *mode]
        command += ["--seconds", str(options.seconds), "--cameras", str(options.cameras)]
        output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        print(name, output.splitlines()[-1], flush=True)


if __name__ == "__main__":
    main()
