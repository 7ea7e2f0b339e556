"""Keeps a write to a part of a lossy chunk from adding error to the rest.

Zarr decodes the chunk, copies it, assigns the new cells to the copy, and encodes that. It tells a codec nothing of
which cells are new. So lossy chunks are decoded into a kind of buffer that sees the assignment, and refuses it if it
cuts one of zfp's blocks. The buffer also carries its stream to the encoder, which keeps the code of all other blocks.
"""

import functools
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray
from zarr.core.buffer import NDBuffer

from .._zfp import BLOCK_SIDE


def guarded(kind: Any, values: Any, stream: NDArray[np.uint8]) -> NDBuffer:
    """A buffer of this kind, for the values that a stream has decoded to."""
    chunk = _guarded_kind(kind)(values)
    chunk.stream = stream
    return cast(NDBuffer, chunk)


def earlier_stream(chunk: NDBuffer) -> NDArray[np.uint8] | None:
    """The stream that a chunk was decoded from, if it was."""
    return getattr(chunk, "stream", None)


@functools.cache
def _guarded_kind(kind: Any) -> Any:
    class Guarded(kind):
        stream: NDArray[np.uint8] | None = None

        def copy(self) -> Any:
            return self._hand_on(super().copy())

        def transpose(self, axes: Any) -> Any:
            """Zarr's filter `transpose` undoes this before the chunk is encoded."""
            return self._hand_on(super().transpose(axes))

        def __setitem__(self, key: Any, value: Any) -> None:
            _check_whole_blocks(self.as_numpy_array(), key)
            super().__setitem__(key, value)

        def _hand_on(self, other: Any) -> Any:
            other.stream = self.stream
            return other

    return Guarded


def _check_whole_blocks(values: NDArray[Any], key: Any) -> None:
    """Cells that are still zero have not been written, or pad the chunk at the array's edge."""
    is_written = np.zeros(values.shape, bool)
    is_written[key] = True
    if np.any(_in_each_block(is_written) & _in_each_block(~is_written & (values != 0))):
        raise ValueError(
            f"this write covers only a part of some of zfp's blocks, which are {BLOCK_SIDE} cells along each axis, "
            "and a lossy mode would add error to their other cells. Write whole blocks, or use h5zfp.to_zarr"
        )


def _in_each_block(mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
    for axis, size in enumerate(mask.shape):
        mask = np.logical_or.reduceat(mask, range(0, size, BLOCK_SIDE), axis)
    return mask
