"""`--like DATASET`: lays an episode out as a LeRobot dataset that exists already."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np
from numpy.typing import NDArray

from rig.catalog.row import CatalogRow
from rig.catalog.streams import Specs
from rig.errors import RigError
from rig.exchange.export.columns import Column, Vector, matched, streams_in
from rig.exchange.export.depth import SMALLEST_SIDE_PX, Quantization
from rig.exchange.export.layout import Layout, flat_name
from rig.exchange.export.lerobot_names import in_percent
from rig.exchange.export.options import Options
from rig.exchange.export.units import in_unit
from rig.exchange.export.video import VideoEncoding
from rig.exchange.lerobot_source import INFO, Dataset, Feature
from rig.storage.location import local
from rig.streams import MAX_SIDE_PX, PER_RADIAN, StreamSpec

_STATE = "observation.state"
_VECTORS = {_STATE: "state", "action": "action"}
_DERIVED = {
    *("timestamp", "frame_index", "episode_index", "index", "task_index"),
    *("next.done", "next.success", "source", "success", "intervention"),
}
_MOST_RAD = 7


def _state_range(root: Path, joints: int) -> NDArray[np.float64] | None:
    """Returns `[2, joints]`: the lowest and the highest values of a dataset's state."""
    try:
        if (root / "meta/stats.json").is_file():
            stats = [json.loads((root / "meta/stats.json").read_bytes())]
        else:
            lines = (root / "meta/episodes_stats.jsonl").read_bytes().splitlines()
            stats = [json.loads(line)["stats"] for line in lines]
        ends = np.array([own[_STATE][end] for own in stats for end in ("min", "max")], np.float64)
        return np.array([ends.min(axis=0), ends.max(axis=0)]).reshape(2, joints)
    except OSError, ValueError, LookupError, TypeError:
        return None


