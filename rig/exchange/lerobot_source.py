"""Reads LeRobot datasets of versions 2.0, 2.1 and 3.0, without LeRobot."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from string import Formatter
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, BeforeValidator, Field, ValidationError

from rig.errors import RigError
from rig.exchange import lerobot_tables as tables
from rig.exchange.inside import inside
from rig.exchange.source_errors import UnsupportedError
from rig.exchange.video import Video
from rig.settings import problems
from rig.streams import MAX_RATE_HZ, MAX_VALUES, StreamSpec

INFO = Path("meta/info.json")
_VECTOR_CHANNELS = {"observation.state": "state", "action": "command"}
_FIELDS = "episode_index", "episode_chunk", "chunk_index", "file_index", "total_episodes"

type Entry = Mapping[str, object]
"""An episode's row of meta/episodes. Most of its keys contain the name of a feature."""


def _as_list(value: object) -> object:
    return [value] if isinstance(value, int) else value or []


def _as_table(value: object) -> object:
    return value if isinstance(value, dict) else {}


def _as_text(value: object) -> object:
    return ", ".join(map(str, value)) if isinstance(value, list) else str(value) if value else None


class Feature(BaseModel):
    dtype: str = ""
    shape: Annotated[list[int], BeforeValidator(_as_list)] = []
    names: Any = None
    units: Any = None
    info: Annotated[dict[str, object], BeforeValidator(_as_table)] = {}
    video_info: Annotated[dict[str, object], BeforeValidator(_as_table)] = {}
    """Where v2.0 has `info`."""

    def fact(self, name: str) -> object:
        facts = self.video_info | self.info
        return facts.get(f"video.{name}", facts.get(name))

    @property
    def is_depth(self) -> bool:
        flags = (*self.info.items(), *self.video_info.items())
        return any(value for flag, value in flags if flag.endswith("is_depth_map"))

    def stated_names(self) -> list[str]:
        """Names come as a list, a list in a list, by group, or each with its column's number."""
        names = self.names
        if isinstance(names, dict) and all(isinstance(own, list) for own in names.values()):
            flat = [str(name) for own in names.values() for name in own]
            if len(set(flat)) == len(flat):
                return flat
            return [f"{group}_{name}" for group, own in names.items() for name in own]
        if isinstance(names, dict):
            is_numbered = all(isinstance(place, int) for place in names.values())
            return sorted(names, key=names.__getitem__) if is_numbered else list(names)
        return [
            str(name)
            for item in (names if isinstance(names, list) else [])
            for name in (item if isinstance(item, list) else [item])
        ]

    def columns(self) -> list[str]:
        """The names, or numbers where they are absent or do not fit the shape."""
        count, names = math.prod(self.shape), self.stated_names()
        if not 0 < count <= MAX_VALUES:
            raise RigError(f"a feature of shape {self.shape} is not 1 to {MAX_VALUES} numbers")
        return names if len(set(names)) == len(names) == count else [f"j{i}" for i in range(count)]


class Info(BaseModel):
    codebase_version: Annotated[str, BeforeValidator(str)]
    fps: float = Field(ge=0.001, le=MAX_RATE_HZ)
    features: dict[str, Feature]
    data_path: str = Field(max_length=1000)
    video_path: str | None = Field(default=None, max_length=1000)
    chunks_size: Annotated[int, BeforeValidator(lambda size: size or 1000), Field(gt=0)] = 1000
    robot_type: Annotated[str | None, BeforeValidator(_as_text)] = None
    total_episodes: Annotated[int, BeforeValidator(lambda n: n or 0), Field(le=10**7)] = 0


def whole_number(value: object) -> int | None:
    """A merge through pandas leaves floats where there were integers."""
    is_whole = isinstance(value, int | float) and 0 <= value < 2**53 and value == int(value)
    return int(value) if is_whole else None  # type: ignore[call-overload]


