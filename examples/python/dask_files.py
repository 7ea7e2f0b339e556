"""Opens one ZFP dataset from each of many files as a single Dask array, and reduces it on a local cluster."""

import argparse

import dask.array as da
import h5py
import numpy as np
from distributed import Client, LocalCluster

import h5zfp


class Stored:
    """A dataset that can be sent to workers, as an open file cannot. Dask hands it the slices that are wanted."""

    def __init__(self, path: str, name: str) -> None:
        self.path, self.name = path, name
        with h5py.File(path) as file:
            dataset = file[name]
            self.shape, self.ndim, self.dtype, self.chunks = dataset.shape, dataset.ndim, dataset.dtype, dataset.chunks

    def __getitem__(self, selection: tuple[slice | int, ...]) -> np.ndarray:
        with h5py.File(self.path) as file:
            return h5zfp.read(file[self.name], selection)


def open_files(paths: list[str], name: str) -> da.Array:
    """The files lie along a new first axis. Dask makes its chunks of whole HDF5 chunks, so none is decoded twice."""
    return da.stack([da.from_array(Stored(path, name), name=False, fancy=False) for path in paths])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset")
    parser.add_argument("files", nargs="+")
    parser.add_argument("--workers", type=int, default=2)
    options = parser.parse_args()

    array = open_files(options.files, options.dataset)
    # A process makes one call into HDF5 at a time, so the cores go to workers and not to their threads.
    settings = {"threads_per_worker": 1, "env": {"H5ZFP_THREADS": "1", "H5ZFP_BACKEND": "cpu"}}
    with LocalCluster(n_workers=options.workers, dashboard_address=None, **settings) as cluster, Client(cluster):
        within_a_file = tuple(range(1, array.ndim))
        means, peaks = da.compute(array.mean(within_a_file, dtype="f8"), array.max(within_a_file))
    for path, mean, peak in zip(options.files, means, peaks, strict=True):
        print(f"{path}: mean {mean:.9g}, maximum {peak:.9g}")


if __name__ == "__main__":
    main()
