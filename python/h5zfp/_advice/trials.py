"""Encodes values in memory, to learn what a compression would do to them."""

import contextlib
import functools
import io
from collections.abc import Iterator, Sequence
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from .._access.chunk_codec import ChunkCodec
from .._access.direct import read, write
from .._zfp import FILTER_ID, Zfp
from .slabs import Shape


@contextlib.contextmanager
def trial_dataset(
    compression: Zfp, dtype: Any, chunks: Shape, fill: Sequence[Any] = (), shape: Shape | None = None
) -> Iterator[h5py.Dataset]:
    """A dataset in memory, of one chunk by default. Raises the filter's refusal, if it has one."""
    with h5py.File(io.BytesIO(), "w", rdcc_nbytes=0) as file:
        shape = shape or chunks
        options = {"chunks": chunks, "maxshape": tuple(map(max, shape, chunks)), "fillvalue": fill[0] if fill else None}
        yield file.create_dataset("trial", shape, dtype, **options, **compression)


def encoded_bytes(values: NDArray[Any], compression: Zfp, fill: Sequence[Any]) -> int:
    """What the values take as one chunk."""
    native = np.ascontiguousarray(values, values.dtype.newbyteorder("="))
    return len(_codec(compression, native.dtype, native.shape, _bits(fill, native.dtype)).encode(native))


def has_room(compression: Zfp, dtype: np.dtype[Any], fill: Sequence[Any], chunks: Shape) -> bool:
    """Whether the filter's header can hold the options and the missing values. Raises any other refusal."""
    try:
        _codec(compression, dtype, chunks, _bits(fill, dtype))
    except ValueError as error:
        if "no room" not in str(error):
            raise
        return False
    return True


def read_back(values: NDArray[Any], compression: Zfp, chunks: Shape, fill: Sequence[Any]) -> NDArray[Any]:
    with trial_dataset(compression, values.dtype, chunks, fill, values.shape) as trial:
        write(trial, values)
        return np.asarray(read(trial))


def _bits(fill: Sequence[Any], dtype: np.dtype[Any]) -> bytes:
    return np.array(fill, dtype).tobytes()


# A file of many datasets has many that are alike, and making a trial dataset takes longer than encoding a small one.
@functools.lru_cache(64)
def _codec(compression: Zfp, dtype: np.dtype[Any], chunks: Shape, fill: bytes) -> ChunkCodec:
    with trial_dataset(compression, dtype, chunks, list(np.frombuffer(fill, dtype))) as trial:
        return ChunkCodec(trial.id.get_create_plist().get_filter_by_id(FILTER_ID)[1])
