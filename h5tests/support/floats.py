"""Calls h5zfp with the thread in an unusual floating-point state, on Linux."""

import contextlib
import ctypes
import os

import h5py
import numpy as np

import h5zfp

from . import fields, files

# For each processor: the word of glibc's fenv_t that holds the modes, the flags in it, and its values.
_WORD, _FLAGS, STANDARD, UNUSUAL = {
    "x86_64": (7, 0x3F, 0x1F80, {"traps": 0x1100, "flush to zero": 0x9FC0, "round up": 0x5F80}),
    # Traps are optional on Arm, and few processors have them.
    "aarch64": (0, 0, 0, {"default NaN": 1 << 25, "flush to zero": 1 << 24, "round up": 1 << 22}),
}[os.uname().machine]


@contextlib.contextmanager
def _state(modes):
    """Sets the modes for a while, and checks that they are still so at the end."""
    libm = ctypes.CDLL("libm.so.6")
    saved, changed = (ctypes.c_uint32 * 8)(), (ctypes.c_uint32 * 8)()
    libm.fegetenv(saved), libm.fegetenv(changed)
    changed[_WORD] = modes
    libm.fesetenv(changed)
    yield
    libm.fegetenv(changed), libm.fesetenv(saved)
    assert changed[_WORD] & ~_FLAGS == modes


def check_no_effect(path, state):
    """In one of the `UNUSUAL` states, the filter and direct calls write and read what they always do."""
    values = fields.smooth((24, 40))
    values[:8] *= 1e-41
    values[9, :3] = np.nan, np.inf, 3e38
    modes = [dict(precision=16), dict(accuracy=1e-44), dict(accuracy=5e-324), dict(rate=7.3, missing=-1e-40)]
    fills = [np.array([fill], "f4") for fill in (fields.NETCDF_FILL, -9999, 1e-42)]
    words = [h5zfp.Zfp(**mode).filter_options for mode in modes]

    def stored(control, words, fill):
        creation = files.creation_list((12, 16), [(files.ZFP, 0, words)])
        creation.set_fill_value(fill)
        narrow, space = np.empty(values.shape, "f2"), h5py.h5s.create_simple(values.shape)
        with h5py.File(path, "w", rdcc_nbytes=0) as file, _state(control):
            dataset = h5py.Dataset(h5py.h5d.create(file.id, b"v", h5py.h5t.IEEE_F32LE, space, creation))
            dataset[:12] = values[:12]
            h5zfp.write(dataset, values[12:], np.s_[12:])
            found = [dataset[...], h5zfp.read(dataset), h5zfp.read(dataset, dtype="f2", out=narrow)]
        return files.header(path), files.stored_chunks(path), [array.tobytes() for array in found]

    for case in [(one, fill) for one in words for fill in fills]:
        assert stored(UNUSUAL[state], *case) == stored(STANDARD, *case), case
