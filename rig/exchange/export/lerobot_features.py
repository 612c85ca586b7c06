"""The features of a LeRobot dataset: their keys, and what `meta/info.json` says of each."""

import msgspec
from msgspec import Struct

from rig.exchange.export.depth import Quantization
from rig.exchange.export.label_columns import CONVENTIONS
from rig.exchange.export.layout import Layout
from rig.exchange.export.rows import Arrays
from rig.exchange.export.video import coded_size
from rig.streams import StreamSpec


class Feature(Struct, omit_defaults=True):
    dtype: str
    shape: list[int]
    names: list[str] | None
    units: list[str] = []
    streams: list[str] = []
    source: str | None = None
    convention: str | None = None
    info: dict[str, object] = {}


def vector_key(vector: str, layout: Layout) -> str:
    # Any other key under `observation.` would become an input of the policy.
    other = vector if vector in layout.features else f"extra.{vector}"
    return {"state": "observation.state", "action": "action"}.get(vector, other)


def video_keys(layout: Layout) -> dict[str, str]:
    """Returns the feature of each stream of images."""
    cameras = layout.cameras()
    return layout.video_keys or {name: f"observation.images.{cameras[name]}" for name in cameras}


def quantizations_of(layout: Layout) -> dict[str, Quantization]:
    own = {name: Quantization.covering(layout.specs[name]) for name in layout.images("depth")}
    return own | layout.quantizations


def _video_feature(spec: StreamSpec, fps: float) -> Feature:
    info: dict[str, object]
    if spec.kind == "depth":
        width, height, channels, codec, pix_fmt = spec.width, spec.height, 1, "hevc", "gray12le"
        info = {"is_depth_map": True} | msgspec.to_builtins(Quantization.covering(spec))
    else:
        width, height, channels, codec, pix_fmt = *coded_size(spec), 3, "h264", "yuv420p"
        info = {"video.is_depth_map": False}
    video = {"height": height, "width": width, "codec": codec, "pix_fmt": pix_fmt}
    video |= {"fps": fps, "channels": channels}
    info |= {f"video.{fact}": value for fact, value in video.items()} | {"has_audio": False}
    return Feature("video", [height, width, channels], ["height", "width", "channels"], info=info)


def features_of(layout: Layout, columns: Arrays, fps: float) -> dict[str, Feature]:
    features = {}
    for key, column in columns.items():
        names = list(layout.specs) if key.startswith("capture.stream_") else None
        features[key] = Feature(
            column.dtype.name, [column[0].size], names, convention=CONVENTIONS.get(key)
        )
    for vector in layout.vectors:
        key, described = (
            vector_key(vector, layout),
            msgspec.structs.asdict(layout.describe(vector)),
        )
        features[key] = msgspec.structs.replace(features[key], **described)
    for name, key in video_keys(layout).items():
        features[key] = _video_feature(layout.specs[name], fps)
    return features
