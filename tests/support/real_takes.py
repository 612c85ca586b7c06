"""Takes cut from the real recordings, as tables that faults can be put into."""

import json
from dataclasses import dataclass, field, replace
from pathlib import Path

import av
import cv2
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from rig.episode.metadata import EpisodeMetadata
from rig.episode.qa import Baselines
from rig.exchange.imports.sources import reader, survey
from rig.quality.lag import pooled
from rig.streams import StreamSpec, role_from_name
from tests.support.simulated_take import START_NS, Samples, Take, play

SIZE = 320, 240
SO101_LAGS_MS = {"laptop/color": 52, "phone/color": 67}
"""As all its episodes together show them."""
# Each robot's recording, its joints' unit, and the length of a take.
ROBOTS = {
    "SO-101": ("lerobot/so101_fengnian_v21", "deg", 8),
    "G1": ("lerobot/g1_v21", "rad", 11),
    "CR5": ("lerobot/cr5_v21", "rad", 19),
    "Nextis": ("lerobot/nextis_v30_a", "deg", 4.3),
    "Diffusion Policy": ("episodes/diffusion_policy_real_zarr", "rad", 11),
}


@dataclass
class Table:
    """A row of every stream for each step."""

    rate_hz: float
    unit: str
    names: list[str]
    state: np.ndarray
    command_names: list[str]
    command: np.ndarray
    cameras: dict[str, np.ndarray] = field(default_factory=dict)

    def __len__(self):
        return len(self.state)

    def rows(self, which):
        cameras = {name: frames[which] for name, frames in self.cameras.items()}
        return replace(self, state=self.state[which], command=self.command[which], cameras=cameras)

    def copy(self):
        return self.rows(np.arange(len(self)))

    def without_cameras(self):
        return replace(self, cameras={})

    @property
    def per_degree(self):
        return 1 if self.unit == "deg" else np.radians(1)

    @property
    def commands_positions(self):
        return self.names == self.command_names

    def specs(self):
        tables = {
            f"{name}/color": {"kind": "color", "width": SIZE[0], "height": SIZE[1]}
            for name in self.cameras
        }
        tables["arm/state"] = {"kind": "joints", "names": self.names, "unit": self.unit}
        tables["arm/command"] = tables["arm/state"]
        if not self.commands_positions:
            kind = "joints" if "vel" in self.command_names[0] else "vector"
            tables["arm/command"] = {"kind": kind, "names": self.command_names, "unit": "unknown"}
        return {name: table | {"rate_hz": self.rate_hz} for name, table in tables.items()}

    def values(self):
        cameras = {f"{name}/color": frames for name, frames in self.cameras.items()}
        return cameras | {"arm/state": self.state, "arm/command": self.command}

    def as_replayed(self):
        """Returns it for `simulated_take.play`."""
        metadata = EpisodeMetadata(
            id="", start_ns=START_NS, rate_hz=self.rate_hz, origin="replayed"
        )
        take, t_s = Take(len(self) / self.rate_hz, metadata), np.arange(len(self)) / self.rate_hz
        for (name, table), values in zip(self.specs().items(), self.values().values(), strict=True):
            spec = StreamSpec(role=role_from_name(name.partition("/")[2]), **table)
            take.streams[name] = Samples(spec, t_s, t_s + 0.002, values, t_s >= 0, False)
        return take


def episodes(path, unit):
    """Yields a recording's episodes whole, with smaller frames."""
    for source in survey(path).episodes:
        with reader(source.format).read(source.path, source.where, None) as take:
            state, command = take.tracks["robot/state"], take.tracks["robot/command"]
            table = Table(
                take.rate_hz, unit, state.spec.names, np.array(state.values),
                command.spec.names, np.array(command.values),
            )  # fmt: skip
            for name, track in take.tracks.items():
                if track.spec.kind == "color":
                    frames = np.array([cv2.resize(frame, SIZE) for frame in track.values])
                    stride = round(track.spec.rate_hz / take.rate_hz)
                    table.cameras[name.partition("/")[0]] = frames[::stride][: len(table)]
        yield table


