"""Usage: sample FIELDS.npz SCRATCH.h5

Stores each field in each mode, by the filter and directly, and prints digests of all that was written and read.
The fields come from a file, since NumPy's `sin` differs between processors.
"""

import hashlib
import itertools
import json
import sys

import h5py
import numpy as np

import h5zfp
from h5tests.support import files

MODES = [{"rate": 7.5}, {"precision": 18}, {"accuracy": 0.01}, {"reversible": True}]
FILL = -9999


def digest(*parts):
    return hashlib.sha256(b"".join(parts)).hexdigest()[:16]


def store(path, values, mode, is_direct):
    chunks = tuple(size // 2 + 1 for size in values.shape)
    with h5py.File(path, "w") as file:
        dataset = file.create_dataset(
            "v", values.shape, values.dtype, chunks=chunks, fillvalue=FILL, compression=h5zfp.Zfp(**mode)
        )
        if is_direct:
            h5zfp.write(dataset, values)
        else:
            dataset[...] = values
    with h5py.File(path) as file:
        widened = h5zfp.read(file["v"], np.s_[1::3], dtype=f"{values.dtype.kind}8")
        read = [file["v"][...], h5zfp.read(file["v"]), widened]
    stored = digest(repr(files.header(path)).encode(), *files.stored_chunks(path))
    return [stored, *(digest(array.tobytes()) for array in read)]


def main(source, path):
    found = {}
    for (name, values), mode, is_direct in itertools.product(np.load(source).items(), MODES, [False, True]):
        if values.dtype.kind == "f" or "accuracy" not in mode:
            found[f"{name}, {mode}, direct: {is_direct}"] = store(path, values, mode, is_direct)
    print(json.dumps({"digests": found, "counts": h5zfp.stats()["cpu"]}))


if __name__ == "__main__":
    main(*sys.argv[1:])
