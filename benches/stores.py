"""Times xarray's load of Zarr stores: those of `h5zfp.to_zarr`, of `numcodecs.zfpy`, and of Blosc with zstd.

All have the same chunks and the same bound, and Blosc has the rounded values. The stores are in the page cache. Each
figure is the best of some runs, from opening the store. With a GPU, Zarr also reads each array into its GPU buffers.
"""

import argparse
import functools
import importlib.util
import os
import sys
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numcodecs
import numpy as np
import xarray as xr
import zarr
import zfpy

# These put the project's root on the path, for the tests' helpers.
from filter import ALL_CORES, MIB, byte_count, positive, show, size_text
from libraries import timed

import h5zfp
from h5tests.support import fields

OURS, PEER, BLOSC = "h5zfp.to_zarr", "numcodecs.zfpy", "Blosc with zstd"


def tiled_without_copies(field: np.ndarray, size: int, accuracy: float) -> np.ndarray:
    """zstd would find the tiles' repeats, which real data lacks. A faint wave makes each tile round differently."""
    values = fields.mirror_tiled(field, fields.box(size // field.itemsize, field.ndim))
    y, x = np.indices(values.shape[1:], sparse=True)
    values += 2 * accuracy * np.sin(x / 17 + y / 23)
    return values


def write_stores(ds: xr.Dataset, accuracy: float, folder: Path) -> None:
    h5zfp.to_zarr(ds, folder / OURS, accuracy=accuracy)
    chunks = zarr.open_array(folder / OURS / "v").chunks
    print(f"The chunks are {chunks}")
    peer = numcodecs.ZFPY(mode=zfpy.mode_fixed_accuracy, tolerance=accuracy)
    ds.to_zarr(folder / PEER, zarr_format=2, encoding={"v": {"chunks": chunks, "compressors": peer}})
    blosc = zarr.codecs.BloscCodec(cname="zstd", clevel=5, shuffle="shuffle")
    rounded = xr.load_dataset(folder / OURS, engine="zarr").drop_encoding()
    rounded.to_zarr(folder / BLOSC, encoding={"v": {"chunks": chunks, "compressors": blosc}})


def load(store: Path) -> Any:
    return xr.load_dataset(store, engine="zarr")["v"].values


def load_with_dask(store: Path) -> Any:
    return xr.load_dataset(store, engine="zarr", chunks="auto")["v"].values


def read_to_gpu(store: Path) -> Any:
    with zarr.config.enable_gpu():
        values: Any = zarr.open_array(store / "v")[...]
    values.device.synchronize()
    return values


def is_within(found: Any, values: np.ndarray, accuracy: float) -> bool:
    on_host = (plane.get() if hasattr(plane, "get") else plane for plane in found)
    return all(abs(plane - original).max() <= accuracy for plane, original in zip(on_host, values, strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--size", type=byte_count, default=4096 * MIB, help="of the array (default: 4G)")
    parser.add_argument("--runs", type=positive, default=2)
    options = parser.parse_args()
    warnings.filterwarnings("ignore", "Consolidated metadata")
    name, field = fields.for_benchmark(None)
    accuracy = fields.zfp_arguments(field, "accuracy")["accuracy"]
    values = tiled_without_copies(field, options.size, accuracy)
    print(f"{name}, mirror-tiled to {size_text(options.size)}; {ALL_CORES} cores")

    ways: dict[str, Callable[[Path], Any]] = {".load()": load, "with Dask": load_with_dask}
    if importlib.util.find_spec("cupy"):
        ways["GPU buffers"] = read_to_gpu
    rows = []
    with tempfile.TemporaryDirectory(prefix="h5zfp-bench-") as folder:
        write_stores(xr.Dataset({"v": (("z", "y", "x"), values)}), accuracy, Path(folder))
        for writer in [OURS, PEER, BLOSC]:
            store = Path(folder, writer)
            stored_bytes = sum(map(os.path.getsize, filter(Path.is_file, store.rglob("*"))))
            rows.append({"": writer, "ratio": f"{values.nbytes / stored_bytes:.2f}"})
            for way, read in ways.items():
                # Zarr's format 2 has no GPU buffers.
                if (writer, read) == (PEER, read_to_gpu):
                    rows[-1][way] = ""
                    continue
                seconds, found = timed(functools.partial(read, store), options.runs)
                if not is_within(found, values, accuracy):
                    sys.exit(f"{writer} gives wrong values for {way}")
                rows[-1][way], found = f"{values.nbytes / seconds / 1e9:.2f}", None
            print(*rows[-1].values(), sep="  ", file=sys.stderr)
    show("Reading all of it, in GB/s.", rows)


if __name__ == "__main__":
    main()
