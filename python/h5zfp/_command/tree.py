"""A file's links and objects, and those that the user names."""

import argparse
import contextlib
import difflib
import functools
import math
import os
import tempfile
from collections.abc import Iterator, Mapping
from typing import Any

import h5py

from .._advice.marks import text_of
from . import classic
from .output import naming

Address = tuple[int, int]

_METADATA_BYTES = 256 << 10
_OFF = 0


def raw(name: str) -> bytes:
    """A name as the file has it, which need not be UTF-8."""
    return name.encode(errors="surrogateescape")


def text(name: str | bytes) -> str:
    return name if isinstance(name, str) else name.decode(errors="surrogateescape")


def address_of(identifier: Any) -> Address:
    first, second = h5py.h5g.get_objinfo(identifier).objno
    return first, second


def limit_metadata_cache(file: h5py.File) -> None:
    """HDF5 counts what it caches by its size on disk, a twentieth of that in memory, and would keep up to 32 MiB of it.

    The cache still grows at once for a large entry, such as all the names of a group in the oldest format.
    """
    config = file.id.get_mdc_config()
    config.set_initial_size = True
    config.min_size = config.initial_size = _METADATA_BYTES
    # These two would follow the rate of hits, which is low on any walk through a file.
    config.incr_mode = config.decr_mode = _OFF
    file.id.set_mdc_config(config)


class _Attributes(Mapping[str, Any]):
    def __init__(self, item: Any) -> None:
        names: list[bytes] = []
        h5py.h5a.iterate(item.id, names.append)
        self._keys = dict.fromkeys(map(text, names))
        self._read = functools.cache(lambda key: item.attrs[key])

    def __contains__(self, key: object) -> bool:
        return key in self._keys

    def __getitem__(self, key: str) -> Any:
        return self._read(key)

    def __iter__(self) -> Iterator[str]:
        return iter(self._keys)

    def __len__(self) -> int:
        return len(self._keys)


def attributes_of(item: Any) -> Mapping[str, Any]:
    """An object's attributes, each read at most once. The rules ask for dozens that are not there."""
    return _Attributes(item)


def is_bare_dimension(dataset: h5py.Dataset) -> bool:
    """netCDF-4 stores a dimension that has no variable as a dataset with no values."""
    return text_of(dataset.attrs, "NAME").startswith("This is a netCDF dimension but not a netCDF variable")


