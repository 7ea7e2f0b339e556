"""Times xarray, Dask and accelerated h5py on the CPU, beside H5Z-ZFP under xarray's engine h5netcdf.

The files are in the page cache. H5Z-ZFP uses one core, and is timed on a corner. Each figure is the best of some runs,
from opening the file. The masked field has islands, a third of its cells, at the fill value.
"""

import argparse
import functools
import math
import os
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import dask
import h5py
import numpy as np
import xarray as xr

# These put the project's root on the path, for the tests' helpers.
from filter import ALL_CORES, MIB, byte_count, positive, processes, show, size_text
from reference import Reference, value_digests

import h5zfp
from h5tests.support import fields, files, stock

Row = dict[str, str]
LAND = np.float32(1e20)
CORNER_BYTES = 64 * MIB
PEER_DASK_SIDE = 128
SMALL_READS = {"a point": np.s_[5, 6, 7], "a crop of 8": np.s_[8:16, 8:16, 8:16], "a row": np.s_[5, 6, :64]}


def opened(path: Path, engine: str, **options: Any) -> xr.Dataset:
    return xr.open_dataset(path, engine=engine, phony_dims="sort", **options)


def load(path: Path, engine: str, box: tuple[slice, ...] = ()) -> np.ndarray:
    with opened(path, engine) as ds:
        return (ds["v"][box] if box else ds["v"]).load().values


def mean(path: Path, engine: str, chunk_size: str | None) -> float:
    """Dask's chunks are the stored ones if `chunk_size` is None."""
    settings, chunks = ({"array.chunk-size": chunk_size}, "auto") if chunk_size else ({}, {})
    with dask.config.set(settings), opened(path, engine, chunks=chunks) as ds:
        return float(ds["v"].mean())


def mean_of_corner(path: Path, engine: str, box: tuple[slice, ...]) -> float:
    """It is cut out first, or Dask would decode whole chunks of its own that reach past it."""
    with opened(path, engine) as ds:
        return float(ds["v"][box].chunk(PEER_DASK_SIDE).mean())


def accelerated(path: Path) -> np.ndarray:
    h5zfp.accelerate()
    values = files.read(path)
    h5zfp.accelerate(False)
    return values


def timed(call: Callable[[], Any], runs: int) -> tuple[float, Any]:
    best = math.inf
    for _ in range(runs):
        result = None
        start = time.perf_counter()
        result = call()
        best = min(best, time.perf_counter() - start)
    return best, result


def on_slabs(reference: Reference, work: Callable[[slice], Any]) -> list[Any]:
    with ThreadPoolExecutor(ALL_CORES) as threads:
        return list(threads.map(work, reference.slabs))


def write_masked(reference: Reference, path: Path) -> tuple[bytes, ...]:
    """Gives the digests of what xarray should load."""
    values = accelerated(reference.path)
    y, x = np.ogrid[: values.shape[1], : values.shape[2]]
    is_land = np.sin(x / 41 + np.sin(y / 13) / 2) * np.cos(y / 57 + np.sin(x / 9) / 3) > 0.2
    on_slabs(reference, lambda slab: np.copyto(values[slab], LAND, where=is_land))
    with h5py.File(path, "w") as file:
        options = {"chunks": reference.chunks, "fillvalue": LAND, **reference.compression}
        dataset = file.create_dataset("v", values.shape, values.dtype, **options)
        dataset.attrs["_FillValue"] = LAND
        h5zfp.write(dataset, values)
        h5zfp.read(dataset, out=values)
    on_slabs(reference, lambda slab: np.copyto(values[slab], np.nan, where=is_land))
    return value_digests(values, reference.slabs)


def large_rows(reference: Reference, path: Path, digests: tuple[bytes, ...], runs: int) -> list[Row]:
    is_clean, rows = path == reference.path, []
    corner = tuple(map(slice, fields.box(min(CORNER_BYTES, reference.size) // 4, len(reference.shape))))
    corner_bytes = 4 * math.prod(side.stop for side in corner)
    with stock.registered():
        stock_load = corner_bytes / timed(lambda: load(path, "h5netcdf", corner), runs)[0]
        stock_mean = corner_bytes / timed(lambda: mean_of_corner(path, "h5netcdf", corner), runs)[0]

    def add(name: str, seconds: float, theirs: float, is_same: bool) -> None:
        ours = reference.size / seconds
        speeds = {"h5zfp": f"{ours / 1e9:.2f}", "H5Z-ZFP": f"{theirs / 1e9:.3f}", "ratio": f"{ours / theirs:.1f}"}
        rows.append(
            {"": name, "field": "clean" if is_clean else "masked", **speeds, "result": "same" if is_same else "DIFFER"}
        )
        print(*rows[-1].values(), sep="  ", file=sys.stderr)

    reads = {"dataset[...] after accelerate()": lambda: accelerated(path)} if is_clean else {}
    for name, call in (reads | {".load()": lambda: load(path, "h5zfp")}).items():
        values = None
        seconds, values = timed(call, runs)
        add(name, seconds, stock_load, value_digests(values, reference.slabs) == digests)

    # In both fields the same cells of every plane are missing, so each slab's mean has the same weight.
    expected = np.mean(on_slabs(reference, lambda slab: values[slab].mean(0, "f8")), axis=0)
    expected, values = np.nanmean(expected), None
    for chunk_size in ["128MiB", "16MiB", None] if is_clean else ["128MiB"]:
        seconds, found = timed(functools.partial(mean, path, "h5zfp", chunk_size), runs if chunk_size else 1)
        name = f".mean() in Dask chunks of {chunk_size or 'the stored size'}"
        add(name, seconds, stock_mean, math.isclose(found, expected, rel_tol=1e-4))
    return rows


def small_row(name: str, dataset: h5py.Dataset, index: Any) -> Row:
    """The chunk is in HDF5's cache, so that any cost of `accelerate` shows."""
    calls, best = 200, {False: math.inf, True: math.inf}
    for enabled in [False, True] * 25:
        h5zfp.accelerate(enabled)
        best[enabled] = min(best[enabled], timed(lambda: [dataset[index] for _ in range(calls)], 1)[0] * 1e6 / calls)
    h5zfp.accelerate(False)
    return {"": name, "before": f"{best[False]:.2f}", "after": f"{best[True]:.2f}"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--size", type=byte_count, default=4096 * MIB, help="of the dataset (default: 4G)")
    parser.add_argument("--runs", type=positive, default=2, help="of each row for the clean field")
    options = parser.parse_args()
    os.environ["H5ZFP_BACKEND"] = "cpu"
    h5zfp.set_backend("cpu")
    name, field = fields.for_benchmark(None)
    print(f"{name}, mirror-tiled to {size_text(options.size)} in chunks of 1 MiB, in accuracy mode; {ALL_CORES} cores")

    with tempfile.TemporaryDirectory(prefix="h5zfp-bench-") as folder:
        with processes(ALL_CORES) as pool:
            reference = Reference.make(pool, Path(folder, "clean.h5"), field, "accuracy", options.size, MIB)
        rows = large_rows(reference, reference.path, reference.digests, options.runs)
        masked = Path(folder, "masked.h5")
        rows += large_rows(reference, masked, write_masked(reference, masked), 1)
        show("Reading all of it, in GB/s.", rows)
        with h5py.File(reference.path) as file:
            small = [small_row(name, file["v"], index) for name, index in SMALL_READS.items()]
        show("Small reads through h5py, before and after accelerate(), in microseconds.", small)
    if any(cells["result"] == "DIFFER" for cells in rows):
        sys.exit("Some results are wrong")


if __name__ == "__main__":
    main()