class Dataset:
    def __init__(self, root: Path) -> None:
        self.root = root.resolve()
        stated = tables.read_json(inside(root, INFO))
        version = str(stated.get("codebase_version")) if isinstance(stated, dict) else ""
        if not re.fullmatch(r"v?[23](\.\d+)*", version):
            raise UnsupportedError(
                f"{root} is a LeRobot dataset of version {version!r:.20}",
                "convert it to v2.1 or v3.0",
            )
        try:
            self.info = Info.model_validate(stated)
        except ValidationError as error:
            raise self._malformed("; ".join(problems(error, Info))) from None
        data_path = self.info.data_path
        # Some writers give one version's number to the other's layout.
        self.is_v3 = "{file_index" in data_path or (
            version.lstrip("v") >= "3" and "{episode_index" not in data_path
        )

    def _malformed(self, cause: str) -> RigError:
        return RigError(f"{self.root / INFO} is not as LeRobot writes it ({cause:.300})")

    @property
    def keys(self) -> dict[str, str]:
        """LeRobot's key for each channel: the cameras, `state` and `command`."""
        keys: dict[str, str] = {}
        for key, feature in self.info.features.items():
            if feature.dtype in ("video", "image"):
                name = re.sub(r"^observation\.images?\.", "", key)
                channel = re.sub(r"[^A-Za-z0-9_-]", "_", name)
            elif not (channel := _VECTOR_CHANNELS.get(key, "")):
                continue
            if keys.setdefault(channel, key) != key:
                raise RigError(
                    f"{key!r} and {keys[channel]!r} would both be the channel {channel!r}",
                    "rename one in the dataset",
                )
        return keys

    def template_parts(self, template: str) -> list[tuple[str, str | None, str]]:
        """Returns each piece of plain text, with the field after it and that field's format."""
        try:
            parts = [
                (text, name, form or "") for text, name, form, _ in Formatter().parse(template)
            ]
        except ValueError:
            raise self._malformed(f"the braces of {template!r} do not match") from None
        for _, name, form in parts:
            forms = "s?" if name == "video_key" else r"(0?>?\d\d?)?d?"
            if name not in (None, "video_key", *_FIELDS) or not re.fullmatch(forms, form):
                raise self._malformed(f"a path has the unknown field {{{name}:{form}}}")
        if "\0" in template:
            raise self._malformed("a path has a null character")
        return parts

    def locate(self, template: str, number: int, entry: Entry, prefix: str) -> Path:
        """The file that a path template names for an episode. It is never outside the dataset."""
        chunk = whole_number(entry.get(f"{prefix}/chunk_index"))
        chunk = number // self.info.chunks_size if chunk is None else chunk
        file = whole_number(entry.get(f"{prefix}/file_index"))
        key = prefix.removeprefix("videos/")
        values = number, chunk, chunk, file, self.info.total_episodes
        fields: dict[str | None, object] = {None: "", "video_key": key}
        fields.update(zip(_FIELDS, values, strict=True))
        parts = self.template_parts(template)
        if any(fields[name] is None for _, name, _ in parts):
            raise RigError(
                f"meta/episodes does not say which file holds {prefix} of episode {number}"
            )
        return inside(
            self.root, "".join(text + format(fields[name], form) for text, name, form in parts)
        )

    def entries(self) -> dict[int, Entry]:
        """Each listed episode's tasks and length; in v3.0, also where it lies in shared files."""
        listed = sorted(self.root.glob("meta/episodes/**/[!.]*.parquet")) if self.is_v3 else []
        rows = [
            row for path in listed or [Path("meta/episodes.jsonl")] for row in self.records(path)
        ]
        numbered = ((whole_number(row.get(tables.EPISODE)), row) for row in rows)
        return {number: row for number, row in numbered if number is not None}

    def records(self, path: Path) -> list[dict[str, object]]:
        """The rows of a table under meta/; none if it is absent."""
        file = inside(self.root, (self.root / path).relative_to(self.root))
        return tables.read_records(file) if file.exists() else []

    def video_path(self, number: int, entry: Entry, key: str) -> Path:
        if self.info.video_path is None:
            raise RigError(f"{INFO} has no video_path")
        return self.locate(self.info.video_path, number, entry, f"videos/{key}")

    def episode(self, number: int) -> Episode:
        entry = self.entries().get(number) if self.is_v3 else {}
        if entry is None:
            raise RigError(
                f"{self.root} lists no episode {number} in meta/episodes", "choose another"
            )
        path = self.locate(self.info.data_path, number, entry, "data")
        if not path.is_file():
            raise RigError(
                f"episode {number} is not in {self.root}: there is no "
                f"{path.relative_to(self.root)}",
                "choose another episode, or fetch that file",
            )
        rows = in_frame_order(tables.read_rows(path, number))
        times_s = tables.scalars(rows["timestamp"]) if "timestamp" in rows.column_names else None
        if times_s is None or not len(rows) or not np.isfinite(times_s).all():
            raise RigError(f"episode {number} has no rows in {path}, or a row without a time")
        return Episode(self, number, entry, np.rint(times_s * 1e9).astype(np.int64), rows)


