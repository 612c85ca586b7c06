"""Reads LeRobot datasets of versions 2.0, 2.1 and 3.0, without LeRobot."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field, ValidationError

from rig.errors import RigError
from rig.exchange.video import Video
from rig.settings import problems
from rig.streams import Rate, StreamSpec

INFO = Path("meta/info.json")
_VECTOR_CHANNELS = {"observation.state": "state", "action": "command"}


class Feature(BaseModel):
    dtype: str
    shape: list[int] = []
    names: Any = None

    def columns(self) -> list[str]:
        """Names come as a list, a list in a list, or under "motors"; some are absent or wrong."""
        count, names = int(np.prod(self.shape)), self.names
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


class Dataset:
    def __init__(self, root: Path) -> None:
        self.root = root.resolve()
        with self.explained(INFO):
            self.info = Info.model_validate_json((root / INFO).read_text(encoding="utf-8-sig"))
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

    def episode(self, number: int) -> "Episode":
        entry = self._entry(number) if self.is_v3 else {}
        with self.explained("meta"):
            path = self.locate(self.info.data_path, number, entry, "data")
        if not path.is_file():
            raise RigError(
                f"episode {number} is not in {self.root}: there is no "
                f"{path.relative_to(self.root)}; choose another episode, or fetch that file"
            )
        vectors = [key for key in _VECTOR_CHANNELS if key in self.info.features]
        with self.explained(path):
            rows = _rows(path, number, ["frame_index", "timestamp", *vectors])
            rows = rows.sort_by("frame_index")
            times_s = np.array(rows["timestamp"].to_pylist(), np.float64).reshape(-1)
            if not len(rows) or not np.isfinite(times_s).all():
                raise ValueError(f"episode {number} has no rows, or a row without a time")
            values = {
                key: np.array(rows[key].to_pylist(), np.float64).reshape(
                    len(rows), len(self.info.features[key].columns())
                )
                for key in vectors
            }
        return Episode(self, number, entry, np.rint(times_s * 1e9).astype(np.int64), values)

    def locate(self, template: str, number: int, entry: dict[str, Any], prefix: str) -> Path:
        """The file that a path template names for an episode. It is never outside the dataset."""
        fields: dict[str, Any] = {"video_key": prefix.removeprefix("videos/")}
        if self.is_v3:
            fields |= {name: entry[f"{prefix}/{name}"] for name in ("chunk_index", "file_index")}
        else:
            fields |= {"episode_index": number, "episode_chunk": number // self.info.chunks_size}
        relative = Path(template.format(**fields))
        homes = [self.root]
        if self.root.parent.name == "snapshots":  # Hugging Face's cache links each file to a blob
            homes.append(self.root.parents[1] / "blobs")
        path = self.root / relative
        if relative.is_absolute() or not any(map(path.resolve().is_relative_to, homes)):
            raise RigError(
                f"{str(relative)!r} leads outside the dataset {self.root}; "
                f"move the file inside it and correct {INFO}"
            )
        return path

    def _entry(self, number: int) -> dict[str, Any]:
        """In v3.0, episodes share files, and a table says where each lies."""
        for path in sorted(self.root.glob("meta/episodes/*/*.parquet")):
            with self.explained(path):
                found: list[dict[str, Any]] = _rows(path, number, None).to_pylist()
            if found:
                return found[0]
        raise RigError(f"{self.root} lists no episode {number} in meta/episodes; choose another")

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

    def _video(self, key: str) -> Video:
        dataset, info, prefix = self.dataset, self.dataset.info, f"videos/{key}"
        if info.features[key].dtype != "video" or info.video_path is None:
            raise RigError(f"{key} is stored as separate images; only videos are read")
        with dataset.explained("meta"):
            path = dataset.locate(info.video_path, self.number, self.entry, prefix)
            # Half a frame early, so that rounding cannot move a frame across a boundary.
            ends = ("from", "to") if dataset.is_v3 else ()
            span_s = [self.entry[f"{prefix}/{end}_timestamp"] - 0.5 / info.fps for end in ends]
        if not path.is_file():
            raise RigError(f"the video of {key} in episode {self.number} is missing: {path}")
        video = Video(path, *span_s)
        if len(video) < len(self.times_ns):
            raise RigError(
                f"{path} has {len(video)} frames for the {len(self.times_ns)} rows of "
                f"episode {self.number}"
            )
        return video


def _rows(path: Path, episode: int, columns: list[str] | None) -> Any:
    try:
        import pyarrow.parquet as parquet
    except ImportError:
        raise RigError(
            "reading a LeRobot dataset needs pyarrow; install 'teleop-rig[lerobot]'"
        ) from None
    only = [("episode_index", "=", episode)]
    return parquet.read_table(path, columns=columns, filters=only, use_threads=False)
