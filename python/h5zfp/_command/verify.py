"""Checks that a repacked file, closed and opened again, holds all that its source does."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import h5py

from .._access.header import filters_of, mode_of
from .._access.stored import stored_chunks, stored_origins
from .._advice.slabs import Slab, chunks_meeting, shape_of, values_in
from .check import Check, Checked, digest_of
from .container import user_block
from .filters import filters_for, pipeline_of
from .hdf5 import attribute_names, has_pointers, keeps_attribute_order
from .notes import is_as_noted, keys_with
from .output import naming
from .plan import Change, Note, Plan
from .recode import slabs_to_write
from .tree import Tree, text
from .values import (
    Progress,
    Trees,
    are_identical,
    bytes_of,
    cell_outside,
    chunk_count,
    have_same_bytes,
    have_same_fill,
    is_plain,
    lies_elsewhere,
    same,
    sparse_slabs,
    written_slabs,
)


def verify(
    source: Tree,
    result: Tree,
    plan: Plan,
    checked: Mapping[str, Checked] | None = None,
    advance: Progress = lambda _: None,
) -> dict[str, Checked]:
    """Raises an error for the first thing that is wrong, or gives what was found in each dataset.

    `checked` has the datasets whose chunks were decoded and compared as they were written.
    """
    for name in source.links | result.links:
        if name not in result.links:
            raise ValueError(f"{name} did not arrive")
        if source.links.get(name) != result.links[name]:
            raise ValueError(f"{name} does not lead where it did")
    if list(source.links) != list(result.links):
        raise ValueError("the links are in another order")
    if user_block(source) != user_block(result):
        raise ValueError("the user block did not arrive")

    found, trees = {}, (source, result)
    for name in source.names.values():
        with naming(name):
            old, new, change = source[name], result[name], plan.changes.get(name)
            _check_attributes(old, new, plan.notes.get(name, {}), trees)
            if isinstance(old, h5py.Datatype) and not old.id.equal(new.id):
                raise ValueError("the type has changed")
            if isinstance(old, h5py.Dataset):
                _check_storage(old, new, change)
                found[name] = _check_values(old, new, change, (checked or {}).get(name), trees, advance)
    return found


def _check_attributes(old: Any, new: Any, notes: dict[bytes, Note], trees: Trees) -> None:
    expected, arrived = keys_with(old, notes), attribute_names(new.id)
    for key in expected:
        if key in notes:
            is_right = is_as_noted(new, key, notes[key])
        else:
            is_right = h5py.h5a.exists(new.id, key) and _is_same_attribute(old, new, key, trees)
        if not is_right:
            raise ValueError(f"the attribute {text(key)} did not arrive as it was")
    if keeps_attribute_order(old.id) and arrived != expected:
        raise ValueError("the attributes are in another order")


def _is_same_attribute(old: Any, new: Any, key: bytes, trees: Trees) -> bool:
    first, second = h5py.h5a.open(old.id, key), h5py.h5a.open(new.id, key)
    if not first.get_type().equal(second.get_type()) or first.shape != second.shape:
        return False
    if has_pointers(first.get_type()):
        return same(old.attrs[key], new.attrs[key], trees)
    return have_same_bytes(first, second)


def _check_storage(old: h5py.Dataset, new: h5py.Dataset, change: Change | None) -> None:
    # A virtual dataset's shape depends on the sources that are found.
    is_same_shape = old.is_virtual or old.shape == new.shape
    if not (old.id.get_type().equal(new.id.get_type()) and is_same_shape and old.maxshape == new.maxshape):
        raise ValueError("its type or its shape has changed")
    if _places_of(old) != _places_of(new):
        raise ValueError("it does not lead to the values that it did")
    if change is None:
        if (old.chunks, pipeline_of(old.id)) != (new.chunks, pipeline_of(new.id)):
            raise ValueError("its chunks or its filters have changed")
        return
    has_filters = list(filters_of(new)) == filters_for(old, is_compressed=bool(change.storage))
    if not has_filters or new.chunks != change.chunks or (change.storage and not mode_of(new)[0]):
        raise ValueError(f"it was not {'compressed' if change.storage else 'decompressed'}")


def _places_of(dataset: h5py.Dataset) -> list[Any]:
    """Where a virtual or an external dataset has its values."""
    creation = dataset.id.get_create_plist()
    if not dataset.is_virtual:
        return list(map(creation.get_external, range(creation.get_external_count())))
    places = []
    for index in range(creation.get_virtual_count()):
        spaces = creation.get_virtual_vspace(index), creation.get_virtual_srcspace(index)
        places.append([creation.get_virtual_filename(index), creation.get_virtual_dsetname(index), *map(_cut, spaces)])
    return places


def _cut(space: h5py.h5s.SpaceID) -> Any:
    if space.get_select_type() != h5py.h5s.SEL_HYPERSLABS:
        return space.get_select_type()
    return (
        space.get_regular_hyperslab() if space.is_regular_hyperslab() else space.get_select_hyper_blocklist().tolist()
    )


def _check_values(
    old: h5py.Dataset,
    new: h5py.Dataset,
    change: Change | None,
    checked: Checked | None,
    trees: Trees,
    advance: Progress,
) -> Checked:
    if lies_elsewhere(old) or not old.size:
        return checked or Checked(0.0)
    is_all_written = _check_chunk_count(old, new)
    if checked:
        if digest_of(stored_chunks(new)) != checked.digest:
            raise ValueError("its chunks are not the ones that were checked")
    elif change and change.storage:
        check = Check(old, new, change.storage)
        for slab in slabs_to_write(old, change.chunks):
            check.add(slab, values_in(old, slab), values_in(new, slab))
        checked = check.result()
    else:
        stored_share = old.id.get_storage_size() / bytes_of(old)
        if not _are_same(old, new, written_slabs(old), trees, lambda size: advance(int(size * stored_share))):
            raise ValueError("its values have changed")
    # This comes last, since HDF5 may list an unwritten chunk as stored once it has been read.
    if not is_all_written:
        _check_fill(old, new, trees)
    return checked or Checked(0.0)


def _check_chunk_count(old: h5py.Dataset, new: h5py.Dataset) -> bool:
    """The copy has the chunks that it should and no others. Says whether that is all of them."""
    written = sparse_slabs(old) if old.id.get_storage_size() else []
    if new.chunks:
        expected = chunk_count(new) if written is None else len(chunks_meeting(written, new.chunks, new.shape))
        if new.id.get_num_chunks() != expected:
            raise ValueError(f"it has {new.id.get_num_chunks()} chunks, and should have {expected}")
    return written is None


def _check_fill(old: h5py.Dataset, new: h5py.Dataset, trees: Trees) -> None:
    if old.id.get_create_plist().fill_value_defined() == h5py.h5d.FILL_VALUE_UNDEFINED:
        return
    cell = cell_outside(set(stored_origins(new) if new.chunks else []), new.chunks or new.shape, new.shape)
    if cell is not None and not have_same_fill(old, new, cell, trees):
        raise ValueError("its fill value has changed")


def _are_same(old: h5py.Dataset, new: h5py.Dataset, slabs: Iterable[Slab], trees: Trees, advance: Progress) -> bool:
    """Numbers have the fast reads, and pointers must be followed. All else goes by its bytes, whatever its type."""
    if is_plain(old) or has_pointers(old.id.get_type()):
        return are_identical(old, new, slabs, trees, advance)
    for slab in slabs:
        if not have_same_bytes(old.id, new.id, slab):
            return False
        advance(math.prod(shape_of(slab)) * old.id.get_type().get_size())
    return True
