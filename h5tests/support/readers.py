"""Compares what a `Reader` gives with an array."""

import numpy as np

from . import files
from .routes import random_selection


def device_of(route):
    return "cuda" if route.on_device else None


def crops_of(values, starts, shape):
    return np.stack([values[tuple(map(slice, start, start + shape))] for start in np.asarray(starts)])


def random_lists(random, shape):
    """A selection that has lists along some axes: in any order, with repeats, evenly spaced, or as flags."""

    def index(size):
        cells = random.integers(-size, size, random.integers(1, 7))
        return [slice(None), int(cells[0]), cells.tolist(), np.arange(0, size, 2), random.random(size) < 0.4][
            random.integers(5)
        ]

    return tuple(map(index, shape))


def picked(values, selection):
    """What a selection with an index for each axis takes, where each list selects along its own axis."""
    for axis, index in reversed(list(enumerate(selection))):
        values = values[(*[slice(None)] * axis, index)]
    return np.asarray(values)


def check(reader, values, route, random):
    """Compares some slices, some lists and a batch of crops."""

    def assert_reads(selection, expected):
        found = route.values(reader.read(selection, device=device_of(route)))
        assert files.same_bits(np.asarray(found), np.asarray(expected)), selection

    assert (reader.shape, reader.dtype) == (values.shape, values.dtype)
    for selection in [*(random_selection(random, values.shape) for _ in range(3)), ...]:
        assert_reads(selection, values[selection])
    selection = random_lists(random, values.shape)
    assert_reads(selection, picked(values, selection))
    shape = random.integers(1, np.add(values.shape, 1))
    starts = random.integers(0, values.shape - shape + 1, (random.integers(1, 6), values.ndim))
    found = route.values(reader.crops(starts, shape, device=device_of(route)))
    assert files.same_bits(found, crops_of(values, starts, shape))
