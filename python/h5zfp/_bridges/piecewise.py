"""Applies a function of single values to a large array, in place and on all cores."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._library import check, ffi, lib

# A piece and the function's copies of it stay in the last cache, yet take far longer than the calls that hold the GIL.
_PIECE_CELLS = 1 << 20
_PIECES_PER_SHARE = 2
# Memory is too slow to feed more.
_MOST_THREADS = 16


@dataclass(frozen=True)
class Piecewise:
    """Stands in for `function`, whose results have this type. It may overwrite its argument."""

    function: Callable[[NDArray[Any]], NDArray[Any]]
    dtype: np.dtype[Any]
    fills: tuple[Any, ...] = ()
    """The values that the function turns into NaN, if it does nothing else. That needs no copy."""

    def __call__(self, values: NDArray[Any]) -> NDArray[Any]:
        if values.size <= _PIECE_CELLS or not values.flags.carray:
            return self.function(values)
        result = values if values.dtype == self.dtype else np.empty(values.shape, self.dtype)
        source, target = values.reshape(-1), result.reshape(-1)

        def apply(share: range) -> None:
            for start in share:
                piece = slice(start, start + _PIECE_CELLS)
                if result is values and self.fills:
                    _mask(source[piece], self.fills)
                else:
                    target[piece] = self.function(source[piece])

        starts = range(0, values.size, _PIECE_CELLS)
        shares = [starts[first : first + _PIECES_PER_SHARE] for first in range(0, len(starts), _PIECES_PER_SHARE)]
        if (threads := min(_threads(), len(shares))) == 1:
            apply(starts)
        else:
            with ThreadPoolExecutor(threads, "h5zfp") as pool:
                list(pool.map(apply, shares))
        return result


def _mask(values: NDArray[Any], fills: tuple[Any, ...]) -> None:
    for fill in fills:
        np.copyto(values, np.nan, where=values == fill)


def _threads() -> int:
    # Any other thread is likely to be one of a pool, such as Dask's, that has the cores busy already.
    if threading.current_thread() is not threading.main_thread():
        return 1
    cpu = ffi.new("h5zfp_processor *")
    check(lib.h5zfp_get_cpu(cpu))
    return min(int(cpu.number), _MOST_THREADS)
