"""Decides what `repack` does with each dataset."""

import dataclasses
import math
import posixpath
from collections.abc import Iterator
from typing import Any

import h5py
import numpy as np

from .._access.fills import Attributes, in_type
from .._access.header import filters_of, mode_of, named_missing
from .._advice.layout import Layout
from .._advice.marks import listed_marks, own_mark
from .._advice.policy import NOT_NUMBERS, Scope, decide
from .._advice.slabs import Shape
from .._advice.storage import Mode, Storage, without_options
from .._advice.variable import Variable
from .._zfp import FILTER_ID, OPTION_FLAGS
from .filters import check_filters
from .output import naming
from .reading import read_ahead
from .request import Request, Wish, wishes_for
from .tree import Tree, attributes_of
from .values import is_plain, lies_elsewhere, sparse_slabs

Note = bytes | np.ndarray[Any, Any] | None
"""An attribute's new text or numbers, or None to leave it out."""

# What the index of a dataset's chunks takes, at the least, in HDF5's older formats.
_INDEX_BYTES = 3 << 10
_LARGER = "ZFP would make it larger"
_SO_ALREADY = "already compressed in this way"
# A tight bound that is wider by less than this factor saves almost nothing. A relative bound drifts so from one repack
# to the next, since the errors change the range.
_SAME_TIGHT_BOUND = 1.1


@dataclasses.dataclass(frozen=True, slots=True)
class Change:
    """What becomes of a dataset. Without `storage`, it is decompressed."""

    storage: Storage | None
    chunks: Shape
    expected_bytes: int
    mode: Mode = dataclasses.field(default_factory=dict)
    """What the user has asked for."""
    most_bytes: int | None = None
    """The size above which the dataset is better left as it is. One that is named has none."""


@dataclasses.dataclass
class Plan:
    changes: dict[str, Change] = dataclasses.field(default_factory=dict)
    reasons: dict[str, str] = dataclasses.field(default_factory=dict)
    """Why each of the other datasets stays as it is."""
    notes: dict[str, dict[bytes, Note]] = dataclasses.field(default_factory=dict)
    """The attributes of each object that change."""

    def leave(self, name: str, reason: str = _LARGER) -> None:
        """For a dataset whose samples promised more than it gave."""
        del self.changes[name]
        self.notes.pop(name, None)
        self.reasons[name] = reason


def plan_for(tree: Tree, request: Request) -> Plan:
    plan, wishes = Plan(), wishes_for(tree, request)
    marks = listed_marks(_described_objects(tree), tree.first_name_at) if request.bounds else {}
    for name in tree.datasets:
        with naming(name):
            dataset, wish = tree.caching_a_chunk(name), wishes.get(name)
            check_filters(dataset)
            if wish is None:
                outcome: Change | str = "not selected"
            elif not request.bounds:
                outcome = _decompression(dataset)
            elif wish.mode is None:
                outcome = "no bound is given for it"
            else:
                attributes = attributes_of(dataset)
                mark = marks.get(name) or own_mark(name, attributes, attributes_of(tree[posixpath.dirname(name)]))
                outcome = _compression(dataset, attributes, mark, wish.mode, wish)
            if isinstance(outcome, Change):
                plan.changes[name] = outcome
            elif wish and outcome != _SO_ALREADY and _insists(wish):
                raise ValueError(f"it cannot be {'compressed' if request.bounds else 'decompressed'}: {outcome}")
            else:
                plan.reasons[name] = outcome
    return plan


def _insists(wish: Wish) -> bool:
    """Whether leaving the dataset alone would go against its name. That does meet a bound of "reversible"."""
    return wish.is_selected_by_name or (wish.scope == Scope.OWN and "reversible" not in (wish.mode or {}))


def _described_objects(tree: Tree) -> Iterator[tuple[str, Attributes]]:
    for name in tree.names.values():
        with naming(name):
            item = tree[name]
            attributes = attributes_of(item)
        yield name if isinstance(item, h5py.Group) else posixpath.dirname(name), attributes


def _decompression(dataset: h5py.Dataset) -> Change | str:
    if FILTER_ID not in filters_of(dataset):
        return "not compressed with ZFP"
    size = dataset.id.get_num_chunks() * math.prod(dataset.chunks) * dataset.id.get_type().get_size()
    return Change(None, dataset.chunks, size)


def _compression(
    dataset: h5py.Dataset, attributes: Attributes, mark: str | None, mode: Mode, wish: Wish
) -> Change | str:
    if lies_elsewhere(dataset):
        return "its values lie in other datasets or files"
    if not is_plain(dataset):
        return NOT_NUMBERS
    stored, is_named = dataset.id.get_storage_size(), wish.scope == Scope.OWN
    if dataset.size and not stored and not is_named:
        return "never written"
    written = sparse_slabs(dataset) if stored else []
    missing = [*named_missing(dataset), *_given_missing(dataset, mode, wish)]
    variable = Variable(dataset, attributes, _fill_of(dataset), missing, mark, written, read_ahead)
    storage = decide(variable, mode, wish.scope, Layout(wish.chunks, dataset.chunks if written else None, wish.read))
    if isinstance(storage, str):
        return storage

    # Encoding a tight dataset again would add the whole bound to its error, which not even its name asks for.
    if storage.method == "tight":
        adds_missing = storage.compression.get_config().get("missing") not in [None, *named_missing(dataset)]
        may_stay = not (is_named and adds_missing)
    else:
        may_stay = not is_named
    has_its_chunks = storage.chunks == dataset.chunks or not (wish.chunks or wish.read)
    if may_stay and has_its_chunks and _is_so_already(dataset, mode, storage):
        return _SO_ALREADY
    most = None if is_named else stored - (0 if dataset.chunks else _INDEX_BYTES)
    if most is not None and storage.expected_bytes > most:
        return _LARGER
    return Change(storage, storage.chunks, storage.expected_bytes, mode, most)


def _fill_of(dataset: h5py.Dataset) -> list[Any]:
    is_set = dataset.id.get_create_plist().fill_value_defined() == h5py.h5d.FILL_VALUE_USER_DEFINED
    return [dataset.fillvalue] if is_set and dataset.fillvalue else []


def _given_missing(dataset: h5py.Dataset, mode: Mode, wish: Wish) -> list[Any]:
    may_lose = dataset.dtype.itemsize >= 4 and (wish.scope == Scope.OWN or dataset.dtype.kind == "f")
    if wish.missing is None or "reversible" in mode or not may_lose:
        return []
    given = in_type(wish.missing, dataset.dtype)
    if np.isfinite(float(wish.missing)) and not given:
        raise ValueError(f"{dataset.dtype.name} cannot hold the missing value {wish.missing}")
    return given


def _is_so_already(dataset: h5py.Dataset, mode: Mode, storage: Storage) -> bool:
    """Encoding it again would then save little, and in a lossy mode add to its error."""
    present = mode_of(dataset)[1]
    if not storage.is_lossy:
        return "reversible" in present
    is_as_asked = {
        "tight": storage.method != "tight" or "tight" in present,
        "keep_sign": bool({"keep_sign", "quantize"} & present.keys()),
        "quantize": "quantize" in present,
    }
    if not all(is_as_asked[option] for option in OPTION_FLAGS if mode.get(option)):
        return False
    if storage.bounds is None:
        return without_options(present) == without_options(mode)
    # The file keeps a plain tolerance rounded down to a power of two.
    factor = _SAME_TIGHT_BOUND if storage.method == "tight" else 2
    return bool(factor * present.get("accuracy", 0) > storage.bounds.max())
