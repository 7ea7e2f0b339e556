"""Makes a file, and groups, that are stored as the source's are. Nothing records a time, so copies are repeatable."""

import contextlib
import os
from collections.abc import Iterator
from typing import Any

import h5py
from h5py import h5f, h5p

from .hdf5 import call
from .tree import Tree, limit_metadata_cache


@contextlib.contextmanager
def file_like(source: Tree, path: str) -> Iterator[h5py.File]:
    """A new file with the source's format, file-space strategy and user block."""
    creation = source.file.id.get_create_plist()
    _keep_order(source["/"].id, creation)
    # The oldest format that a file may use decides its superblock's version.
    oldest = {0: h5f.LIBVER_EARLIEST, 1: h5f.LIBVER_EARLIEST, 2: h5f.LIBVER_V18}.get(
        superblock(source), h5f.LIBVER_V110
    )
    access = h5p.create(h5p.FILE_ACCESS)
    access.set_libver_bounds(oldest, h5f.LIBVER_LATEST)
    access.set_fclose_degree(h5f.CLOSE_STRONG)
    # With no chunk cache, what is read back has been through the filter.
    access.set_cache(0, 1, 0, 0.75)
    # A write that fails must do so at once, and not in a destructor.
    access.set_sieve_buf_size(0)
    file = h5py.File(h5f.create(os.fsencode(path), h5f.ACC_EXCL, creation, access))
    limit_metadata_cache(file)
    if oldest == h5f.LIBVER_EARLIEST and any(_has_newer_header(source[name]) for name in source.names.values()):
        call("H5Fset_libver_bounds", file.id, h5f.LIBVER_V18, h5f.LIBVER_LATEST)
    # After a failure the file stays open, since closing it can crash HDF5; see `isolation`.
    yield file
    file.close()
    with open(path, "r+b") as written:
        written.write(user_block(source))


def superblock(tree: Tree) -> int:
    return int(tree.file.id.get_create_plist().get_version()[0])


def user_block(tree: Tree) -> bytes:
    return os.pread(tree.file.id.get_vfd_handle(), tree.file.userblock_size, 0)


def _has_newer_header(item: Any) -> bool:
    """An old file can have objects in HDF5 1.8's format, the first that holds attributes of over 64 KiB."""
    return bool(h5py.h5o.get_info(item.id).hdr.version > 1)


def group_creation(group: h5py.Group) -> h5p.PropGCID:
    """The group's own list will not do, since it tells where in the source its links are."""
    creation = h5p.create(h5p.GROUP_CREATE)
    _keep_order(group.id, creation)
    return creation


def _keep_order(group: h5py.h5g.GroupID, creation: Any) -> None:
    old = group.get_create_plist()
    creation.set_link_creation_order(old.get_link_creation_order())
    creation.set_attr_creation_order(old.get_attr_creation_order())
    creation.set_obj_track_times(False)
