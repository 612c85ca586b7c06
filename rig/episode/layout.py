"""Names and record types of the episode format. docs/episode-format.md is its specification."""

import secrets
import struct
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rig.episode.names import STORE
from rig.episode.stream_metadata import Encoding

PRE_ROLL_NS = 500_000_000
WILD_STAMP_NS = 2 * 10**9
"""A timestamp this far from its sending is no time of capture."""
ABSENT = -(1 << 63)
"""In `device_ns` and `device_seq`, where the device gave none."""

CHUNK_SAMPLES: dict[Encoding, int] = {"h264": 5, "zstd": 1, "raw": 256}

Times = NDArray[np.int64]


class Lost(NamedTuple):
    """Samples that were not stored, by where they went."""

    device: int = 0
    bus: int = 0
    rejected: int = 0
    recorder: int = 0

    def plus(self, other: Lost) -> Lost:
        return Lost(*(min(a + b, 0xFFFFFFFF) for a, b in zip(self, other, strict=True)))


NONE_LOST = Lost()


class FrameStats(NamedTuple):
    """The measurements of a frame, taken before it was encoded."""

    brightness: float = 0.0
    highlight: float = 0.0
    motion: float = 0.0
    repeated: bool = False


# One sample apart from its value, as the journal and the live monitor get it.
ROW = np.dtype(
    [
        *((name, "<i8") for name in ("t_ns", "sent_ns", "arrival_ns")),
        *((name, "<i8") for name in ("seq", "device_ns", "device_seq")),
        ("lost", "<u4", len(Lost._fields)),
        *((name, "<f4") for name in ("brightness", "highlight", "motion")),
        ("repeated", "?"),
    ]
)
pack_row = struct.Struct("<6q4I3f?").pack
STORED_ROW = np.dtype([*ROW.descr, ("end_byte", "<i8"), ("crc32", "<u4")])
pack_place = struct.Struct("<qI").pack


PREVIEW_PERIOD_NS = 500_000_000
PREVIEW = np.dtype(
    [("t_ns", "<i8"), ("sharpness", "<f4"), ("motion_2", "<f4"), ("rgb", "u1", (24, 32, 3))]
)
"""What a colour camera showed, twice a second: enough to compare views without decoding."""


def preview_record(row: bytes, preview: bytes) -> bytes:
    """Returns a `PREVIEW` from a frame's `ROW` and what was measured of it; for most, nothing."""
    return preview and row[:8] + preview


def previews_key(stream: str) -> str:
    """Returns where the journal keeps a stream's previews among its rows."""
    return f"{stream}/previews"


def new_id(start_ns: int) -> str:
    started = time.strftime("%Y%m%d-%H%M%S", time.gmtime(start_ns // 10**9))
    return f"{started}-{secrets.token_hex(4)}"


def sealed_folder(data: Path, episode_id: str) -> Path:
    date = f"{episode_id[:4]}-{episode_id[4:6]}-{episode_id[6:8]}"
    return data / "episodes" / date / episode_id


def open_folder(data: Path) -> Path:
    """Returns the folder with `<id>/` and `<id>.journal` for each take that is not sealed yet."""
    return data / "open"


def chunk_file(array: str, dimensions: int) -> str:
    """Returns the path of an array's one chunk or shard, relative to the episode."""
    return f"{STORE}/{array}/c{'.0' * dimensions}"


def data_file(stream: str, sample_shape: tuple[int, ...]) -> str:
    return chunk_file(f"streams/{stream}/data", 1 + len(sample_shape))
