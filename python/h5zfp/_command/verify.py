"""Checks that a repacked file, closed and opened again, holds all that its source does."""

import itertools
import math
from collections.abc import Iterable, Mapping
from typing import Any

import h5py
import numpy as np

from .._access.header import filters_of, mode_of
from .._access.stored import stored_chunks, stored_origins
from .._advice.slabs import Slab, corners, shape_of, slab_at, values_in
from .._zfp import FILTER_ID
from .container import user_block
from .filters import pipeline_of
from .hdf5 import attribute_names, has_pointers, keeps_attribute_order, read_rows
from .output import naming
from .plan import Change, Plan, chunks_meeting, lies_elsewhere
from .recode import Check, Checked, digest_of, slabs_to_write
from .tree import Tree, raw, text
from .values import Progress, are_identical, bytes_of, chunk_count, is_plain, same, sparse_slabs, written_slabs

Trees = tuple[Tree, Tree]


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


def _check_attributes(old: Any, new: Any, notes: dict[bytes, bytes], trees: Trees) -> None:
    expected, arrived = list(dict.fromkeys([*attribute_names(old.id), *notes])), attribute_names(new.id)
    for key in expected:
        if key in notes:
            is_right = key in new.attrs and raw(text(new.attrs[key])) == notes[key]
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
    return same(old.attrs[key], new.attrs[key], trees) if has_pointers(first.get_type()) else _same_rows(first, second)


def _same_rows(first: Any, second: Any, slab: Slab = ()) -> bool:
    with read_rows(first, slab) as old, read_rows(second, slab) as new:
        return np.array_equal(old, new)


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
    expected = [FILTER_ID] * bool(change.compression) + [h5py.h5z.FILTER_FLETCHER32] * change.has_checksum
    if list(filters_of(new)) != expected or new.chunks != change.chunks or (change.compression and not mode_of(new)[0]):
        raise ValueError(f"it was not {'compressed' if change.compression else 'decompressed'}")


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
    _check_unwritten(old, new, trees)
    if checked:
        if digest_of(stored_chunks(new)) != checked.digest:
            raise ValueError("its chunks are not the ones that were checked")
        return checked
    if change and change.compression:
        check = Check(old, new, change)
        for slab in slabs_to_write(old, change.chunks):
            check.add(values_in(old, slab), values_in(new, slab))
        return check.result()
    stored_share = old.id.get_storage_size() / bytes_of(old)
    if not _are_same(old, new, written_slabs(old), trees, lambda size: advance(int(size * stored_share))):
        raise ValueError("its values have changed")
    return Checked(0.0)


def _check_unwritten(old: h5py.Dataset, new: h5py.Dataset, trees: Trees) -> None:
    """The copy has the chunks that it should and no others, and an unwritten cell reads as it did."""
    written = sparse_slabs(old) if old.id.get_storage_size() else []
    if new.chunks:
        expected = chunk_count(new) if written is None else len(chunks_meeting(written, new.chunks, new.shape))
        if new.id.get_num_chunks() != expected:
            raise ValueError(f"it has {new.id.get_num_chunks()} chunks, and should have {expected}")
    if written is None or old.id.get_create_plist().fill_value_defined() == h5py.h5d.FILL_VALUE_UNDEFINED:
        return
    datatype = old.id.get_type()
    for cell in _an_unwritten_cell(new):
        if datatype.get_class() == h5py.h5t.STRING and datatype.is_variable_str():
            # HDF5 cannot give an unwritten string of variable length from a file that is only read.
            is_same = old.fillvalue == new.fillvalue
        elif has_pointers(datatype):
            is_same = are_identical(old, new, [cell], trees, lambda _: None)
        else:
            is_same = _same_rows(old.id, new.id, cell)
        if not is_same:
            raise ValueError("its fill value has changed")


def _an_unwritten_cell(dataset: h5py.Dataset) -> list[Slab]:
    """One cell or none, of a dataset whose source was not all written."""
    taken = set(stored_origins(dataset) if dataset.chunks else [])
    sides = dataset.chunks or dataset.shape
    # A vast dataset has a gap among its first few chunks.
    reach = tuple(min(size, (len(taken) + 1) * side) for size, side in zip(dataset.shape, sides, strict=True))
    gaps = (corner for corner in corners(reach, sides) if corner not in taken)
    return [slab_at(corner, (1,) * dataset.ndim, dataset.shape) for corner in itertools.islice(gaps, 1)]


def _are_same(old: h5py.Dataset, new: h5py.Dataset, slabs: Iterable[Slab], trees: Trees, advance: Progress) -> bool:
    """Numbers have the fast reads, and pointers must be followed. All else goes by its bytes, whatever its type."""
    if is_plain(old) or has_pointers(old.id.get_type()):
        return are_identical(old, new, slabs, trees, advance)
    for slab in slabs:
        if not _same_rows(old.id, new.id, slab):
            return False
        advance(math.prod(shape_of(slab)) * old.id.get_type().get_size())
    return True
