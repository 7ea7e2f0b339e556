"""The ways between a dataset and an array: on the CPU, through the GPU to the host, and to the GPU's own memory."""

from dataclasses import dataclass

import h5py
import numpy as np

import h5zfp

from . import cuda, files


@dataclass(frozen=True)
class Route:
    backend: str
    on_device: bool

    def array(self, values):
        """A copy of `values` at this route's end."""
        return cuda.Array(values) if self.on_device else np.array(values)

    def view(self, array, index):
        return array.view(index) if self.on_device else index(array)

    def values(self, array):
        return cuda.download(array) if self.on_device else array

    def read(self, dataset, selection=..., **options):
        return self.values(h5zfp.read(dataset, selection, device="cuda" if self.on_device else None, **options))

    def write(self, dataset, values, selection=...):
        h5zfp.write(dataset, self.array(values), selection)

    def count(self, name="decoded_chunks"):
        return h5zfp.stats()[self.backend][name]

    def check(self, dataset, *selections):
        """Direct reads must equal h5py's. On the host, that includes their class and their byte order."""
        for selection in selections or [...]:
            found, expected = self.read(dataset, selection), dataset[selection]
            assert files.same_bits(np.asarray(found), np.asarray(expected)), selection
            assert self.on_device or (type(found), found.dtype) == (type(expected), expected.dtype)

    def check_file(self, path, *selections, **options):
        with h5py.File(path, **options) as file:
            self.check(file["v"], *selections)


ROUTES = {"cpu": Route("cpu", False), "gpu": Route("gpu", False), "device": Route("gpu", True)}


def random_selection(random, shape):
    def index(size):
        if random.random() < 0.2:
            return int(random.integers(-size, size))
        start, stop = sorted(map(int, random.integers(0, size + 2, 2)))
        forms = [slice(None), slice(start, stop + 1), slice(start - size - 2, None)]
        form = forms[random.integers(3)]
        return slice(form.start, form.stop, [None, None, 2, 3, 5, size][random.integers(6)])

    indices = [index(size) for size in shape]
    if random.random() < 0.3:
        first, last = sorted(random.integers(0, len(shape) + 1, 2))
        indices[first:last] = [...]
    return tuple(indices)


def random_layout(random):
    """A shape of 1 to 5 axes, and chunks that are long in at most 4 of them, and need not fit it."""
    rank = int(random.integers(1, 6))
    shape = tuple(map(int, random.integers(1, [0, 300, 40, 18, 10, 7][rank], rank)))
    chunks = [int(random.integers(max(2, size // 3), size + 3)) for size in shape]
    for axis in random.permutation(rank)[1:]:
        if random.random() < 0.25 or (min(chunks) > 1 and rank == 5):
            chunks[axis] = 1
    return shape, tuple(chunks)


def random_compression(random, dtype):
    bits = 8 * np.dtype(dtype).itemsize
    # This is H5Z-ZFP's precision mode, in which h5zfp would keep every bit of integers.
    limits = {"minbits": 1, "maxbits": 16657, "minexp": -1074}
    modes = [
        {"rate": float(random.uniform(bits / 2 if dtype[0] != "f" else 3, bits))},
        {"maxprec": bits - int(random.integers(2, 14)), **limits},
        {"accuracy": 0.01} if dtype[0] == "f" else {"maxprec": 64, **limits},
        {"reversible": True},
    ]
    return h5zfp.Zfp(**modes[random.integers(4)])
