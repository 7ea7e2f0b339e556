"""Checks that a repacked file holds all that its source does, since h5repack exits with 0 after most failures."""

from typing import Any

import h5py
import numpy as np

from .._header import filters_of, mode_of
from .._zfp import FILTER_ID
from .output import naming, progress
from .plan import Change, Plan
from .tree import Tree
from .values import Numbers, Progress, are_identical, bytes_of, declared_in, same, slabs


def verify(source: Tree, result: Tree, plan: Plan) -> dict[str, float]:
    """Raises an error for the first thing that is wrong, or gives each dataset's largest error."""
    for name in source.links | result.links:
        if name not in result.links:
            raise ValueError(f"{name} did not arrive{_plugin_hint(source, name)}")
        if source.links.get(name) != result.links[name]:
            raise ValueError(f"{name} does not lead where it did")
    if _user_block(source) != _user_block(result):
        raise ValueError("the user block did not arrive")
    trees = source, result
    for name in source.names.values():
        with naming(name):
            _check_attributes(source[name].attrs, result[name].attrs, trees)
            if isinstance(source[name], h5py.Dataset):
                _check_storage(source[name], result[name], plan.changes.get(name))

    errors = {}
    with progress("checking", sum(bytes_of(source[name]) for name in source.datasets)) as bar:
        for name in source.datasets:
            with naming(name):
                errors[name] = _check_values(source[name], result[name], plan.changes.get(name), trees, bar.update)
    return errors


def range_warnings(source: Tree, result: Tree, errors: dict[str, float]) -> list[str]:
    """An error within the bound can still take a value out of CF's valid range, where netCDF's readers mask it."""
    found = []
    for name in (name for name, error in errors.items() if error):
        if count := _newly_invalid(Numbers(source[name], result[name])):
            found.append(f"{name}: {count} cells have left its valid range, and some readers will take them as missing")
    return found


def _newly_invalid(numbers: Numbers) -> int:
    dataset, count = numbers.datasets[0], 0
    both, least, most = (declared_in(dataset, f"valid_{key}") for key in ("range", "min", "max"))
    if not (len(both) == 2 or least or most):
        return 0
    low, high = both if len(both) == 2 else (max(least, default=-np.inf), min(most, default=np.inf))
    with progress("checking the valid range", bytes_of(dataset)) as bar:
        for slab in slabs(*numbers.datasets):
            was_valid, is_valid = ((side >= low) & (side <= high) for side in numbers.read(slab))
            count += int(np.count_nonzero(was_valid & ~is_valid))
            bar.update(was_valid.size * dataset.dtype.itemsize)
    return count


def _plugin_hint(source: Tree, name: str) -> str:
    """h5repack leaves out what it cannot decode, and lacks even the LZF that h5py has built in."""
    filters = filters_of(source[name]) if name in source.datasets else {}
    plugins = [filters[number] for number in filters if number >= h5py.h5z.FILTER_RESERVED and number != FILTER_ID]
    return f"; h5repack needs a plugin for its filter {plugins[0]} on HDF5_PLUGIN_PATH" if plugins else ""


def _user_block(tree: Tree) -> bytes:
    with open(tree.path, "rb") as file:
        return file.read(tree.file.userblock_size)


def _check_attributes(old: h5py.AttributeManager, new: h5py.AttributeManager, trees: tuple[Tree, Tree]) -> None:
    for key in old:
        if key not in new or not same(old[key], new[key], trees):
            raise ValueError(f"the attribute {key} did not arrive as it was")


def _check_storage(old: h5py.Dataset, new: h5py.Dataset, change: Change | None) -> None:
    if (old.id.get_type(), old.shape, old.maxshape) != (new.id.get_type(), new.shape, new.maxshape):
        raise ValueError("its type or its shape has changed")
    if change is None:
        return
    expected = [FILTER_ID] * bool(change.compression) + [h5py.h5z.FILTER_FLETCHER32] * change.has_checksum
    if list(filters_of(new)) != expected or new.chunks != change.chunks or (change.compression and not mode_of(new)[0]):
        raise ValueError(f"it was not {'compressed' if change.compression else 'decompressed'}")


def _check_values(
    old: h5py.Dataset, new: h5py.Dataset, change: Change | None, trees: tuple[Tree, Tree], advance: Progress
) -> float:
    mode: dict[str, Any] = change.compression.get_config() if change and change.compression else {"reversible": True}
    if "reversible" in mode:
        if not are_identical(old, new, trees, advance):
            raise ValueError("its values have changed")
        return 0.0
    found = Numbers(old, new).measure(advance)
    largest = found["max_error"] or 0.0
    if found["mismatched"]:
        raise ValueError(
            f"{found['mismatched']} cells have become missing or ceased to be, as when a value is rounded to the "
            "missing one; choose a finer mode, or leave this dataset out"
        )
    if largest > mode.get("accuracy", largest):
        raise ValueError(f"its largest error, {largest}, is above {mode['accuracy']}")
    return largest
