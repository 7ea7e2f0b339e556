"""xarray's engine `h5zfp`.

h5netcdf's engine opens and decodes the file. That leaves each variable as a chain of lazy arrays, linked by their
attribute `array`, whose last link reads the file under a lock. For a ZFP variable, a `ZfpArray` replaces it.
"""

import contextlib
import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import h5py
import xarray as xr
from xarray.backends import BackendArray, H5netcdfBackendEntrypoint
from xarray.backends.h5netcdf_ import H5NetCDFArrayWrapper
from xarray.core import indexing

from .._access.direct import read
from .._access.header import filters_of
from .._access.reader import Reader
from .._zfp import FILTER_ID
from .piecewise import Piecewise

# Listing so many chunks takes a few milliseconds. A variable with more, or one that may be remote, is listed
# only if it is read.
_MOST_CHUNKS_LISTED_AT_OPEN = 1 << 13


class Engine(H5netcdfBackendEntrypoint):
    """Has the arguments and the results of `engine="h5netcdf"`, and reads ZFP variables on all cores, with no lock."""

    description = "Open netCDF-4 and HDF5 files as h5netcdf does, and read their ZFP variables directly"
    url = ""
    open_dataset_parameters = tuple(inspect.signature(H5netcdfBackendEntrypoint().open_dataset).parameters)

    def guess_can_open(self, filename_or_obj: Any) -> bool:
        """It is used only when it is named."""
        return False

    def open_dataset(self, filename_or_obj: Any, **options: Any) -> xr.Dataset:
        return _made_direct(super().open_dataset(filename_or_obj, **options))

    def open_groups_as_dict(self, filename_or_obj: Any, **options: Any) -> dict[str, xr.Dataset]:
        """`open_datatree` calls this too."""
        groups = super().open_groups_as_dict(filename_or_obj, **options)
        return {path: _made_direct(group) for path, group in groups.items()}


class ZfpArray(BackendArray):
    """Reads through a `Reader` where one can be had, and otherwise under the lock of h5netcdf's store."""

    def __init__(self, locked: Any, dataset: h5py.Dataset) -> None:
        """`locked` is the `H5NetCDFArrayWrapper` that it replaces."""
        self._locked, self.shape, self.dtype = locked, locked.shape, locked.dtype
        self.forget()
        chunks = math.prod(-(-size // side) for size, side in zip(dataset.shape, dataset.chunks, strict=True))
        if chunks <= _MOST_CHUNKS_LISTED_AT_OPEN and dataset.file.driver != "fileobj":
            self._list(dataset)

    def forget(self) -> None:
        """Lets go of the reader's descriptor and indices. A later read makes another."""
        self._reader: Reader | None = None
        self._is_listed = False

    def _list(self, dataset: h5py.Dataset) -> None:
        # A damaged variable must not keep the others from opening. Reading it raises the error again.
        with contextlib.suppress(OSError, ValueError):
            reader = Reader(dataset)
            self._reader = reader if reader.is_direct and reader.shape == self.shape else None
        self._is_listed = True

    def __getitem__(self, key: indexing.ExplicitIndexer) -> Any:
        return indexing.explicit_indexing_adapter(key, self.shape, indexing.IndexingSupport.OUTER, self._read)

    def _read(self, key: tuple[Any, ...]) -> Any:
        if not self._is_listed:
            with self._locked.datastore.lock:
                if not self._is_listed:
                    self._list(self._locked.get_array(needs_lock=False)._h5ds)
        if (reader := self._reader) is not None:
            try:
                return reader[key]
            except OSError:
                if reader._is_remote:
                    raise
                # The file may only have been renamed or added to, which HDF5 takes in its stride.
                self.forget()
        with self._locked.datastore.lock:
            dataset = self._locked.get_array(needs_lock=False)._h5ds
            if dataset.shape == self.shape:
                return read(dataset, key)
        # h5netcdf pads a variable that is shorter than its unlimited dimension.
        return self._locked[indexing.OuterIndexer(key)]


@dataclass(frozen=True)
class _Closer:
    """A class, since a dataset is pickled with it."""

    arrays: list[ZfpArray]
    close_store: Callable[[], None] | None

    def __call__(self) -> None:
        for array in self.arrays:
            array.forget()
        if self.close_store:
            self.close_store()


def _made_direct(group: xr.Dataset) -> xr.Dataset:
    arrays = []
    for variable in group.variables.values():
        # This is h5py's name for every plugin, and no engine can save a variable that has it.
        if variable.encoding.get("compression") == "unknown":
            del variable.encoding["compression"], variable.encoding["compression_opts"]
        if variable.encoding.get("chunksizes") and (array := _put_zfp_array_under(variable)) is not None:
            arrays.append(array)
    group.set_close(_Closer(arrays, group._close))
    return group


def _put_zfp_array_under(variable: xr.Variable) -> ZfpArray | None:
    chain: list[Any] = [variable._data]
    while isinstance(chain[-1], indexing.ExplicitlyIndexed) and hasattr(chain[-1], "array"):
        chain.append(chain[-1].array)
    *links, locked = chain
    if not isinstance(locked, H5NetCDFArrayWrapper):
        return None
    dataset = locked.get_array()._h5ds  # type: ignore[no-untyped-call]
    if not isinstance(dataset, h5py.Dataset) or FILTER_ID not in filters_of(dataset):
        return None

    links[-1].array = array = ZfpArray(locked, dataset)
    for link in links:
        # Masking and scaling each copy the array on one core, which would take longer than decoding it.
        if hasattr(link, "func") and link.dtype.kind == "f":
            fills = getattr(link.func, "keywords", {}).get("encoded_fill_values", ())
            link.func = Piecewise(link.func, link.dtype, tuple(fills))
    return array
