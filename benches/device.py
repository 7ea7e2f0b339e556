"""Times reads into a PyTorch tensor: of kept chunks, of one weather sample, and of a file that is warm or cold.

Speeds are GB/s of values, from the median of the runs after a first. The files are in accuracy mode, in chunks of 1 MiB
unless they are 2-D. Every result is compared with what the CPU decodes.
"""

import argparse
import os
import statistics
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import torch

# These put the project's root on the path, for the tests' helpers.
from direct import timed
from filter import MIB, byte_count, show

import h5zfp
from h5tests.support import fields

Row = dict[str, str]
CHUNKS = (64, 64, 64)
KEPT_SHAPE = (512, 512, 512)
WEATHER_SHAPE = (4, 24, 721, 1440)


def tiled(field: np.ndarray, shape: tuple[int, ...]) -> torch.Tensor:
    values = torch.tensor(field, device="cuda")
    for axis, size in enumerate(shape):
        cells = fields.mirror_tiled(np.arange(field.shape[axis]), (size,))
        values = values.index_select(axis, torch.tensor(cells, device="cuda"))
    return values


def write(path: Path, field: np.ndarray, mode: str, shape: tuple[int, ...], chunks: tuple[int, ...]) -> torch.Tensor:
    """Stores the field, tiled to this shape, and gives what the CPU reads."""
    with h5py.File(path, "w") as file:
        compression = h5zfp.Zfp(**fields.zfp_arguments(field, mode))
        dataset = file.create_dataset("v", shape, field.dtype, chunks=chunks, compression=compression)
        h5zfp.write(dataset, tiled(field, shape))
        h5zfp.set_backend("cpu")
        expected = h5zfp.read(dataset)
    h5zfp.set_backend("auto")
    return torch.from_numpy(expected).cuda()


def row(title: str, path: Path, read: Callable[[torch.Tensor], Any], expected: torch.Tensor, runs: int) -> Row:
    out = torch.zeros_like(expected)
    speed = out.nbytes / 1e9 / statistics.median(timed(lambda: read(out), runs)[0][1:])
    with h5py.File(path) as file:
        ratio = file["v"].nbytes / file["v"].id.get_storage_size()
    speeds = {"bits a value": f"{32 / ratio:.1f}", "GB/s": f"{speed:.1f}", "in stored bytes": f"{speed / ratio:.1f}"}
    return {"": title, **speeds, "bits": "same" if torch.equal(out, expected) else "DIFFER"}


def kept_rows(path: Path, _size: int) -> Iterator[Row]:
    for name in [name for name in fields.real_names() if name.endswith("_3d_f32")] or [None]:
        name, field = fields.for_benchmark(name)
        for mode in ("accuracy", "quantized"):
            expected = write(path, field, mode, KEPT_SHAPE, CHUNKS)
            with h5zfp.Reader.open(path, "v", keep="cuda") as reader:
                yield row(f"512^3 kept, {name}, {mode}", path, lambda out: reader.read(out=out), expected, 30)


def sample_rows(path: Path, _size: int) -> Iterator[Row]:
    field = fields.for_benchmark(None)[1]
    expected = write(path, field[None], "accuracy", WEATHER_SHAPE, (1, 1, *WEATHER_SHAPE[2:]))
    with h5zfp.Reader.open(path, "v") as reader:
        yield row("24x721x1440 in 2-D chunks", path, lambda out: reader.read(1, out=out), expected[1], 100)


def forget(path: Path) -> None:
    """Takes a file out of the page cache."""
    with path.open("rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def warm_rows(path: Path, size: int) -> Iterator[Row]:
    expected = write(path, fields.for_benchmark(None)[1], "accuracy", fields.box(size // 4, 3), CHUNKS)
    with h5py.File(path) as file:
        yield row("a warm file", path, lambda out: h5zfp.read(file["v"], out=out), expected, 9)


def cold_rows(path: Path, size: int) -> Iterator[Row]:
    """The peer is h5py, which reads a contiguous dataset into pinned memory."""
    expected = write(path, fields.for_benchmark(None)[1], "accuracy", fields.box(size // 4, 3), CHUNKS)
    pinned, plain = expected.cpu().pin_memory(), path.with_name("plain.h5")
    with h5py.File(plain, "w") as file:
        file["v"] = pinned.numpy()

    def ours(out: torch.Tensor) -> None:
        with h5py.File(path) as file:
            h5zfp.read(file["v"], out=out)

    def theirs(out: torch.Tensor) -> None:
        with h5py.File(plain) as file:
            file["v"].read_direct(pinned.numpy())
        out.copy_(pinned)

    def cold(path: Path, read: Callable[[torch.Tensor], None]) -> Callable[[torch.Tensor], None]:
        return lambda out: (forget(path), read(out))[1]

    yield row("a cold file", path, cold(path, ours), expected, 3)
    yield row("a cold file, uncompressed", plain, cold(plain, theirs), expected, 3)


def main() -> None:
    tables = {"kept": kept_rows, "sample": sample_rows, "warm": warm_rows, "cold": cold_rows}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", nargs="+", choices=tables, default=list(tables))
    parser.add_argument("--size", type=byte_count, default=4096 * MIB, help="of a warm or cold file (default: 4G)")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="h5zfp-bench-") as folder:
        rows = [row for name in options.rows for row in tables[name](Path(folder, "field.h5"), options.size)]
    show(f"Reads into a tensor on the {torch.cuda.get_device_name()}.", rows)
    if any(cells["bits"] == "DIFFER" for cells in rows):
        sys.exit("Some results differ from the CPU's")


if __name__ == "__main__":
    main()
