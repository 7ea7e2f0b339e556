"""h5zfp_chunk.h, in a program that has no HDF5."""

import subprocess

import h5py
import numpy as np

import h5zfp
from h5tests.support import fields, files

from .tools import HEADERS, PROGRAMS, STRICT_C, build, needed_libraries


def test_chunks_are_coded_as_the_filter_codes_them(folder):
    shared = ["-Lprefix/plugin", "-lh5zzfp", "-Wl,-rpath,prefix/plugin"]
    build(folder, "cc", PROGRAMS / "chunk.c", "-std=c99", *STRICT_C, *HEADERS, *shared)
    assert not any("hdf5" in name for name in needed_libraries(folder / "program"))
    values = fields.smooth((20, 30), ">f8")
    values[3:9, 4] = np.nan
    with h5py.File(folder / "one.h5", "w") as file:
        file.create_dataset("v", data=values, chunks=values.shape, **h5zfp.Zfp(accuracy=1e-2))
    with h5py.File(folder / "one.h5") as file:
        words = file["v"].id.get_create_plist().get_filter_by_id(files.ZFP)[1]
        chunk, decoded = file["v"].id.read_direct_chunk((0, 0))[1], file["v"][...]

    def code(direction, content):
        return subprocess.run(
            ["./program", direction, *map(str, words)], input=content, cwd=folder, capture_output=True
        )

    assert code("encode", values.tobytes()).stdout == chunk
    assert code("decode", chunk).stdout == decoded.tobytes()
    assert code("decode", chunk[:50]).stderr.startswith(b"-1 -6 truncated ZFP chunk")
    assert code("encode", bytes(10)).stderr.startswith(b"-3 -3 the cd_values describe chunks of 4800 bytes")
