"""Random mixes of h5py's calls and ours on one open file, against a NumPy model.

An exact case reopens nothing until the end, since that would hide any disagreement with HDF5's caches. It runs under
any h5py, and from a shell:  python -m h5tests.support.stateful FOLDER FIRST_SEED CASES [large]
"""

import itertools
import sys
from pathlib import Path

import h5py
import numpy as np

import h5zfp

from . import files
from .routes import random_selection

STEPS = 25
FILL = 7
# For each of HDF5's chunk indices: the file format, and the most that a 2-D dataset may grow to, in chunks.
INDICES = {
    "version 1 B-tree": ("earliest", (None, 3)),
    "version 1 B-tree, one chunk": ("earliest", (1, 1)),
    "single chunk": ("latest", (1, 1)),
    "fixed array": ("latest", (3, 2)),
    "extensible array": ("latest", (None, 2)),
    "extensible array, later axis": ("latest", (2, None)),
    "version 2 B-tree": ("latest", (None, None)),
}
# The values are small whole numbers, which all these keep to far within 1. At a rate of 32, a chunk has its raw size.
MODES = [{"reversible": True}, {"rate": 32}, {"accuracy": 0}]
CACHES = [{}, {"rdcc_nbytes": 0}, {"rdcc_nbytes": 600, "rdcc_nslots": 3}]


class Case:
    fill = FILL
    chunk_shapes = ((8, 8), (4, 12))
    types = ("<f4", ">f4")

    def __init__(self, path, seed):
        self.path, self.random, self.done = path, np.random.default_rng(seed), []
        self.index = list(INDICES)[seed % len(INDICES)]
        libver, most_chunks = INDICES[self.index]
        self.options = {"libver": libver, **self.pick(CACHES)}
        self.chunks, self.mode = self.pick(self.chunk_shapes), self.pick(MODES)
        self.most = [(count or 3) * side for count, side in zip(most_chunks, self.chunks, strict=True)]
        shape = self.most if self.random.random() < 0.7 else self.random_shape()
        self.model = np.full(shape, FILL, self.pick(self.types))
        self.files = [h5py.File(path, "w", **self.options)]
        maxshape = [count and most for count, most in zip(most_chunks, self.most, strict=True)]
        dataset = self.create(maxshape)
        if self.random.random() < 0.5:
            dataset = self.start_with_raw_chunks(dataset)
        self.files.append(h5py.File(path, "r+", **self.options))
        self.handles = [dataset, self.pick(self.files)["v"]]

    def pick(self, choices):
        return choices[self.random.integers(len(choices))]

    def random_shape(self):
        return tuple(int(self.random.integers(1, most + 1)) for most in self.most)

    def random_values(self, shape):
        return self.random.integers(1, 100, shape).astype(self.model.dtype)

    def create(self, maxshape):
        pipeline = [(files.ZFP, files.OPTIONAL, h5zfp.Zfp(**self.mode).filter_options)]
        creation = files.creation_list(self.chunks, pipeline)
        if self.random.random() < 0.3:
            creation.set_fletcher32()
        creation.set_fill_value(np.array(self.fill, "f4"))
        limits = tuple(most or h5py.h5s.UNLIMITED for most in maxshape)
        space, datatype = h5py.h5s.create_simple(self.model.shape, limits), h5py.h5t.py_create(self.model.dtype)
        return h5py.Dataset(h5py.h5d.create(self.files[0].id, b"v", datatype, space, creation))

    def origins(self):
        return list(itertools.product(*map(range, itertools.repeat(0), self.model.shape, self.chunks)))

    def cells_of(self, origin):
        return tuple(slice(at, at + side) for at, side in zip(origin, self.chunks, strict=True))

    def start_with_raw_chunks(self, dataset):
        """As a program without the filter leaves them. HDF5 sees the masks of its own direct writes on reopening."""
        for origin in self.origins():
            if self.random.random() < 0.7:
                cells, chunk = self.model[self.cells_of(origin)], np.full(self.chunks, FILL, self.model.dtype)
                cells[...] = chunk[: cells.shape[0], : cells.shape[1]] = self.random_values(cells.shape)
                dataset.id.write_direct_chunk(origin, chunk.tobytes(), filter_mask=0b11)
        self.files[0].close()
        self.files = [h5py.File(self.path, "r+", **self.options)]
        dataset = self.files[0]["v"]
        if "rate" in self.mode:
            # HDF5's own write over a raw chunk keeps its mask unless the size changes, whatever the filter.
            h5zfp.write(dataset, self.model)
        return dataset

    def selection(self):
        some_cells = random_selection(self.random, self.model.shape)
        return self.pick([..., self.cells_of(self.pick(self.origins())), some_cells, some_cells])

    def step(self):
        dataset, selection = self.pick(self.handles), self.selection()
        action = self.pick(["h5py reads", "we read", "h5py writes", "we write"] * 3 + ["resize", "flush", "info"])
        self.done.append((action, selection))
        if action.endswith(("read", "reads")):
            found = h5zfp.read(dataset, selection) if action == "we read" else dataset[selection]
            self.check(found, self.model[selection])
        elif action.endswith(("write", "writes")):
            values = self.model[selection] = self.random_values(self.model[selection].shape)
            h5zfp.write(dataset, values, selection) if action == "we write" else dataset.__setitem__(selection, values)
            self.has_written |= values.size > 0
        elif action == "resize":
            self.resize(dataset)
        elif action == "flush":
            self.pick([dataset, dataset.file]).flush()
        else:
            assert h5zfp.info(dataset)["stored_bytes"] > 0 or not self.has_written, self.story()

    def resize(self, dataset):
        old, shape = self.model, self.random_shape()
        dataset.resize(shape)
        self.model = np.full(shape, self.fill, old.dtype)
        kept = tuple(slice(min(sizes)) for sizes in zip(old.shape, shape, strict=True))
        self.model[kept] = old[kept]
        self.has_written = False

    def run(self):
        self.has_written = False
        for _ in range(STEPS):
            self.step()
        self.check(self.handles[0][...], self.model)
        for file in self.files:
            file.close()
        with h5py.File(self.path) as file:
            self.check(file["v"][...], self.model)
            self.check(h5zfp.read(file["v"]), self.model)

    def check(self, found, expected):
        assert np.array_equal(np.round(found), expected), self.story()

    def story(self):
        return f"{self.index}, {self.mode}, {self.options}, after {self.done}"


