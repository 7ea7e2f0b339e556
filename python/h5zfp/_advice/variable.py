"""An array as the rules see it, wherever it is stored."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._access.fills import Attributes, in_type
from .meaning import Meaning
from .samples import Sample
from .slabs import SLAB_BYTES, Parts, Slab, all_of, joined, parts_of, slabs_of
from .slices import Axes, cuts_of, rough_axes
from .survey import Survey


@dataclasses.dataclass
class Variable:
    """Its values are read only when a rule needs them, and then once."""

    array: Any
    """Anything with a shape, a dtype and slicing."""
    attributes: Attributes = dataclasses.field(default_factory=dict)
    fill: Sequence[Any] = ()
    """HDF5's fill value, which pads the chunks at the edges, if there will be one other than 0. It may be NaN."""
    missing: Sequence[Any] = ()
    """Missing values that neither `fill` nor the attributes give."""
    mark: str | None = None
    """What marks it as no data, if anything does; see `marks`."""
    written: Sequence[Slab] | None = None
    """The chunks that hold values, if some others do not."""
    read: Callable[[Any, list[Slab]], Parts] = parts_of
    """Reads slabs of the array."""

    @functools.cached_property
    def meaning(self) -> Meaning:
        return Meaning.of(self.attributes, self.array.dtype, [*in_type(self.fill, self.array.dtype), *self.missing])

    @functools.cached_property
    def sample(self) -> Sample:
        return Sample(self.array, None, self.fill, self.written or None)

    @functools.cached_property
    def rough(self) -> Axes:
        return rough_axes(self.sample.boxes, self.array.shape)

    @functools.cached_property
    def survey(self) -> Survey:
        return Survey(self.array.shape, self.meaning, cuts_of(self.array.shape, self.rough), self.parts())

    def parts(self) -> Parts:
        if self.written is not None:
            return self.read(self.array, joined(self.written, SLAB_BYTES // self.array.dtype.itemsize))
        if self.sample.slabs == [all_of(self.array.shape)]:
            return zip(self.sample.slabs, self.sample.boxes, strict=True)
        return self.read(self.array, list(slabs_of(self.array)))

    def is_monotonic(self) -> bool:
        """Whether it has one axis longer than 1, along which the values that are there never rise or never fall."""
        if sum(size > 1 for size in self.array.shape) != 1:
            return False
        rises, falls, last = False, False, np.empty(0, self.array.dtype)
        for _, values in self.parts():
            line = np.concatenate([last, values[self.meaning.is_present(values)]])
            rises = rises or bool(np.any(line[1:] > line[:-1]))
            falls = falls or bool(np.any(line[1:] < line[:-1]))
            if rises and falls:
                return False
            last = line[-1:]
        return rises or falls
