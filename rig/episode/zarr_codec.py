"""Lets zarr-python read colour arrays. Registered by entry point as `rig.h264`."""

import asyncio
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from zarr.abc.codec import ArrayBytesCodec
from zarr.core.array_spec import ArraySpec
from zarr.core.buffer import Buffer, NDBuffer

from rig.episode.h264 import Decoder


@dataclass(frozen=True)
class H264Codec(ArrayBytesCodec):
    is_fixed_size = False

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Self:
        return cls()

    def to_dict(self) -> dict[str, Any]:
        return {"name": "rig.h264"}

    def compute_encoded_size(self, input_byte_length: int, chunk_spec: ArraySpec) -> int:
        raise NotImplementedError("the size of an H.264 chunk depends on its content")

    def _decode_group(self, chunk_bytes: Buffer, chunk_spec: ArraySpec) -> NDBuffer:
        frames = np.zeros(chunk_spec.shape, np.uint8)  # the last chunk may hold fewer
        decoder = Decoder(width=frames.shape[2], height=frames.shape[1])
        for index, packet in enumerate(decoder.split(chunk_bytes.to_bytes())):
            frames[index] = decoder.decode([packet])
        return chunk_spec.prototype.nd_buffer.from_numpy_array(frames)

    async def _decode_single(self, chunk_data: Buffer, chunk_spec: ArraySpec) -> NDBuffer:
        return await asyncio.to_thread(self._decode_group, chunk_data, chunk_spec)

    async def _encode_single(self, chunk_data: NDBuffer, chunk_spec: ArraySpec) -> Buffer:
        raise PermissionError("a sealed episode is read-only; copy its frames to another array")
