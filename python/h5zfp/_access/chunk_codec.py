"""The coding of single chunks, with no HDF5 and without the GIL."""

import operator
from collections.abc import Iterable
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from .._library import DamagedError, bytes_made_by, check, ffi, lib

# These are the places in zfp's header that docs/format.md gives.
_MAGIC = 0x0570667A
_TYPES = ("i4", "i8", "f4", "f8")
_SHAPE_SHIFT, _SHAPE_BITS = 4, 48


class ChunkCodec:
    """The codec for the words that a dataset stores as its filter's parameters."""

    def __init__(self, cd_values: Iterable[int]) -> None:
        self.cd_values = _words(cd_values)
        size = ffi.new("size_t *")
        try:
            check(lib.h5zfp_value_bytes(len(self.cd_values), self.cd_values, size))
        except (DamagedError, ValueError) as error:
            cause = f"the cd_values {list(self.cd_values)} are not the words that a ZFP dataset stores: {error}"
            raise ValueError(cause) from None
        self.value_bytes: int = size[0]

        self._order: Literal["<", ">"] = "<" if self.cd_values[1] == _MAGIC else ">"
        field = int.from_bytes(np.array(self.cd_values[2:4], f"{self._order}u4").tobytes(), "little")
        rank = (field >> 2 & 3) + 1
        width = _SHAPE_BITS // rank
        self.dtype = np.dtype(self._order + _TYPES[field & 3])
        self.sides = tuple((field >> _SHAPE_SHIFT + axis * width) % (1 << width) + 1 for axis in reversed(range(rank)))

    def check_layout(self, dtype: np.dtype[Any], shape: tuple[int, ...]) -> None:
        """Refuses chunks of another type or shape, whose bytes would be coded as nonsense."""
        is_same_kind = dtype.kind == "f" if self.dtype.kind == "f" else dtype.kind in "iu"
        if not is_same_kind or dtype.itemsize != self.dtype.itemsize or _long_sides(shape) != _long_sides(self.sides):
            raise ValueError(
                f"the cd_values are for {self.dtype.name} chunks of shape {self.sides}, not {dtype.name} {shape}"
            )

    def check_lossless(self) -> None:
        """Zarr pads chunks, encodes them again for each partial write, and hands codecs on to other arrays."""
        is_lossless = ffi.new("bool *")
        check(lib.h5zfp_is_lossless(len(self.cd_values), self.cd_values, is_lossless))
        if not is_lossless[0]:
            raise ValueError(
                "the codec h5zfp reads HDF5's chunks, and does not write them in a lossy mode, whose bound it could "
                "not keep. Use h5zfp.to_zarr, or call xarray's drop_encoding() to save the values exactly"
            )

    def in_stored_order(self, dtype: np.dtype[Any]) -> np.dtype[Any]:
        return dtype.newbyteorder(self._order)

    def decode(self, chunk: Any, out: NDArray[Any] | None = None) -> NDArray[Any]:
        """The bytes of a stored chunk's values, in `out` if that is given."""
        values = np.empty(self.value_bytes, np.uint8) if out is None else out
        source, target = ffi.from_buffer(chunk), ffi.from_buffer(values, require_writable=True)
        check(lib.h5zfp_decode_chunk(len(self.cd_values), self.cd_values, source, len(source), target, len(target)))
        return values

    def encode(self, values: Any) -> bytes:
        """What the filter would store for a buffer of values."""
        source = ffi.from_buffer(values)
        return bytes_made_by(lib.h5zfp_encode_chunk, len(self.cd_values), self.cd_values, source, len(source))


def _words(cd_values: Iterable[int]) -> tuple[int, ...]:
    try:
        words = tuple(map(operator.index, cd_values))
    except TypeError:
        raise TypeError(f"the cd_values {cd_values!r} are not a list of integers") from None
    if not all(0 <= word < 1 << 32 for word in words):
        raise ValueError(f"the cd_values {list(words)} are not all unsigned 32-bit words")
    return words


def _long_sides(shape: tuple[int, ...]) -> list[int]:
    return [side for side in shape if side > 1]
