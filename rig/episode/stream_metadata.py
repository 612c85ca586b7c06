"""The attributes of a stream's group. The defaults belong to the format, and never change."""

from functools import lru_cache
from typing import Any, Literal, Self

import msgspec
from msgspec import Struct

from rig.streams import Kind, PixelFormat, Role, StreamSpec, TimeSource

Encoding = Literal["h264", "zstd", "raw"]


class StoredSpec(Struct, frozen=True, kw_only=True):
    """A `StreamSpec` as it is stored. Format 1 leaves out the fields that have these defaults."""

    kind: Kind
    rate_hz: float | None = None
    role: Role | None = None
    drives: str | None = None
    optional: bool = False
    time_source: TimeSource = "publisher"
    latency_ms: float = 0.0
    names: list[str] = []
    unit: str | list[str] = ""
    width: int = 0
    height: int = 0
    format: PixelFormat = "rgb"
    scale_m: float | None = None
    limits: dict[str, tuple[float, float]] = {}
    urdf_limits: dict[str, tuple[float, float]] = {}

    @classmethod
    def of(cls, spec: StreamSpec) -> Self:
        return msgspec.convert(spec, cls, from_attributes=True)

    def to_spec(self) -> StreamSpec:
        return _spec_of(msgspec.msgpack.encode(self))


@lru_cache(maxsize=1024)  # a rig's episodes all have the same few
def _spec_of(stored: bytes) -> StreamSpec:
    fields = msgspec.structs.asdict(msgspec.msgpack.decode(stored, type=StoredSpec))
    # Not validated again: a config's rules may become stricter than an old episode.
    return StreamSpec.model_construct(**fields)


class StreamMetadata(Struct, frozen=True, kw_only=True):
    spec: StoredSpec
    encoding: Encoding = "raw"
    samples: int = 0
    info: dict[str, Any] = {}
    """What the device said of itself."""
    lost: dict[str, int] = {}
    lost_at_end: dict[str, int] = {}
    refused: int = 0
    heard_ns: int | None = None
    """When its publisher last sent a sample or a heartbeat."""
