"""Decides what `repack` does with each dataset."""

import dataclasses
import io
import posixpath
from typing import Any

import h5py
import numpy as np

from .._chunks import chunks_for
from .._header import filters_of
from .._library import last_error
from .._zfp import FILTER_ID, Zfp
from .output import naming
from .tree import Tree, text
from .values import bytes_of, check_filters, fill_of, in_type, missing_of

# A chunk index alone takes about 3 KiB, so a smaller dataset would hardly shrink.
_LEAST_BYTES = 8 << 10


@dataclasses.dataclass(frozen=True)
class Change:
    """A dataset's new storage. Without `compression`, it is decompressed."""

    compression: Zfp | None
    chunks: tuple[int, ...]
    has_checksum: bool


@dataclasses.dataclass
class Plan:
    changes: dict[str, Change] = dataclasses.field(default_factory=dict)
    reasons: dict[str, str] = dataclasses.field(default_factory=dict)
    """Why each of the other datasets stays as it is."""


def make_plan(tree: Tree, wanted: list[str], mode: dict[str, Any], missing: float | None) -> Plan:
    """With no `mode`, the plan is to decompress."""
    plan, selected, coordinates = Plan(), tree.select(wanted), _coordinates(tree)
    for name in tree.datasets:
        with naming(name):
            dataset = tree[name]
            _check_copyable(dataset)
            if name not in selected:
                outcome: Change | str = "not selected"
            elif not mode:
                is_zfp = FILTER_ID in filters_of(dataset)
                outcome = Change(None, dataset.chunks, dataset.fletcher32) if is_zfp else "not compressed with ZFP"
            else:
                by_default = None if selected[name] else _left_by_default(dataset, name in coordinates)
                outcome = _obstacle(dataset) or by_default or _compression(dataset, mode, missing)
            if isinstance(outcome, Change):
                plan.changes[name] = outcome
            elif selected.get(name):
                raise ValueError(f"it cannot be {'compressed' if mode else 'decompressed'}: {outcome}")
            else:
                plan.reasons[name] = outcome
    if not plan.changes:
        reasons = ", ".join(dict.fromkeys(plan.reasons[name] for name in selected)) or "no datasets"
        cure = "; --dataset names one whatever its size or role" if mode and selected else ""
        raise ValueError(f"{tree.path} has nothing to {'compress' if mode else 'decompress'} ({reasons}){cure}")
    return plan


def _check_copyable(dataset: h5py.Dataset) -> None:
    if dataset.is_virtual or dataset.external:
        raise ValueError(
            "its values lie in other files, which h5repack would write to; repack files that hold their own"
        )
    check_filters(dataset)


def _coordinates(tree: Tree) -> set[str]:
    """Dimension scales, which are netCDF's coordinate variables, and what CF's attributes name as such."""
    found = set()
    for name in ["/", *tree.datasets]:
        attributes, group = tree[name].attrs, posixpath.dirname(name)
        if _text_of(attributes, "CLASS") == "DIMENSION_SCALE":
            found.add(name)
        for word in " ".join(_text_of(attributes, key) for key in ("coordinates", "bounds", "climatology")).split():
            # CF looks for a name in the variable's group, and then in each group above it.
            above = [group.rsplit("/", levels)[0] or "/" for levels in range(group.count("/") + 1)]
            paths = (posixpath.normpath(posixpath.join(start, word)) for start in above)
            found.update([tree.first_name(item) for path in paths if (item := tree.find(path)) is not None][:1])
    return found


def _text_of(attributes: h5py.AttributeManager, key: str) -> str:
    return " ".join(text(item) for item in np.ravel(attributes.get(key, "")) if isinstance(item, str | bytes))


def _obstacle(dataset: h5py.Dataset) -> str | None:
    dtype = dataset.dtype
    if dtype.kind not in "fiu" or dtype.itemsize not in (4, 8) or dataset.id.get_type() != h5py.h5t.py_create(dtype):
        return "not 32- or 64-bit numbers"
    return "fewer than 2 values" if (dataset.size or 0) < 2 else None


def _left_by_default(dataset: h5py.Dataset, is_coordinate: bool) -> str | None:
    if is_coordinate:
        return "a coordinate"
    if dataset.dtype.kind != "f":
        return "integers"
    return f"under {_LEAST_BYTES >> 10} KiB" if bytes_of(dataset) < _LEAST_BYTES else None


def _compression(dataset: h5py.Dataset, mode: dict[str, Any], missing: float | None) -> Change | str:
    fill, given = fill_of(dataset), [] if missing is None else in_type(missing, dataset.dtype)
    if missing is not None and np.isfinite(float(missing)) and not given:
        raise ValueError(f"{dataset.dtype.name} cannot hold the missing value {missing}")
    # The filter learns the fill value from HDF5, and its parameters have room for one more.
    others = [value for value in dict.fromkeys(missing_of(dataset) + given) if value not in fill]
    if "reversible" in mode:
        others = []
    if len(others) > 1:
        return f"more than one missing value beside HDF5's fill value: {' and '.join(map(str, others))}"
    compression = Zfp(**mode, missing=others[0] if others else None)
    chunks = chunks_for(dataset.shape, dataset.dtype.itemsize)
    try_out(compression, dataset.dtype, chunks, fill[0] if fill else None)
    return Change(compression, chunks, dataset.fletcher32)


def try_out(compression: Zfp, dtype: Any, chunks: tuple[int, ...], fill: Any = None) -> None:
    """Raises the filter's refusal, if it has one, which h5repack would hide."""
    with h5py.File(io.BytesIO(), "w") as file:
        try:
            file.create_dataset("trial", chunks, dtype, chunks=chunks, compression=compression, fillvalue=fill)
        except ValueError:
            # What may follow the first sentence is for those who write cd_values by hand.
            raise ValueError(last_error().partition(". In cd_values")[0]) from None
