"""Runs Python as other machines would, and compares their results with this one's."""

import json
import os
import sys

import numpy as np

from h5tests.support import fields, process

from . import sample

BUILD = process.ROOT / "build"
# Each is a command that starts a Python which has h5py.
ARM = [process.ROOT / "scripts/cross.sh", "aarch64-unknown-linux-gnu", "qemu-execve-aarch64", BUILD / "arm/bin/python"]
_OLD_LIBRARIES = BUILD / "cross/x86_64-conda-linux-gnu/sysroot/lib64"
OLD_GLIBC = [_OLD_LIBRARIES / "ld-linux-x86-64.so.2", "--library-path", _OLD_LIBRARIES, BUILD / "conda/bin/python"]


def run(python, site, *arguments, **variables):
    """What that Python prints, with the h5zfp in the folder `site`."""
    variables |= {"PYTHONPATH": os.pathsep.join(map(str, [site, process.ROOT])), "HDF5_PLUGIN_PATH": None}
    return process.run(*python, *arguments, **variables).stdout


def save_fields(path):
    """Each type and rank, and the values that processors treat differently: NaN, overflow and subnormals."""
    shapes = [(300,), (30, 41), (12, 17, 22), (6, 7, 9, 10)]
    found = {f"{dtype} {shape}": fields.smooth(shape, dtype) for dtype in ["f4", "f8"] for shape in shapes}
    for name, clean in list(found.items()):
        limits, values = np.finfo(clean.dtype), clean.flatten()
        values[:100] *= limits.smallest_subnormal
        values[120:150] = sample.FILL
        values[160:250:15] = np.nan, -np.nan, np.inf, -np.inf, limits.max, -0.0
        # The bits after an infinity's are a signalling NaN, for which Arm's instructions have rules of their own.
        values[[253, 262, 271]] = np.inf
        values.view(f"u{values.itemsize}")[[253, 262, 271]] += 1
        found[f"awkward {name}"] = values.reshape(clean.shape)
    found |= {dtype: fields.smooth(shapes[2], dtype) for dtype in ["i4", "i8", ">f4"]}
    np.savez(path, **found)


def assert_same_as_here(python, site, folder, **variables):
    save_fields(folder / "fields.npz")
    arguments = ["-m", "h5tests.platforms.sample", folder / "fields.npz", folder / "scratch.h5"]
    variables |= {"H5ZFP_BACKEND": "cpu", "H5ZFP_THREADS": 2}
    here = json.loads(process.run(sys.executable, *arguments, **variables).stdout)
    there = json.loads(run(python, site, *arguments, **variables))
    assert there["counts"]["encoded_chunks"] > len(there["digests"]) > 100
    assert there["digests"] == here["digests"]
