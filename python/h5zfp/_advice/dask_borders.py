"""Stored chunks that no two Dask chunks share. A shared one would be encoded again for each, and gain error."""

import itertools
import math
from collections.abc import Sequence

from .._zfp import BLOCK_SIDE
from .chunk_shapes import LONGEST_SIDES, coded_axes, rounded_up
from .slabs import Shape

# A tenth more padding is about as bad as a side that is three times too long or too short.
_PADDING_WEIGHT = 12


def common_unit(dask_chunks: Sequence[Sequence[int]]) -> Shape:
    """The largest box whose grid has a line wherever one Dask chunk meets the next."""
    units = []
    for lengths in dask_chunks:
        *borders, end = itertools.accumulate(filter(None, lengths))
        units.append(math.gcd(*borders) or end)
    return tuple(units)


def chunks_tiling(unit: Shape, best: Shape, shape: Shape) -> Shape:
    """The chunks nearest to the `best` among those that tile `unit`."""
    longest = LONGEST_SIDES[len(coded_axes(best))]
    return tuple(
        side if length == size or length % side == 0 else _divisor_near(side, length, longest)
        for side, length, size in zip(best, unit, shape, strict=True)
    )


def _divisor_near(side: int, length: int, longest: int) -> int:
    small = [divisor for divisor in range(1, math.isqrt(length) + 1) if length % divisor == 0]
    divisors = [*small, *(length // divisor for divisor in small)]

    def cost(divisor: int) -> float:
        padding = rounded_up(divisor, BLOCK_SIDE) / divisor
        return abs(math.log(divisor / side)) + _PADDING_WEIGHT * math.log(padding)

    return min((divisor for divisor in divisors if divisor <= longest), key=cost)
