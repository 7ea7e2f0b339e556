"""Data to compress: generated, and real if `H5ZFP_TEST_DATA` names a folder that has some."""

import os
from pathlib import Path

import numpy as np

DATA = Path(os.environ["H5ZFP_TEST_DATA"]) if os.environ.get("H5ZFP_TEST_DATA") else None
NO_DATA = "H5ZFP_TEST_DATA is not set"
NETCDF_FILL = 9.969209968386869e36


def smooth(shape, dtype="f4", seed=0):
    """Waves with a little noise. Floats reach 100; integers 10^6, around 10^7 if unsigned."""
    random, dtype = np.random.default_rng(seed), np.dtype(dtype)
    values = random.uniform(-1, 1, shape)
    for wavelength, height in [(90, 60), (25, 30), (9, 9)]:
        wave = height
        for axis in np.indices(shape, sparse=True):
            wave = wave * np.sin(axis * (2 * np.pi / wavelength) + random.uniform(0.5, 2.5))
        values += wave
    if dtype.kind != "f":
        values = values * 1e4 + (1e7 if dtype.kind == "u" else 0)
    return values.astype(dtype)


def real_names():
    return sorted(path.stem for path in (DATA / "fields").glob("*.npy")) if DATA else []


def real(name):
    return np.load(DATA / "fields" / f"{name}.npy")


def for_benchmark(name):
    """A label and the values of a real field, the turbulence by default; of a generated one if there is no data."""
    name = name or "turb_wmag_3d_f32"
    return (name, real(name)) if DATA else (f"a generated field, as {NO_DATA}", smooth((91, 91, 91)))


def zfp_arguments(field, mode):
    """What the benchmarks mean by "rate", "accuracy", "quantized" and "reversible"."""
    modes = {"rate": 8, "accuracy": 1e-3 * (float(field.max()) - float(field.min())), "reversible": True}
    return {"accuracy": modes["accuracy"], "quantize": True} if mode == "quantized" else {mode: modes[mode]}


def mirror_tiled(values, shape):
    """`values`, cut or repeated to `shape`. Mirroring leaves no seam for the compressor to pay for."""
    for axis, size in reversed(list(enumerate(shape))):
        forward = np.arange(values.shape[axis])
        values = values.take(np.resize(np.concatenate([forward, forward[::-1]]), size), axis)
    return values


def box(cells, rank):
    """The shape nearest a cube that has `cells` cells, a power of two, with the longer axes last."""
    return tuple(1 << (cells.bit_length() - 1 + axis) // rank for axis in range(rank))
