"""Reads LeRobot datasets of versions 2.0, 2.1 and 3.0, without LeRobot."""

import json
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field, ValidationError

from rig.errors import RigError, import_extra
from rig.exchange.inside import inside
from rig.exchange.video import Video
from rig.settings import problems
from rig.streams import MAX_VALUES, Rate, StreamSpec

INFO = Path("meta/info.json")
_VECTOR_CHANNELS = {"observation.state": "state", "action": "command"}


class Feature(BaseModel):
    dtype: str
    shape: list[int] = []
    names: Any = None
    units: Any = None
    info: dict[str, Any] | None = None

    def columns(self) -> list[str]:
        """Names come as a list, a list in a list, or under "motors"; some are absent or wrong."""
        count, names = math.prod(self.shape), self.names
        if not 0 < count <= MAX_VALUES:
            raise RigError(f"a feature of shape {self.shape} is not 1 to {MAX_VALUES} numbers")
        if isinstance(names, dict):
            names = list(names.values()) if all(map(np.iterable, names.values())) else list(names)
        flat = [
            str(name)
            for item in (names if isinstance(names, list) else [])
            for name in (item if isinstance(item, list) else [item])
        ]
        return flat if len(set(flat)) == len(flat) == count else [f"j{i}" for i in range(count)]


class Info(BaseModel):
    codebase_version: str
    fps: Rate
    features: dict[str, Feature]
    data_path: str
    video_path: str | None = None
    chunks_size: int = Field(default=1000, gt=0)
    robot_type: str | None = None
    total_episodes: int = Field(default=0, le=10**7)


