"""A program that knows nothing of h5zfp. It prints a digest of what each of its reads and writes has led to.

python -m h5tests.support.transfers FOLDER
"""

import ctypes
import hashlib
import itertools
import sys
from pathlib import Path

import h5py
import numpy as np
from numpy import s_

SHAPE, CHUNKS = (72, 100, 90), (16, 32, 32)
ACCURACY = (3, 0, *np.array([0.01]).view("u4").tolist())
VALUES = np.fromfunction(lambda z, y, x: 300 * np.sin(x / 9) * np.cos((y + z) / 7), SHAPE, dtype="f4")


def create(file, dtype="f4", words=ACCURACY, **options):
    return file.create_dataset("v", SHAPE, dtype, chunks=CHUNKS, compression=32013, compression_opts=words, **options)


def with_halo(dataset):
    array = np.full(np.add(SHAPE, 4), 5, "f4")
    dataset.read_direct(array, ..., s_[2:-2, 1:-3, 4:])
    return array


def into(dataset, array, memory, in_file=h5py.h5s.ALL, transfer=None):
    dataset.id.read(memory, in_file, array, dxpl=transfer)
    return array


def into_a_flat_buffer(dataset):
    memory = h5py.h5s.create_simple((2 * VALUES.size,))
    memory.select_hyperslab((7,), (VALUES.size,))
    return into(dataset, np.zeros(2 * VALUES.size, "f4"), memory)


def in_place(dataset, *hyperslab):
    space = dataset.id.get_space()
    space.select_hyperslab(*hyperslab)
    return into(dataset, np.zeros(SHAPE, "f4"), h5py.h5s.ALL, space)


def transformed(dataset):
    transfer = h5py.h5p.create(h5py.h5p.DATASET_XFER)
    assert ctypes.CDLL(h5py.defs.__file__).H5Pset_data_transform(ctypes.c_int64(transfer.id), b"2*x") >= 0
    return into(dataset, np.zeros(SHAPE, "f4"), h5py.h5s.ALL, transfer=transfer)


DIRECT_READS = [
    lambda dataset: dataset[...],
    lambda dataset: dataset[3:, ::2, 1:],
    lambda dataset: dataset.astype("f8")[...],
    with_halo,
    into_a_flat_buffer,
    lambda dataset: in_place(dataset, (1, 2, 3), (1, 9, 1), (1, 10, 1), (70, 10, 80)),
]
OTHER_READS = [
    lambda dataset: dataset[5, 6],
    lambda dataset: dataset[[0, 1, 2, *range(9, 70)]],
    lambda dataset: dataset.astype("i2")[...],
    lambda dataset: dataset.astype(">f4")[...],
    lambda dataset: in_place(dataset, (0, 0, 0), (1, 9, 1), (1, 10, 1), (72, 7, 90)),
    lambda dataset: into(dataset, np.zeros(SHAPE, "f4"), h5py.h5s.create_simple((5,))),
    transformed,
]


def from_a_halo(file):
    create(file).write_direct(np.pad(VALUES, 2), s_[2:-2, 2:-2, 2:-2])


DIRECT_WRITES = [
    lambda file: create(file).__setitem__(..., VALUES),
    lambda file: create(file, fillvalue=np.nan).__setitem__(s_[16:], np.where(VALUES > 200, np.nan, VALUES)[16:]),
    lambda file: create(file, ">i4", (5,), fletcher32=True).__setitem__(..., VALUES.astype("i4")),
    from_a_halo,
]
OTHER_WRITES = [
    lambda file: create(file).__setitem__(s_[1:], VALUES[1:]),
    lambda file: create(file, maxshape=(None, 100, 90)).__setitem__(..., VALUES),
    lambda file: create(file).__setitem__(..., VALUES.astype("f8")),
    lambda file: file.create_dataset("v", data=VALUES, chunks=CHUNKS),
]


def report(call, path, mode="r"):
    try:
        with h5py.File(path, mode, rdcc_nbytes=1 << 20) as file:
            result = call(file["v"] if mode != "w" else file)
        if mode == "w":
            with h5py.File(path) as file:
                stored = file["v"].id
                origins = sorted(stored.get_chunk_info(at).chunk_offset for at in range(stored.get_num_chunks()))
                result = b"".join(stored.read_direct_chunk(origin)[1] for origin in origins)
        print(hashlib.sha256(result).hexdigest())
    except OSError as error:
        print(error)


def main(path):
    for write in itertools.chain(OTHER_WRITES, reversed(DIRECT_WRITES)):
        report(write, path, "w")
    for read in DIRECT_READS + OTHER_READS:
        report(read, path)
    report(DIRECT_READS[0], path, "r+")
    with h5py.File(path, "r+") as file:
        file["v"].id.write_direct_chunk((16, 0, 0), b"short")
    report(DIRECT_READS[0], path)


if __name__ == "__main__":
    main(Path(sys.argv[1], "file.h5"))
