"""A large dataset as H5Z-ZFP writes and reads it. H5Z-ZFP uses one core, so each process of a pool takes a slab."""

import hashlib
import itertools
import sys
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import h5py
import numpy as np

import h5zfp

sys.path.append(str(Path(__file__).resolve().parents[1]))
from h5tests.support import cuda, fields, files, stock

SLABS, PART_BYTES = 16, 16 << 20


@dataclass(frozen=True)
class Reference:
    path: Path
    field: np.ndarray
    mode: str
    shape: tuple[int, ...]
    chunks: tuple[int, ...]
    digests: tuple[bytes, ...] = ()
    """Of the values that H5Z-ZFP reads from each slab."""
    planes: tuple[np.ndarray, ...] = ()
    """Those values a third of the way along each axis."""

    @classmethod
    def make(
        cls, pool: Executor, path: Path, field: np.ndarray, mode: str, size: int, chunk: int | None
    ) -> "Reference":
        """Writes `field`, tiled to `size` bytes, in chunks of `chunk` bytes or in those that h5py chooses."""
        shape = fields.box(size // field.itemsize, field.ndim)
        automatic = h5py.filters.guess_chunk(shape, None, field.itemsize)
        chunks = fields.box(min(chunk, size) // field.itemsize, field.ndim) if chunk else automatic
        made = cls(path, field, mode, shape, chunks)
        parts, digests, planes = zip(*pool.map(made._make_slab, made.slabs), strict=True)
        made._join(path, parts)
        for part in parts:
            part.unlink()
        planes = tuple(np.concatenate(pieces).squeeze(axis) for axis, pieces in enumerate(zip(*planes, strict=True)))
        return replace(made, digests=digests, planes=planes)

    def _make_slab(self, slab: slice) -> tuple[Path, bytes, list[np.ndarray]]:
        path = self.path.with_suffix(f".{slab.start}")
        values = stock.read(stock.write(path, self.values((slab,)), self.compression, self.chunks))
        first = values[np.arange(slab.start, slab.stop) == self.shape[0] // 3]
        others = [values.take([self.shape[axis] // 3], axis) for axis in range(1, values.ndim)]
        return path, hashlib.sha256(values).digest(), [first, *others]

    def _join(self, path: Path, parts: tuple[Path, ...]) -> None:
        """Copies the parts' stored chunks into one dataset, along its first axis."""
        path.unlink(missing_ok=True)
        with stock.registered(), h5py.File(path, "w") as file:
            sources, start = [h5py.File(part)["v"] for part in parts], 0
            dataset = self._create(file, (sum(map(len, sources)), *self.shape[1:]))
            for source in sources:
                for corner in self._corners(source.shape):
                    chunk = source.id.read_direct_chunk(corner)
                    dataset.id.write_direct_chunk((start + corner[0], *corner[1:]), chunk[1], chunk[0])
                start += len(source)

    def _create(self, file: h5py.File, shape: tuple[int, ...]) -> h5py.Dataset:
        return file.create_dataset("v", shape, self.field.dtype, chunks=self.chunks, **self.compression)

    def _corners(self, shape: tuple[int, ...]) -> list[tuple[int, ...]]:
        return list(itertools.product(*map(range, itertools.repeat(0), shape, self.chunks)))

    @property
    def size(self) -> int:
        return int(np.prod(self.shape)) * self.field.itemsize

    @property
    def compression(self) -> h5zfp.Zfp:
        return h5zfp.Zfp(**fields.zfp_arguments(self.field, self.mode))

    @property
    def slabs(self) -> list[slice]:
        step = max(self.chunks[0], self.shape[0] // SLABS)
        return [slice(start, start + step) for start in range(0, self.shape[0], step)]

    @property
    def part(self) -> tuple[slice, ...]:
        """A corner that is made of whole chunks."""
        sizes = fields.box(PART_BYTES // self.field.itemsize, self.field.ndim)
        return tuple(slice(max(size, chunk)) for size, chunk in zip(sizes, self.chunks, strict=True))

    def values(self, box: tuple[slice, ...] = ()) -> np.ndarray:
        """The tiled field, or a box of it."""
        values, cuts = self.field, (*box, *[slice(None)] * (len(self.shape) - len(box)))
        sizes = zip(values.shape, self.shape, cuts, strict=True)
        cells = [fields.mirror_tiled(np.arange(own), (size,))[cut] for own, size, cut in sizes]
        for axis in sorted(reversed(range(values.ndim)), key=lambda axis: len(cells[axis])):
            values = values.take(cells[axis], axis)
        return values

    def repeated(self, times: int) -> Path:
        """A file that holds the dataset so many times over."""
        self._join(self.path.with_name("repeated.h5"), (self.path,) * times)
        return self.path.with_name("repeated.h5")

    def write(self, path: Path, array: Any) -> None:
        """Stores a host or device array with `h5zfp.write`, in the same mode and chunks."""
        with h5py.File(path, "w") as file:
            h5zfp.write(self._create(file, array.shape), array)

    def has_chunks_of(self, path: Path) -> bool:
        with h5py.File(self.path) as own, h5py.File(path) as other:
            reads = own["v"].id.read_direct_chunk, other["v"].id.read_direct_chunk
            pairs = ([read(corner)[1] for read in reads] for corner in self._corners(self.shape))
            return all(stocks == files.unsealed(ours) for stocks, ours in pairs)


def value_digests(array: Any, slabs: list[slice]) -> tuple[bytes, ...]:
    """Of slabs of a C-ordered host or device array."""

    def digest(slab: slice) -> bytes:
        if isinstance(array, np.ndarray):
            return hashlib.sha256(array[slab]).digest()
        interface, rows, found = array.__cuda_array_interface__, range(array.shape[0])[slab], hashlib.sha256()
        row_bytes = int(np.prod(array.shape[1:])) * np.dtype(interface["typestr"]).itemsize
        start, stop = (interface["data"][0] + row * row_bytes for row in (rows.start, rows.stop))
        for address in range(start, stop, PART_BYTES):
            part = {"shape": (min(PART_BYTES, stop - address),), "typestr": "u1", "data": (address, True)}
            found.update(cuda.download(SimpleNamespace(__cuda_array_interface__=part)))
        return found.digest()

    with ThreadPoolExecutor(SLABS) as threads:
        return tuple(threads.map(digest, slabs))