def takes_of(robot, shared_data):
    path, unit, seconds = ROBOTS[robot]
    whole = list(episodes(shared_data / path, unit))
    takes = []
    for table in whole:
        if robot == "Nextis":  # these commands really do run against their joints
            opposed = np.abs(table.command - table.state).mean(axis=0) > 20
            zeros = np.median(table.command + table.state, axis=0)
            table.command[:, opposed] = (zeros - table.command)[:, opposed]
        rows = round(seconds * table.rate_hz)
        if table.cameras.keys() == whole[-1].cameras.keys():
            takes += [
                table.rows(slice(at, at + rows)) for at in range(0, len(table) - rows + 1, rows)
            ]
    return takes


def so101_episodes(shared_data):
    """Returns the two that have both cameras."""
    return list(episodes(shared_data / ROBOTS["SO-101"][0], "deg"))[1:]


def lag_trial(so101, late_ms, seed, data):
    """Returns the cameras that were reported in five takes, cut from random places."""
    random, curves, reported = np.random.default_rng(seed), {}, set()
    for _ in range(5):
        episode = so101[random.integers(len(so101))]
        first = random.integers(len(episode) - 180)
        take = episode.rows(slice(first, first + 180)).as_replayed()
        for name, own_ms in SO101_LAGS_MS.items():
            samples = take.streams[name]
            samples.t_s = samples.t_s + (late_ms - own_ms) / 1e3
            samples.sent_s = samples.t_s + 0.002
        take.metadata.baselines = Baselines(lag_curves={n: pooled(c) for n, c in curves.items()})
        assessment, qa, _ = play(take, data)
        for name, lag in assessment.summary.lags.items():
            curves.setdefault(name, []).append(lag.curve)
        reported |= {finding.streams[0] for finding in qa.findings if finding.cause == "camera"}
    return reported


def write_video(path, frames, rate_hz):
    """Codes as LeRobot does, in groups of two at a constant quality, but quicker."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(path, "w") as container:
        options = {"crf": "26", "g": "2", "preset": "ultrafast", "threads": "1"}
        stream = container.add_stream("libx264", round(rate_hz), options=options)
        stream.codec_context.height, stream.codec_context.width = frames.shape[1:3]
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        container.mux(stream.encode())


def write_lerobot(root: Path, tables, first=0):
    """Writes a LeRobot v2.1 dataset, or from `first` on replaces episodes of one."""
    for number, table in enumerate(tables, first):
        columns = {
            "observation.state": table.state.tolist(),
            "action": table.command.tolist(),
            "timestamp": np.arange(len(table)) / table.rate_hz,
            "frame_index": np.arange(len(table)),
            "episode_index": np.full(len(table), number),
        }
        (root / "data/chunk-000").mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.table(columns), root / f"data/chunk-000/episode_{number:06d}.parquet")
        for name, frames in table.cameras.items():
            video = root / f"videos/observation.images.{name}/episode_{number:06d}.mp4"
            write_video(video, frames, table.rate_hz)
    table = tables[0]
    features = {
        key: {"dtype": "float32", "shape": [len(names)], "names": names}
        for key, names in (("observation.state", table.names), ("action", table.command_names))
    }
    for name in table.cameras:
        features[f"observation.images.{name}"] = {"dtype": "video", "shape": [*SIZE[::-1], 3]}
    info = {
        "codebase_version": "v2.1",
        "fps": table.rate_hz,
        "total_episodes": len(list(root.glob("data/*/*.parquet"))),
        "chunks_size": 1000,
        "data_path": "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet",
        "video_path": "videos/{video_key}/episode_{episode_index:06d}.mp4",
        "features": features,
    }
    (root / "meta").mkdir(exist_ok=True)
    (root / "meta/info.json").write_text(json.dumps(info))
    return root
