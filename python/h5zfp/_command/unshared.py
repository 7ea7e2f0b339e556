"""Copies of an object's type, dataspace and creation list that another file can take.

A file may keep such messages in a table that its objects share. HDF5's own copies of them still point into that table,
and an object that is made from one in another file cannot be opened.
"""

from typing import Any

import h5py
import numpy as np
from h5py import h5p, h5s, h5t

from .hdf5 import call


def type_like(old: h5t.TypeID) -> h5t.TypeID:
    return h5t.decode(old.encode())


def space_of(owner: Any) -> h5s.SpaceID:
    old = owner.get_space()
    if old.get_simple_extent_type() != h5s.SIMPLE:
        return h5s.create(old.get_simple_extent_type())
    return h5s.create_simple(old.shape, old.get_simple_extent_dims(maxdims=True))


def creation_of(dataset: h5py.Dataset, with_filters: bool = True) -> h5p.PropDCID:
    creation = dataset.id.get_create_plist()
    if steps := list(map(creation.get_filter, range(creation.get_nfilters()))):
        _clear_pipeline(creation)
    for number, flags, words, _ in steps if with_filters else []:
        creation.set_filter(number, flags, words)
    return creation


def _clear_pipeline(creation: h5p.PropDCID) -> None:
    """Removing the filters would leave the pipeline marked as shared, so a new list's takes its place."""
    size = np.zeros(1, np.uintp)
    call("H5Pget_size", creation, b"pline", size)
    empty = np.zeros(size[0], np.uint8)
    call("H5Pget", h5p.create(h5p.DATASET_CREATE), b"pline", empty)
    call("H5Pset", creation, b"pline", empty)