class Dataset:
    def __init__(self, root: Path) -> None:
        self.root = root.resolve()
        with self.explained(INFO):
            self.info = Info.model_validate_json(inside(root, INFO).read_text(encoding="utf-8-sig"))
        if not re.fullmatch(r"v(2\.\d+|3\.0)", self.info.codebase_version):
            raise RigError(
                f"{root} is a LeRobot dataset of version {self.info.codebase_version!r}; "
                "convert it to v2.1 or v3.0"
            )
        self.is_v3 = self.info.codebase_version == "v3.0"
        self.keys: dict[str, str] = {}
        """LeRobot's key for each channel: the cameras, `state` and `command`."""
        for key, feature in self.info.features.items():
            if feature.dtype in ("video", "image"):
                channel = re.sub(
                    r"[^A-Za-z0-9_-]", "_", re.sub(r"^observation\.images?\.", "", key)
                )
            elif not (channel := _VECTOR_CHANNELS.get(key, "")):
                continue
            if self.keys.setdefault(channel, key) != key:
                raise RigError(
                    f"{key!r} and {self.keys[channel]!r} would both be the channel {channel!r}; "
                    "rename one in the dataset"
                )

    def episode(self, number: int, entry: dict[str, Any] | None = None) -> Episode:
        """`entry` is the episode's row of `entries`, if that is at hand."""
        entry = entry or self.entries().get(number) if self.is_v3 else {}
        if entry is None:
            raise RigError(
                f"{self.root} lists no episode {number} in meta/episodes; choose another"
            )
        with self.explained("meta"):
            path = self.locate(self.info.data_path, number, entry, "data")
        if not path.is_file():
            raise RigError(
                f"episode {number} is not in {self.root}: there is no "
                f"{path.relative_to(self.root)}; choose another episode, or fetch that file"
            )
        vectors = [key for key in _VECTOR_CHANNELS if key in self.info.features]
        with self.explained(path):
            rows = _rows(path, number).sort_by("frame_index")
            times_s = np.array(rows["timestamp"].to_pylist(), np.float64).reshape(-1)
            if not len(rows) or not np.isfinite(times_s).all():
                raise ValueError(f"episode {number} has no rows, or a row without a time")
            values = {
                key: np.array(rows[key].to_pylist(), np.float64).reshape(
                    len(rows), len(self.info.features[key].columns())
                )
                for key in vectors
            }
        times_ns = np.rint(times_s * 1e9).astype(np.int64)
        return Episode(self, number, entry, times_ns, values, rows)

    def locate(self, template: str, number: int, entry: dict[str, Any], prefix: str) -> Path:
        """The file that a path template names for an episode. It is never outside the dataset."""
        fields: dict[str, Any] = {"video_key": prefix.removeprefix("videos/")}
        if self.is_v3:
            fields |= {name: entry[f"{prefix}/{name}"] for name in ("chunk_index", "file_index")}
        else:
            fields |= {"episode_index": number, "episode_chunk": number // self.info.chunks_size}
        return inside(self.root, template.format(**fields))

    def entries(self) -> dict[int, dict[str, Any]]:
        """Each listed episode's tasks and length; in v3.0, also where it lies in shared files."""
        found: dict[int, dict[str, Any]] = {}
        pattern = "meta/episodes/*/*.parquet" if self.is_v3 else "meta/episodes.jsonl"
        for path in sorted(self.root.glob(pattern)):
            with self.explained(path):
                found |= {int(row["episode_index"]): row for row in self.records(path)}
        return found

    def records(self, path: Path) -> list[dict[str, Any]]:
        """The rows of a table under meta/, without their statistics."""
        inside(self.root, path.relative_to(self.root))
        if path.suffix == ".jsonl":
            lines = path.read_text(encoding="utf-8-sig").split("\n")
            return [json.loads(line) for line in lines if line.strip()]
        with _parquet().ParquetFile(path) as file:
            wanted = [name for name in file.schema_arrow.names if not name.startswith("stats/")]
            return list(file.read(wanted, use_threads=False).to_pylist())

    @contextmanager
    def explained(self, part: Path | str) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
            cause = repr(error)
            if isinstance(error, ValidationError):
                cause = "; ".join(problems(error, Info))
            raise RigError(
                f"{self.root / part} is not as LeRobot writes it ({cause:.300}); fetch it again"
            ) from None


@dataclass(frozen=True)
class Episode:
    dataset: Dataset
    number: int
    entry: dict[str, Any]
    times_ns: NDArray[np.int64]
    """The dataset's own timestamps. Row `i` goes with frame `i` of each video."""
    vectors: dict[str, NDArray[np.float64]]
    rows: Any
    """The whole table, in Arrow."""

    def open(self, channel: str) -> tuple[StreamSpec, Video | NDArray[np.float64]]:
        """A channel's declaration and its samples. Close a `Video` after reading from it."""
        info, key = self.dataset.info, self.dataset.keys[channel]
        if key in self.vectors:
            # LeRobot stores degrees, radians and percentages of range alike, and names no unit.
            names = info.features[key].columns()
            spec = StreamSpec(kind="joints", names=names, unit="unknown", rate_hz=info.fps)
            return spec, self.vectors[key]
        video = self._video(key)
        size: dict[str, Any] = {"width": video.width, "height": video.height}
        return StreamSpec(kind="color", role="state", rate_hz=info.fps, **size), video

    def video_path(self, key: str) -> Path:
        dataset, info = self.dataset, self.dataset.info
        if info.features[key].dtype != "video" or info.video_path is None:
            raise RigError(f"{key} is stored as separate images; only videos are read")
        with dataset.explained("meta"):
            return dataset.locate(info.video_path, self.number, self.entry, f"videos/{key}")

    def video(self, key: str) -> Video:
        """This episode's frames, however many there are."""
        dataset, path = self.dataset, self.video_path(key)
        with dataset.explained("meta"):
            # Half a frame early, so that rounding cannot move a frame across a boundary.
            ends, early_s = ("from", "to") if dataset.is_v3 else (), 0.5 / dataset.info.fps
            span_s = [self.entry[f"videos/{key}/{end}_timestamp"] - early_s for end in ends]
        if not path.is_file():
            raise RigError(f"the video of {key} in episode {self.number} is missing: {path}")
        return Video(path, *span_s)

    def _video(self, key: str) -> Video:
        if len(video := self.video(key)) < len(self.times_ns):
            raise RigError(
                f"{video.path} has {len(video)} frames for the {len(self.times_ns)} rows of "
                f"episode {self.number}"
            )
        return video


def _parquet() -> Any:
    return import_extra("pyarrow.parquet", "reading a LeRobot dataset", "lerobot")


def _rows(path: Path, episode: int) -> Any:
    only = [("episode_index", "=", episode)]
    return _parquet().read_table(path, filters=only, use_threads=False)
