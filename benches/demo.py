"""Compresses a field through h5py and reads it back, with h5zfp and with H5Z-ZFP."""

import argparse
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from timing import STOCK, fields, files, gpu_bytes, stock

import h5zfp

CHUNK_BYTES = 1 << 20


def load(path: Path) -> np.ndarray:
    try:
        with path.open("rb") as file:
            values = np.lib.format.read_array(file)
    except (OSError, ValueError) as error:
        sys.exit(f"Cannot read {path} as a .npy file: {error}")
    if values.dtype.kind not in "fiu" or values.itemsize not in (4, 8):
        sys.exit(f"{path} holds {values.dtype}; ZFP takes floats and integers of 32 or 64 bits")
    if values.size < 2:
        sys.exit(f"{path} has {values.size} values; ZFP needs at least 2")
    return np.ascontiguousarray(values.squeeze(), values.dtype.newbyteorder("="))


def chunks_for(values: np.ndarray) -> tuple[int, ...]:
    """About a cube over the last three axes, in whole blocks, and cut so that the edge chunks have little padding."""
    rank = min(values.ndim, 3)
    longest = (1,) * (values.ndim - rank) + fields.box(CHUNK_BYTES // values.itemsize, rank)
    pieces = np.ceil(np.divide(values.shape, longest))
    return tuple(np.minimum(4 * np.ceil(values.shape / pieces / 4), np.minimum(values.shape, longest)).astype(int))


def speed(action: Callable[[], object], size: int) -> float:
    """GB/s in the best of the runs that start within a second."""
    marks = [time.perf_counter()]
    while marks[-1] < marks[0] + 1:
        action()
        marks.append(time.perf_counter())
    return size / np.diff(marks).min() / 1e9


def try_filter(name: str, path: Path, values: np.ndarray, tolerance: float) -> tuple[float, float]:
    """Prints a row, and gives the speeds of writing and reading."""
    write = speed(lambda: files.write(path, values, h5zfp.Zfp(accuracy=tolerance), chunks_for(values)), values.nbytes)
    read = speed(lambda: files.read(path), values.nbytes)
    before = gpu_bytes()
    decoded = files.read(path)
    backend = "GPU" if gpu_bytes() - before > values.nbytes / 2 else "CPU"
    changed = (decoded != values) & ~(np.isnan(decoded) & np.isnan(values))
    error = np.abs(decoded[changed].astype(np.longdouble) - values[changed]).max(initial=0)
    ratio = values.nbytes / sum(map(len, files.stored_chunks(path)))
    print(f"{name:8} {ratio:8.2f} {float(error):14.3g} {write:11.2f} {read:10.2f}  {backend}")
    return write, read


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", type=Path, help="a .npy file (default: a generated field)")
    file = parser.parse_args().file
    values = load(file) if file else fields.smooth((256, 256, 256))
    # Larger values are fill values, which would make the tolerance absurd.
    ordinary = values[np.abs(values) < 1e20]
    tolerance = 1e-3 * (float(ordinary.max()) - float(ordinary.min())) if ordinary.size else 0.0
    print(f"\n{file or 'A generated field'}: {values.dtype} {values.shape}, {values.nbytes / 1e6:.1f} MB")
    print(f"Accuracy mode with a tolerance of {tolerance:.3g}, which is 1e-3 of the range\n")
    print(f"{'':8} {'ratio':>8} {'largest error':>14} {'write GB/s':>11} {'read GB/s':>10}  backend")
    with tempfile.TemporaryDirectory() as folder:
        ours = try_filter("h5zfp", Path(folder, "ours.h5"), values, tolerance)
        with stock.registered():
            theirs = try_filter(STOCK, Path(folder, "stock.h5"), values, tolerance)
    print(f"\nh5zfp writes {ours[0] / theirs[0]:.1f}x and reads {ours[1] / theirs[1]:.1f}x as fast, through h5py.")


if __name__ == "__main__":
    main()