def frame_numbers(rows: tables.Table) -> NDArray[np.int64] | None:
    """Returns the column `frame_index`, if it gives each row a number of its own."""
    has_it = "frame_index" in rows.column_names
    numbers = tables.whole_numbers(rows["frame_index"]) if has_it else None
    return numbers if numbers is not None and len(np.unique(numbers)) == len(numbers) else None


def in_frame_order(rows: tables.Table) -> tables.Table:
    numbers = frame_numbers(rows)
    is_sorted = numbers is None or (np.diff(numbers) > 0).all()
    return rows if numbers is None or is_sorted else rows.take(np.argsort(numbers))


def video_span_s(entry: Entry, key: str) -> tuple[float, float] | None:
    """Returns where an episode lies in a video that it shares with others."""
    from_s, to_s = (entry.get(f"videos/{key}/{end}_timestamp") for end in ("from", "to"))
    if not isinstance(from_s, int | float) or not 0 <= from_s < 1e8:
        return None
    return from_s, to_s if isinstance(to_s, int | float) and 0 <= to_s < 1e8 else from_s


@dataclass(frozen=True)
class Episode:
    """An episode as `replay` plays it."""

    dataset: Dataset
    number: int
    entry: Entry
    times_ns: NDArray[np.int64]
    """The dataset's own timestamps. Row `i` goes with frame `i` of each video."""
    rows: tables.Table

    def open(self, channel: str) -> tuple[StreamSpec, Video | NDArray[np.float64]]:
        """A channel's declaration and its samples. Close a `Video` after reading from it."""
        info, key = self.dataset.info, self.dataset.keys[channel]
        if key in _VECTOR_CHANNELS:
            # LeRobot stores degrees, radians and percentages of range alike, and names no unit.
            names = info.features[key].columns()
            spec = StreamSpec(kind="joints", names=names, unit="unknown", rate_hz=info.fps)
            values = tables.cells(self.rows[key]) if key in self.rows.column_names else None
            if values is None or values[0].size != len(names):
                raise RigError(
                    f"the rows of episode {self.number} lack {len(names)} values of {key}"
                )
            return spec, values.astype(np.float64).reshape(len(values), -1)
        video = self._video(key)
        spec = StreamSpec(
            kind="color", role="state", rate_hz=info.fps, width=video.width, height=video.height
        )
        return spec, video

    def _video(self, key: str) -> Video:
        info = self.dataset.info
        if info.features[key].dtype != "video":
            raise RigError(f"{key} is stored as separate images; only videos are read")
        if not (path := self.dataset.video_path(self.number, self.entry, key)).is_file():
            raise RigError(f"the video of {key} in episode {self.number} is missing: {path}")
        # Half a frame early, so that rounding cannot move a frame across a boundary.
        span_s = [end_s - 0.5 / info.fps for end_s in video_span_s(self.entry, key) or ()]
        if len(video := Video(path, *span_s)) < len(self.times_ns):
            raise RigError(
                f"{video.path} has {len(video)} frames for the {len(self.times_ns)} rows of "
                f"episode {self.number}"
            )
        return video
