"""Reads arrays of the codec `zfp` straight into the result, many chunks at a time.

Zarr's own pipeline hands a codec one chunk at a time, and copies every decoded chunk into the result on one thread.
That copy is slower than the decoding on a few cores. Arrays of other codecs keep Zarr's pipeline.
"""

import abc
import asyncio
import dataclasses
import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import zarr
from numpy.typing import NDArray
from zarr.core.array_spec import ArraySpec
from zarr.core.buffer import Buffer, NDBuffer, cpu
from zarr.core.codec_pipeline import BatchedCodecPipeline
from zarr.core.common import concurrent_map
from zarr.registry import fully_qualified_name, get_pipeline_class, register_pipeline
from zarr.storage import StorePath

from .._access.stream_codec import Piece, StreamCodec
from .._arrays.view import View, view_of

Request = tuple[Any, ArraySpec, Any, Any, bool]
"""What gets a chunk's bytes, its description, the cells to take, their place in the result, and whether that is all."""

# Of decoded chunks. A batch is enough for every core or for a launch, and some are fetched while others are decoded.
_BATCH_BYTES = 128 << 20
_BATCHES_AT_ONCE = 4


class DecodesStreams(abc.ABC):
    """A serializer that this pipeline can go round."""

    @abc.abstractmethod
    def stream_codec(self, chunk_spec: ArraySpec) -> StreamCodec: ...


class Pipeline(BatchedCodecPipeline):
    @classmethod
    def from_codecs(cls, codecs: Iterable[Any], *, batch_size: int | None = None) -> Any:
        codecs = tuple(codecs)
        maker: Any = super() if codecs and isinstance(codecs[0], DecodesStreams) else BatchedCodecPipeline
        return maker.from_codecs(codecs, batch_size=batch_size)

    async def read(self, batch_info: Iterable[Request], out: NDBuffer, drop_axes: tuple[int, ...] = ()) -> Any:
        requests = list(batch_info)
        codec = self._direct_codec(requests, out)
        if codec is None:
            return await super().read(requests, out, drop_axes)
        count = max(1, _BATCH_BYTES // (math.prod(codec.shape) * codec.dtype.itemsize))
        batches = [(requests[start : start + count], codec, out) for start in range(0, len(requests), count)]
        found = await concurrent_map(batches, self._read_directly, _BATCHES_AT_ONCE)
        return tuple({"status": "present" if is_stored else "missing"} for batch in found for is_stored in batch)

    def _direct_codec(self, requests: Sequence[Request], out: NDBuffer) -> StreamCodec | None:
        """None if the cells are not boxes of like chunks, or need a conversion."""
        if not requests or not all(map(_is_box, requests)) or len({spec.shape for _, spec, *_ in requests}) > 1:
            return None
        assert isinstance(self.array_bytes_codec, DecodesStreams)
        codec = self.array_bytes_codec.stream_codec(requests[0][1])
        return codec if codec.is_direct and out.dtype == codec.dtype else None

    async def _read_directly(self, requests: Sequence[Request], codec: StreamCodec, out: NDBuffer) -> list[bool]:
        """Says of each chunk whether it is stored."""
        chunks = [(getter, spec) for getter, spec, *_ in requests]
        streams = await concurrent_map(chunks, self._stream, zarr.config.get("async.concurrency"))
        into, pieces = view_of(out.as_ndarray_like()), []
        for stream, (_, spec, cells, place, _) in zip(streams, requests, strict=True):
            if stream is None:
                out[place] = spec.fill_value
            else:
                pieces.append(_piece(stream, spec.shape, cells, place, into))
        await asyncio.to_thread(codec.decode_pieces, pieces, into)
        return [stream is not None for stream in streams]

    async def _stream(self, getter: Any, spec: ArraySpec) -> NDArray[np.uint8] | None:
        """The decoder takes streams from the host, even for a result on a GPU."""
        for_host = dataclasses.replace(spec, prototype=cpu.buffer_prototype)
        # A shard has been read already, and hands out its chunks only in that kind of buffer.
        chunk = await getter.get(for_host.prototype if isinstance(getter, StorePath) else spec.prototype)
        for codec in reversed(self.bytes_bytes_codecs):
            [chunk] = await codec.decode([(chunk, for_host)])
        return None if chunk is None else on_host(chunk)


def install() -> None:
    """Takes the place of Zarr's default pipeline. One that the user has chosen stays."""
    register_pipeline(Pipeline)
    if get_pipeline_class() is BatchedCodecPipeline:
        zarr.config.set({"codec_pipeline.path": fully_qualified_name(Pipeline)})


def on_host(chunk: Buffer) -> NDArray[np.uint8]:
    return np.ascontiguousarray(chunk.as_numpy_array())


def _is_box(request: Request) -> bool:
    _, _, cells, place, _ = request
    if not (isinstance(cells, tuple) and isinstance(place, tuple)):
        return False
    return all(isinstance(part, slice | int) for part in cells) and all(isinstance(part, slice) for part in place)


def _piece(stream: NDArray[np.uint8], shape: tuple[int, ...], cells: Any, place: Any, into: View) -> Piece:
    """The result has no axis for one of the chunk's that an integer picks."""
    picks = [range(side)[part] for side, part in zip(shape, cells, strict=True)]
    places = [range(size)[part] for size, part in zip(into.shape, place, strict=True)]
    # The library writes wherever it is told to.
    if [len(pick) for pick in picks if isinstance(pick, range)] != list(map(len, places)):
        raise ValueError(f"the cells {cells} of a chunk do not fit the place {place} of the result")
    offset = sum(axis.start * stride for axis, stride in zip(places, into.strides, strict=True))
    steps = (axis.step * stride for axis, stride in zip(places, into.strides, strict=True))
    strides = [next(steps) if isinstance(pick, range) else 0 for pick in picks]
    return Piece(
        stream, [pick if isinstance(pick, range) else range(pick, pick + 1) for pick in picks], offset, strides
    )