class Template:
    def __init__(self, address: str) -> None:
        root = local(address, "--like")
        if not (root / INFO).is_file():
            raise RigError(
                f"--like takes the folder of a LeRobot dataset, and {root} has no {INFO}"
            )
        self._dataset = Dataset(root)
        self._info = self._dataset.info
        self.format = "lerobot-v3" if self._dataset.is_v3 else "lerobot-v2.1"
        self._verbatim = json.loads((root / INFO).read_text(encoding="utf-8-sig"))["features"]
        state = self._info.features.get(_STATE)
        self._range = _state_range(root, len(state.columns())) if state else None
        self._joint_unit = self._unit_by_values()
        self._depth_keys = [
            key
            for key in self._info.features
            if any("is_depth_map" in flag and on for flag, on in self._video_info(key).items())
        ]

    def options(self, given: Options) -> Options:
        if not given.format.startswith("lerobot"):
            raise RigError(f"--like is for LeRobot's formats; give --format {self.format}")
        if given.sizes or given.rate_hz not in (None, self._info.fps):
            raise RigError("--like sets the rate and the sizes; leave out --rate and --size")
        if given.depth and not self._depth_keys:
            raise RigError("the dataset of --like has no depth; leave out --depth")
        return replace(given, rate_hz=self._info.fps, depth=bool(self._depth_keys))

    def _video_info(self, key: str) -> dict[str, object]:
        """Older datasets call it `video_info`."""
        older = self._verbatim[key].get("video_info")
        return (older if isinstance(older, dict) else {}) | (self._info.features[key].info or {})

    def require_same_meaning(self, own: Layout) -> None:
        """Refuses poses or changes where the dataset, as an export of ours, says otherwise."""
        for key, vector in _VECTORS.items():
            stated = self._verbatim[key]
            if "streams" in stated and stated.get("convention") != own.conventions.get(vector):
                raise RigError(
                    f"would differ in meaning from the dataset, whose {key} is "
                    f"{stated.get('convention', 'as recorded')}; give the --urdf, --flange and "
                    "--relative that made it"
                )

    def _unit_by_values(self) -> str | None:
        """LeRobot states no units, so the range of its state has to tell."""
        if self._range is None:
            return None
        arm = ["grip" not in name.lower() for name in self._info.features[_STATE].columns()]
        if not len(peaks := np.abs(self._range).max(axis=0)[arm]):
            return None
        if np.quantile(peaks, 0.7, method="nearest") <= _MOST_RAD:
            return "rad"
        # Percentages are cut off at 100, which an arm reaches when it is folded.
        return "%" if 99 <= peaks.max() <= 100 else "deg"

    def range_notes(self, export: Path) -> Iterator[str]:
        """Names the joints that seem to have another zero or unit in an export than here."""
        names = self._info.features[_STATE].columns()
        if self._range is None or (ours := _state_range(export, len(names))) is None:
            return
        for name, (low, high), (own_low, own_high) in zip(
            names, self._range.T, ours.T, strict=True
        ):
            reach = high - low
            if reach and (own_low > high or own_high < low or own_high - own_low > 10 * reach):
                yield (
                    f"{name} runs from {own_low:.3g} to {own_high:.3g}, and in the dataset from "
                    f"{low:.3g} to {high:.3g}; check that both have the same zero and unit"
                )

    def _in_its_unit(
        self, column: Column, stated: str, row: CatalogRow, assumed: str | None
    ) -> Column:
        if column.formula:
            return column
        unit, hint = stated, ""
        if stated in ("", "unknown"):
            unit, hint = (
                assumed or self._joint_unit or "",
                ", by its values; `--rename unknown=UNIT` overrules that",
            )
            # Small values do not prove radians where the names are LeRobot's, which has none.
            is_doubtful = unit == "rad" and not assumed and column.name.endswith(".pos")
            is_joint = column.unit in (*PER_RADIAN, "%", "unknown") and not column.is_gripper
            if not unit or is_doubtful or not is_joint:
                return column
        converted = in_unit(column, unit, row, assumed)
        if unit == "%" and converted.unit != unit and not column.is_gripper:
            converted = in_percent(column, row)
        if converted.unit != unit:
            raise RigError(
                f"has {column.name} in {converted.unit}, which cannot be converted to the "
                f"dataset's {unit}{hint}"
            )
        return converted

    def _vector(self, key: str, own: Vector, row: CatalogRow, assumed: str | None) -> Vector:
        feature = self._info.features[key]
        names = feature.columns()
        is_unnamed = names == [f"j{place}" for place in range(len(own))]
        if not (columns := matched(own, names) or (own if is_unnamed else None)):
            raise RigError(
                f"has {', '.join(column.name for column in own)} for {key}, and the dataset "
                f"{', '.join(names)}; map them with --rename OLD=NEW, or choose other streams with "
                "--state and --action"
            )
        if key not in _VECTORS:
            return columns
        stated = feature.units if np.shape(feature.units) == (len(names),) else [""] * len(names)
        return [
            self._in_its_unit(*pair, row, assumed) for pair in zip(columns, stated, strict=True)
        ]

    def _camera(self, key: str, own: Layout) -> tuple[str, StreamSpec, VideoEncoding]:
        feature, is_depth = self._info.features[key], key in self._depth_keys
        cameras = {
            name: camera
            for name, camera in own.cameras().items()
            if (own.specs[name].kind == "depth") == is_depth
        }
        wanted = re.sub(r"^observation\.(images?\.)?", "", key).replace(".", "_")
        stream = next((n for n in cameras if cameras[n] in (wanted, f"{wanted}_depth")), None)
        if not stream:
            raise RigError(
                f"has no camera {wanted}, only {', '.join(cameras.values()) or 'none'}; map one "
                f"with --rename OLD={wanted.removesuffix('_depth' * is_depth)}"
            )
        *_, height, width = feature.shape if feature.shape[0] in (1, 3) else feature.shape[:2]
        is_odd = not is_depth and (width % 2 or height % 2)
        if is_odd or not all(SMALLEST_SIDE_PX <= side <= MAX_SIDE_PX for side in (width, height)):
            raise RigError(f"cannot give {key} as a video of {width}x{height}")
        spec = own.specs[stream].model_copy(update={"width": width, "height": height})
        encoding = VideoEncoding.of(self._video_info(key))
        if is_depth and encoding[:2] != ("libx265", "gray12le"):
            raise RigError(f"cannot give {key}, as depth is written only in hevc with gray12le")
        return stream, spec, encoding

    def _quantization(self, key: str) -> Quantization:
        stated = {name: fact for name, fact in self._video_info(key).items() if fact is not None}
        try:
            return msgspec.convert(stated, Quantization)
        except ValueError as error:
            raise RigError(f"cannot give {key}, whose `info` is unsound: {error}") from None

    def _other_numbers(self, key: str, own: Layout) -> Vector:
        word = re.sub(r"^(observations?|extra)\.", "", key).replace(".", "_")
        if word in own.vectors.keys() - _VECTORS.values():
            return own.vectors[word]
        found = [
            vector
            for vector in own.vectors.values()
            if len(streams := streams_in(vector)) == 1
            and word in (flat_name(streams[0]), streams[0].partition("/")[2])
        ]
        if len(found) != 1:
            raise RigError(
                f"has no one stream for the dataset's {key}; name one with --rename "
                f"STREAM=DEVICE/{word}"
            )
        return found[0]

    def layout(self, own: Layout, row: CatalogRow, assumed: str | None) -> Layout:
        """Returns `own` with the dataset's features. `assumed` is the unit of unstated joints."""
        vectors, specs, keys, encodings = {}, {}, {}, {}
        for key, feature in self._info.features.items():
            if feature.dtype == "video" and len(feature.shape) == 3:
                name, spec, encoding = self._camera(key, own)
                specs[name], encodings[name], keys[name] = spec, encoding, key
            elif key in _DERIVED or key.startswith("capture."):
                continue
            elif _is_a_vector(feature):
                pool = (
                    own.vectors[_VECTORS[key]] if key in _VECTORS else self._other_numbers(key, own)
                )
                vectors[_VECTORS.get(key, key)] = self._vector(key, pool, row, assumed)
            else:
                raise RigError(f"cannot give {key}: --like writes videos and vectors of floats")
        if missing := [key for key in _VECTORS if _VECTORS[key] not in vectors]:
            raise RigError(f"cannot join a dataset without the feature {missing[0]}")
        specs |= {
            name: own.specs[name] for vector in vectors.values() for name in streams_in(vector)
        }
        if timed := self._info.features.get("capture.stream_t_ns"):
            if set(timed.columns()) != specs.keys():
                raise RigError(
                    f"has the streams {', '.join(specs)}, and the dataset's true times are of "
                    f"{', '.join(timed.columns())}; map them with --rename OLD=NEW"
                )
            specs = {name: specs[name] for name in timed.columns()}
        return replace(
            own,
            robot=self._info.robot_type,
            specs=specs,
            vectors=vectors,
            left_out=own.left_out
            | dict.fromkeys(_dropped(own, specs, vectors), "the dataset lacks it"),
            video_keys=keys,
            encodings=encodings,
            quantizations={
                n: self._quantization(k) for n, k in keys.items() if k in self._depth_keys
            },
            features=self._verbatim,
        )


def _is_a_vector(feature: Feature) -> bool:
    return feature.dtype in ("float32", "float64") and len(feature.shape) == 1


def _dropped(own: Layout, specs: Specs, vectors: dict[str, Vector]) -> list[str]:
    kept = {(column.stream, column.place) for vector in vectors.values() for column in vector}
    return [name for name in own.specs if name not in specs] + [
        f"{column.name} of {column.stream}"
        for vector in own.vectors.values()
        for column in vector
        if column.stream in specs
        and not own.conventions
        and (column.stream, column.place) not in kept
    ]
