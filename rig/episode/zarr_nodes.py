"""Zarr v3 metadata and shard indexes for arrays whose bytes were appended as they came."""

import json
from typing import Any

import google_crc32c
import numpy as np
from numcodecs import Zstd
from numpy.typing import NDArray

from rig.episode.layout import CHUNK_SAMPLES, Times, chunk_file
from rig.episode.names import STORE
from rig.episode.stream_metadata import Encoding

Files = dict[str, bytes]
"""Content by path, relative to the episode."""

ZSTD = Zstd(level=1, checksum=True)
_BYTES = {"name": "bytes", "configuration": {"endian": "little"}}
_CODECS: dict[Encoding, list[dict[str, Any]]] = {
    "h264": [{"name": "rig.h264"}],
    "zstd": [_BYTES, {"name": "zstd", "configuration": {"level": 1, "checksum": True}}],
    "raw": [_BYTES],
}


def metadata_file(node: str) -> str:
    return "/".join(filter(None, (STORE, node, "zarr.json")))


def _node(node: str, node_type: str, **fields: Any) -> Files:
    document = {"zarr_format": 3, "node_type": node_type, **fields}
    return {metadata_file(node): json.dumps(document).encode()}


def group(node: str, attributes: dict[str, Any] | None = None) -> Files:
    return _node(node, "group", attributes=attributes or {})


def _array(
    node: str, shape: tuple[int, ...], dtype: str, rows: int, codecs: list[dict[str, Any]]
) -> Files:
    return _node(
        node,
        "array",
        shape=shape,
        data_type=dtype,
        chunk_grid={"name": "regular", "configuration": {"chunk_shape": (rows, *shape[1:])}},
        chunk_key_encoding={"name": "default", "configuration": {"separator": "."}},
        fill_value=False if dtype == "bool" else 0,
        codecs=codecs,
    )


def column(node: str, values: NDArray[Any]) -> Files:
    """A whole small array, as one compressed chunk."""
    files = _array(node, values.shape, values.dtype.name, max(1, len(values)), _CODECS["zstd"])
    if len(values):
        files[chunk_file(node, values.ndim)] = bytes(ZSTD.encode(np.ascontiguousarray(values)))
    return files


def sharded(node: str, shape: tuple[int, ...], dtype: str, encoding: Encoding) -> Files:
    """The metadata of an array that is one shard."""
    per_chunk = CHUNK_SAMPLES[encoding]
    sharding = {
        "chunk_shape": (per_chunk, *shape[1:]),
        "codecs": _CODECS[encoding],
        "index_codecs": [_BYTES, {"name": "crc32c"}],
        "index_location": "end",
    }
    rows = max(1, -(-shape[0] // per_chunk)) * per_chunk
    codec = {"name": "sharding_indexed", "configuration": sharding}
    return _array(node, shape, dtype, rows, [codec])


def shard_ending(end_bytes: Times, encoding: Encoding) -> bytes:
    """What makes a shard of samples laid end to end: padding for a raw chunk, then the index."""
    per_chunk, count = CHUNK_SAMPLES[encoding], len(end_bytes)
    if not count:
        padding, entries = b"", np.full(2, 2**64 - 1, "<u8")  # Zarr's mark of an empty chunk
    else:
        padding = bytes(-count % per_chunk * int(end_bytes[0]) if encoding == "raw" else 0)
        ends = np.append(end_bytes[per_chunk - 1 : -1 : per_chunk], end_bytes[-1] + len(padding))
        sizes = np.diff(ends, prepend=0)
        entries = np.stack([ends - sizes, sizes], axis=1).astype("<u8")
    index = entries.tobytes()
    return padding + index + int(google_crc32c.value(index)).to_bytes(4, "little")