class Tree:
    """Every link in a file, by creation order where the file keeps that. No soft or external link is followed.

    Attributes:
        names: Each object's first name, by its address.
        links: What each link is: its kind, and the first name or the path that it leads to.
        datasets: The first names of the datasets.
        is_classic: `path` is a classic netCDF file, and `file` is its conversion to netCDF-4.
    """

    def __init__(self, file: h5py.File, path: str, is_classic: bool = False) -> None:
        limit_metadata_cache(file)
        self.file, self.path, self.is_classic = file, path, is_classic
        self.names = {address_of(file["/"].id): "/"}
        self.links: dict[str, tuple[str, Any]] = {}
        self.datasets: list[str] = []
        found: list[tuple[bytes, int]] = []
        order = h5py.h5.INDEX_CRT_ORDER
        file.id.links.visit(lambda name, link: found.append((name, link.type)), info=True, idx_type=order)
        for relative, kind in found:
            name = f"/{text(relative)}"
            if kind != h5py.h5l.TYPE_HARD:
                self.links[name] = ("link", file.id.links.get_val(relative))
                continue
            item = self[name]
            first = self.names.setdefault(address_of(item.id), name)
            self.links[name] = (type(item).__name__.lower(), first)
            if first == name and isinstance(item, h5py.Dataset):
                self.datasets.append(name)

    def __getitem__(self, name: str) -> Any:
        item = h5py.h5o.open(self.file.id, raw(name))
        if isinstance(item, h5py.h5d.DatasetID):
            # Trees are only read, so h5py may keep each dataset's shape.
            return h5py.Dataset(item, readonly=True)
        return h5py.Group(item) if isinstance(item, h5py.h5g.GroupID) else h5py.Datatype(item)

    def caching_a_chunk(self, name: str) -> h5py.Dataset:
        """A dataset whose cache has room for one of its chunks, however large, so that samples decode it once."""
        dataset = self[name]
        access = dataset.id.get_access_plist()
        slots, size, preference = access.get_chunk_cache()
        needed = math.prod(dataset.chunks) * dataset.id.get_type().get_size() if dataset.chunks else 0
        if needed <= size or not dataset.id.get_create_plist().get_nfilters():
            return dataset
        # A dataset gets its cache when it is first opened.
        dataset.id.close()
        access.set_chunk_cache(slots, needed, preference)
        return h5py.Dataset(h5py.h5d.open(self.file.id, raw(name), access), readonly=True)

    def find(self, name: str) -> Any:
        """The object in this file that a path leads to, through any links, or None."""
        with contextlib.suppress(KeyError, ValueError, RuntimeError):
            item = self[name]
            return item if item.id.fileno == self.file.id.fileno else None
        return None

    def first_name(self, item: Any) -> str:
        return self.names[address_of(item.id)]

    def first_name_at(self, path: str) -> str | None:
        item = self.find(path)
        return None if item is None else self.first_name(item)

    def select(self, wanted: list[str]) -> dict[str, bool]:
        """The datasets that are `wanted`, or lie in a group that is, and whether each was named itself."""
        chosen: dict[str, bool] = {}
        for name in wanted:
            item = self.find(name)
            if isinstance(item, h5py.Dataset):
                chosen[self.first_name(item)] = True
            elif isinstance(item, h5py.Group):
                inside: list[bytes] = []
                h5py.h5o.visit(item.id, inside.append)
                chosen = {self.first_name(item[member]): False for member in inside} | chosen
            else:
                raise ValueError(f"{self.path} has no dataset or group {name!r}{self.hint(name)}")
        return {name: chosen[name] for name in self.datasets if name in chosen}

    def linked_files(self) -> list[str]:
        """The other HDF5 files that its external links and virtual datasets name."""
        targets = (target for kind, target in self.links.values() if kind == "link")
        files = [text(target[0]) for target in targets if isinstance(target, tuple)]
        for creation in (self[name].id.get_create_plist() for name in self.datasets):
            if creation.get_layout() == h5py.h5d.VIRTUAL:
                files += map(creation.get_virtual_filename, range(creation.get_virtual_count()))
        return [file for file in dict.fromkeys(files) if file != "."]

    def raw_files(self) -> list[str]:
        """The files in which datasets with external storage keep their values."""
        return [text(file) for name in self.datasets for file, _, _ in self[name].external or []]

    def hint(self, name: str) -> str:
        """What to add to an error about a name that the file lacks."""
        if self.links.get(f"/{name.lstrip('/')}", [""])[0] == "link":
            return ", only a link that leads out of the file or nowhere"
        known = {key.lower(): full for full in self.datasets for key in (full.rpartition("/")[2], full)}
        close = difflib.get_close_matches(name.strip().lower(), known, n=1)
        return f"; did you mean {known[close[0]]!r}?" if close else "; h5zfp info lists them"


def has_datasets(path: str) -> bool:
    """Whether it is an HDF5 or a netCDF file. Raises an error unless it is a file that can be read."""
    # HDF5's own text for a file that is absent, forbidden or a folder runs to several lines.
    os.close(os.open(path, os.O_RDONLY | os.O_NONBLOCK))
    if not os.path.isfile(path):
        raise ValueError(f"{path} is not a file")
    return bool(h5py.is_hdf5(path)) or classic.is_classic(path)


@contextlib.contextmanager
def open_tree(
    path: str, cache_bytes: int | None = None, *, scratch: str | None = None, with_values: bool = True
) -> Iterator[Tree]:
    """A classic netCDF file is converted first, within the folder `scratch`, and perhaps without its values."""
    if not has_datasets(path):
        raise ValueError(f"{path} is not an HDF5 or netCDF file")
    with contextlib.ExitStack() as stack:
        with naming(path):
            opened, is_classic = path, classic.is_classic(path)
            if is_classic:
                folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="h5zfp-", dir=scratch))
                opened = os.path.join(folder, "converted.nc")
                classic.convert(path, opened, with_values)
            try:
                file = stack.enter_context(h5py.File(opened, "r", rdcc_nbytes=cache_bytes))
            except BlockingIOError:
                raise OSError("another program has it open for writing") from None
            tree = Tree(file, path, is_classic)
        yield tree


def add_dataset_option(parser: argparse.ArgumentParser, verb: str) -> None:
    purpose = f"{verb} only this dataset, or those in this group; may be repeated"
    parser.add_argument("--dataset", action="append", metavar="NAME", help=purpose)
