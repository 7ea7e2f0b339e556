"""The codec `h5zfp` of numcodecs, and so of Zarr's format 2."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numcodecs.abc import Codec
from numcodecs.compat import ensure_contiguous_ndarray, ensure_ndarray

from .._access.chunk_codec import ChunkCodec


class ZfpCodec(Codec):
    """Reads the chunks of HDF5's ZFP filter, given the `cd_values` that a dataset stores. It writes lossless ones."""

    codec_id = "h5zfp"

    def __init__(self, cd_values: Iterable[int]) -> None:
        self._codec = ChunkCodec(cd_values)
        # numcodecs takes the public attributes as the configuration.
        self.cd_values = list(self._codec.cd_values)

    def encode(self, buf: Any) -> bytes:
        """Takes a chunk's array, or its values or their bytes in a row."""
        self._codec.check_lossless()
        values = ensure_ndarray(buf)
        if values.itemsize > 1:
            is_flat = values.ndim == 1 and values.nbytes == self._codec.value_bytes
            self._codec.check_layout(values.dtype, self._codec.sides if is_flat else values.shape)
            if values.dtype != self._codec.in_stored_order(values.dtype):
                raise ValueError(f"the cd_values are for the other byte order than that of {values.dtype.str}")
        # Zarr would lay the decoded values out in Fortran's order too, and cannot tell a codec so.
        if values.flags.f_contiguous and not values.flags.c_contiguous:
            raise ValueError("the chunk is in Fortran's order, and ZFP's chunks are in C's")
        return self._codec.encode(np.ascontiguousarray(values))

    def decode(self, buf: Any, out: Any = None) -> Any:
        """Gives the bytes of the values."""
        target = None if out is None else ensure_contiguous_ndarray(out)
        values = self._codec.decode(ensure_contiguous_ndarray(buf), target)
        return values if out is None else out
