"""Opens one ZFP dataset from each of many files as a single Dask array, and reduces it on a local cluster."""

import argparse

import dask.array as da
import h5py
from distributed import Client, LocalCluster

import h5zfp


def open_file(path: str, name: str) -> da.Array:
    """A reader outlives its file, and can be sent to workers. Dask makes its chunks of whole HDF5 chunks."""
    with h5py.File(path) as file:
        return da.from_array(h5zfp.Reader(file[name]), name=False, fancy=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset")
    parser.add_argument("files", nargs="+")
    parser.add_argument("--workers", type=int, default=2)
    options = parser.parse_args()

    array = da.stack([open_file(path, options.dataset) for path in options.files])
    # Readers take no lock, so Dask's own threads can use all the cores.
    settings = {"dashboard_address": None, "env": {"H5ZFP_THREADS": "1", "H5ZFP_BACKEND": "cpu"}}
    with LocalCluster(n_workers=options.workers, **settings) as cluster, Client(cluster):
        within_a_file = tuple(range(1, array.ndim))
        means, peaks = da.compute(array.mean(within_a_file, dtype="f8"), array.max(within_a_file))
    for path, mean, peak in zip(options.files, means, peaks, strict=True):
        print(f"{path}: mean {mean:.9g}, maximum {peak:.9g}")


if __name__ == "__main__":
    main()
