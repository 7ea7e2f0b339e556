"""Zarr's registered codec `zfp`, as github.com/zarr-developers/zarr-extensions specifies it in `codecs/zfp`."""

import asyncio
import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from zarr.abc.codec import ArrayBytesCodec
from zarr.core.array_spec import ArraySpec
from zarr.core.buffer import Buffer, NDBuffer, cpu

from .._access.stream_codec import StreamCodec, checked_configuration
from .._arrays.view import view_of
from . import zarr_pipeline
from .zarr_rewrites import earlier_stream, guarded


@dataclass(frozen=True)
class Zfp(ArrayBytesCodec, zarr_pipeline.DecodesStreams):
    """A serializer whose chunks are plain zfp streams. It refuses a lossy write that would ruin values."""

    is_fixed_size = False

    configuration: tuple[tuple[str, Any], ...]

    def __init__(self, **configuration: Any) -> None:
        object.__setattr__(self, "configuration", tuple(checked_configuration(configuration).items()))

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> "Zfp":
        return cls(**data.get("configuration", {}))

    def to_dict(self) -> dict[str, Any]:
        return {"name": "zfp", "configuration": dict(self.configuration)}

    def compute_encoded_size(self, input_byte_length: int, chunk_spec: ArraySpec) -> int:
        raise NotImplementedError("the size of a zfp stream depends on its values")

    def stream_codec(self, chunk_spec: ArraySpec) -> StreamCodec:
        """Only here are a chunk's type and shape certain: a shard or a filter may come before this codec."""
        return StreamCodec(dict(self.configuration), chunk_spec.dtype.to_native_dtype(), chunk_spec.shape)

    async def decode(self, chunks_and_specs: Iterable[tuple[Buffer | None, ArraySpec]]) -> list[NDBuffer | None]:
        """Chunks that are alike are decoded in one call."""
        decoded: list[NDBuffer | None] = []
        for (is_stored, _), run in itertools.groupby(chunks_and_specs, lambda one: (one[0] is not None, one[1].shape)):
            chunks, specs = zip(*run, strict=True)
            decoded += await asyncio.to_thread(self._decode_alike, chunks, specs[0]) if is_stored else chunks
        return decoded

    def _decode_alike(self, chunks: Sequence[Buffer], spec: ArraySpec) -> list[NDBuffer]:
        codec, kind = self.stream_codec(spec), spec.prototype.nd_buffer
        streams = list(map(zarr_pipeline.on_host, chunks))
        if codec.is_direct and not issubclass(kind, cpu.NDBuffer):
            stack: Any = kind.empty((len(streams), *spec.shape), codec.dtype).as_ndarray_like()
            codec.decode_stack(streams, view_of(stack))
        else:
            stack = kind.from_numpy_array(codec.decode(streams)).as_ndarray_like()
        if codec.is_lossless:
            return [kind(stack[at, ...]) for at in range(len(streams))]
        return [guarded(kind, stack[at, ...], stream) for at, stream in enumerate(streams)]

    async def _encode_single(self, chunk_data: NDBuffer, chunk_spec: ArraySpec) -> Buffer:
        codec, values = self.stream_codec(chunk_spec), chunk_data.as_numpy_array()
        stream = await asyncio.to_thread(codec.encode, values, chunk_spec.fill_value, earlier_stream(chunk_data))
        return chunk_spec.prototype.buffer.from_bytes(stream)


zarr_pipeline.install()