class LossyCase(Case):
    """A dataset of any rank in accuracy mode, whose cells must stay within the tolerance of what was written."""

    TOLERANCE = 0.25
    chunk_shapes = ((40,), (8, 10), (5, 4, 8), (4, 4, 6, 4))
    types = ("<f4", ">f8")

    def __init__(self, path, seed):
        self.path, self.random, self.done = path, np.random.default_rng(seed), []
        self.chunks = self.chunk_shapes[seed % len(self.chunk_shapes)]
        self.index = self.pick(["earliest", "latest"])
        self.options = {"libver": self.index, **self.pick([*CACHES, {"rdcc_nbytes": 3000}])}
        way = self.pick([{"quantize": False}, {"quantize": False}, {"tight": True}, {"quantize": True}])
        self.mode = {"accuracy": self.TOLERANCE, **way}
        self.most = [2 * side for side in self.chunks]
        self.fill = self.pick([0, 0, FILL, np.nan])
        self.model = np.full(self.random_shape(), self.fill, self.pick(self.types))
        self.files = [h5py.File(path, "w", **self.options)]
        self.handles = [self.create(self.most)]

    def random_values(self, shape):
        return self.random.normal(0, self.pick([0.2, 30]), shape).astype(self.model.dtype)

    def step(self):
        for _ in range(3):
            super().step()
        if self.random.random() < 0.3:
            self.files.pop().close()
            self.files = [h5py.File(self.path, "r+", **self.options)]
            self.handles = [self.files[0]["v"]]

    def check(self, found, expected):
        assert np.allclose(found, expected, rtol=0, atol=self.TOLERANCE, equal_nan=True), self.story()


class LargeCase(Case):
    """Its chunks are large enough for the preloaded `H5Dread` and `H5Dwrite` to take."""

    chunk_shapes = ((512, 512),)
    types = ("<f4",)


class LargeLossyCase(LossyCase):
    chunk_shapes = ((512, 512),)
    types = ("<f4",)

    def step(self):
        Case.step(self)


def run(folder, seeds, kinds=(Case, LossyCase)):
    before = h5zfp.stats()
    for seed in seeds:
        try:
            for kind in kinds:
                kind(Path(folder, f"{seed % 2}.h5"), seed).run()
        except Exception as error:
            raise AssertionError(f"seed {seed} under HDF5 {h5py.version.hdf5_version}") from error
    assert h5zfp.stats() != before, "the filter was never applied"


if __name__ == "__main__":
    first, count = map(int, sys.argv[2:4])
    run(sys.argv[1], range(first, first + count), (LargeCase, LargeLossyCase) if sys.argv[4:] else (Case, LossyCase))
    print(h5py.version.hdf5_version)
