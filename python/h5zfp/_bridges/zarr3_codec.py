"""The codecs `h5zfp` and `numcodecs.h5zfp` of Zarr's format 3."""

import asyncio
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from zarr.abc.codec import ArrayBytesCodec, BytesBytesCodec
from zarr.core.array_spec import ArraySpec
from zarr.core.buffer import Buffer, NDBuffer

from .._access.chunk_codec import ChunkCodec
from . import zarr2_codec


@dataclass(frozen=True)
class _FilterChunks:
    """What both codecs know: their name in Zarr's metadata, and the words that the dataset stores."""

    registered_name: ClassVar[str]
    is_fixed_size = False

    cd_values: tuple[int, ...]

    def __init__(self, *, cd_values: Iterable[int]) -> None:
        object.__setattr__(self, "cd_values", ChunkCodec(cd_values).cd_values)

    def to_dict(self) -> dict[str, Any]:
        return {"name": self.registered_name, "configuration": {"cd_values": list(self.cd_values)}}

    def compute_encoded_size(self, input_byte_length: int, chunk_spec: ArraySpec) -> int:
        raise NotImplementedError("the size of a ZFP chunk depends on its values")


class ZfpCodec(_FilterChunks, ArrayBytesCodec):
    """A serializer that reads the chunks of HDF5's ZFP filter, given their `cd_values`. It writes lossless ones."""

    registered_name = "h5zfp"

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> "ZfpCodec":
        return cls(**data.get("configuration", {}))

    async def _decode_single(self, chunk_data: Buffer, chunk_spec: ArraySpec) -> NDBuffer:
        codec, dtype = self._codec_for(chunk_spec)
        values = await asyncio.to_thread(codec.decode, np.ascontiguousarray(chunk_data.as_numpy_array()))
        return chunk_spec.prototype.nd_buffer.from_numpy_array(values.view(dtype).reshape(chunk_spec.shape))

    async def _encode_single(self, chunk_data: NDBuffer, chunk_spec: ArraySpec) -> Buffer:
        codec, dtype = self._codec_for(chunk_spec)
        codec.check_lossless()
        chunk = await asyncio.to_thread(codec.encode, np.ascontiguousarray(chunk_data.as_numpy_array(), dtype))
        return chunk_spec.prototype.buffer.from_bytes(chunk)

    def _codec_for(self, chunk_spec: ArraySpec) -> tuple[ChunkCodec, np.dtype[Any]]:
        """Only here is a chunk's shape certain: a shard or a transposition may come before this codec."""
        codec, dtype = ChunkCodec(self.cd_values), chunk_spec.dtype.to_native_dtype()
        codec.check_layout(dtype, chunk_spec.shape)
        return codec, codec.in_stored_order(dtype)


class ZfpFilter(_FilterChunks, BytesBytesCodec):
    """The same from bytes to bytes. VirtualiZarr takes a filter of format 2 for such a codec, and turns it back."""

    registered_name = "numcodecs.h5zfp"

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> "ZfpFilter":
        return cls(cd_values=data.get("configuration", {}).get("cd_values"))

    def get_config(self) -> dict[str, Any]:
        """Its configuration in format 2."""
        return {"id": "h5zfp", "cd_values": list(self.cd_values)}

    async def _decode_single(self, chunk_data: Buffer, chunk_spec: ArraySpec) -> Buffer:
        values = await asyncio.to_thread(zarr2_codec.ZfpCodec(self.cd_values).decode, chunk_data.as_numpy_array())
        return chunk_spec.prototype.buffer.from_bytes(values)

    async def _encode_single(self, chunk_data: Buffer, chunk_spec: ArraySpec) -> Buffer:
        chunk = await asyncio.to_thread(zarr2_codec.ZfpCodec(self.cd_values).encode, chunk_data.as_numpy_array())
        return chunk_spec.prototype.buffer.from_bytes(chunk)
