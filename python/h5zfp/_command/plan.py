"""Decides what `repack` does with each dataset."""

import dataclasses
import math
import posixpath
from collections.abc import Iterable, Sequence
from typing import Any

import h5py
import numpy as np

from .._access.fills import fill_of, in_type
from .._access.header import filters_of, mode_of, named_missing
from .._advice.axes import axes_named, axis_mark, coordinates_named
from .._advice.chunk_shapes import LONGEST_SIDES, coded_axes, shape_text
from .._advice.policy import NOT_NUMBERS, Mode, compression_of, decide, without_options
from .._advice.samples import Sample, trial_dataset
from .._advice.slabs import SLAB_BYTES, Shape, Slab, corners, joined, slab_at
from .._zfp import FILTER_ID, Zfp
from .filters import check_filters
from .output import naming
from .rules import Match, Rule, resolve
from .tree import Tree
from .values import is_plain, sparse_slabs

# What the index of a dataset's chunks takes, at the least, in HDF5's older formats.
_INDEX_BYTES = 3 << 10
_LARGER = "ZFP would make it larger"
_SO_ALREADY = "already compressed in this way"
# A tight bound that is wider by less than this factor saves almost nothing. A relative bound drifts so from one repack
# to the next, since the errors change the range.
_SAME_TIGHT_BOUND = 1.1


@dataclasses.dataclass(frozen=True)
class Request:
    """What the user asks for. With no `bounds`, that is to decompress."""

    wanted: Sequence[str]
    bounds: Sequence[Rule]
    chunks: Sequence[Rule] = ()
    missing: float | None = None


@dataclasses.dataclass(frozen=True)
class Job:
    """The request, for one file."""

    source: str
    target: str
    request: Request
    overwrite: bool
    is_dry_run: bool
    command: list[str] | None
    """What to record as history, if anything."""


@dataclasses.dataclass(frozen=True, slots=True)
class Change:
    """A dataset's new storage. Without `compression`, it is decompressed."""

    compression: Zfp | None
    chunks: Shape
    has_checksum: bool
    expected_bytes: int
    most_bytes: int | None = None
    """The size above which the dataset is better left as it is."""
    share: float | None = None
    """The relative bound that the tolerance comes from."""
    lacks_room: bool = False
    """It was to be tight, and the header has no room for that."""


@dataclasses.dataclass
class Plan:
    changes: dict[str, Change] = dataclasses.field(default_factory=dict)
    reasons: dict[str, str] = dataclasses.field(default_factory=dict)
    """Why each of the other datasets stays as it is."""
    notes: dict[str, dict[bytes, bytes]] = dataclasses.field(default_factory=dict)
    """The attributes of text that each object is to get."""

    def leave_larger(self, name: str) -> None:
        """For a dataset whose samples promised more than it gave."""
        del self.changes[name]
        self.notes.pop(name, None)
        self.reasons[name] = _LARGER


def lies_elsewhere(dataset: h5py.Dataset) -> bool:
    creation = dataset.id.get_create_plist()
    return bool(creation.get_layout() == h5py.h5d.VIRTUAL or creation.get_external_count())


def make_plan(tree: Tree, wanted: list[str], mode: Mode, missing: float | None) -> Plan:
    """The plan for one mode."""
    return plan_for(tree, Request(wanted, [Rule(None, mode, "")], missing=missing))


def plan_for(tree: Tree, request: Request) -> Plan:
    """Names that the file lacks are passed over, since another file may have them."""
    selected = tree.select([name for name in request.wanted if tree.find(name) is not None])
    bounds = resolve(tree, request.bounds)
    ranks = {len(rule.value) for rule in request.chunks}
    chunks = {rank: resolve(tree, [rule for rule in request.chunks if len(rule.value) == rank]) for rank in ranks}
    plan, planner = Plan(), _Planner(tree, request.missing)
    for name in tree.datasets:
        with naming(name):
            dataset, bound = tree.caching_a_chunk(name), bounds.get(name)
            check_filters(dataset)
            is_named = name in selected and (selected[name] or bool(bound and bound.is_named))
            if name not in selected:
                outcome: Change | str = "not selected"
            elif not request.bounds:
                outcome = _decompression(dataset)
            elif bound is None:
                outcome = "no bound is given for it"
            else:
                outcome = planner.compression(
                    name, dataset, bound.rule.value, _given_chunks(name, dataset, chunks), is_named
                )
            if isinstance(outcome, Change):
                plan.changes[name] = outcome
            elif outcome == _SO_ALREADY:
                plan.reasons[name] = outcome
            # A bound of "reversible" is met by leaving a dataset alone.
            elif is_named and (selected[name] or not bound or "reversible" not in bound.rule.value):
                raise ValueError(f"it cannot be {'compressed' if request.bounds else 'decompressed'}: {outcome}")
            else:
                plan.reasons[name] = outcome
    return plan


def _decompression(dataset: h5py.Dataset) -> Change | str:
    if FILTER_ID not in filters_of(dataset):
        return "not compressed with ZFP"
    size = dataset.id.get_num_chunks() * math.prod(dataset.chunks) * dataset.id.get_type().get_size()
    return Change(None, dataset.chunks, dataset.fletcher32, size)


class _Planner:
    def __init__(self, tree: Tree, missing: float | None) -> None:
        self.tree, self.missing = tree, missing
        self.listed_axes = _listed_axes(tree)

    def compression(
        self, name: str, dataset: h5py.Dataset, mode: Mode, chunks: Shape | None, is_named: bool
    ) -> Change | str:
        if lies_elsewhere(dataset):
            return "its values lie in other datasets or files"
        if not is_plain(dataset):
            return NOT_NUMBERS
        stored, written, fill = dataset.id.get_storage_size(), sparse_slabs(dataset), fill_of(dataset)
        if dataset.size and not stored and not is_named:
            return "never written"
        group = self.tree[posixpath.dirname(name)]
        compression = decide(
            dataset,
            dataset.attrs,
            mode,
            fill=fill,
            missing=[*named_missing(dataset), *self._given_missing(dataset, mode, is_named)],
            mark=self.listed_axes.get(name) or axis_mark(name, dataset.attrs, group.attrs),
            is_named=is_named,
            slabs=written and joined(written, SLAB_BYTES // dataset.dtype.itemsize),
        )
        if isinstance(compression, str):
            return compression
        plain = _plain_if_no_room(compression, dataset.dtype, fill)
        compression = plain or compression
        # Encoding a tight dataset again would add the whole bound to its error, which not even its name asks for.
        if "tight" in compression.get_config():
            may_stay = chunks in (None, dataset.chunks) and not (is_named and _adds_missing(dataset, compression))
        else:
            may_stay = not (is_named or chunks)
        if may_stay and _is_so_already(dataset, compression):
            return _SO_ALREADY

        sample = Sample(dataset, compression, fill, written or None)
        if chunks:
            with trial_dataset(compression, dataset.dtype, chunks, fill):
                pass
        else:
            chunks = _sparse_chunks(dataset) if written else sample.best_chunks()
        count = None if written is None else len(chunks_meeting(written, chunks, dataset.shape))
        expected = sample.expected_bytes(chunks, count if stored else 0)
        most = None if is_named else stored - (0 if dataset.chunks else _INDEX_BYTES)
        if most is not None and expected > most:
            return _LARGER
        return Change(compression, chunks, dataset.fletcher32, expected, most, mode.get("relative"), bool(plain))

    def _given_missing(self, dataset: h5py.Dataset, mode: Mode, is_named: bool) -> list[Any]:
        may_lose = "reversible" not in mode and dataset.dtype.itemsize >= 4 and (is_named or dataset.dtype.kind == "f")
        if self.missing is None or not may_lose:
            return []
        given = in_type(self.missing, dataset.dtype)
        if np.isfinite(float(self.missing)) and not given:
            raise ValueError(f"{dataset.dtype.name} cannot hold the missing value {self.missing}")
        return given


def _listed_axes(tree: Tree) -> dict[str, str]:
    """The datasets that the attributes of other objects list as axes, each with what that makes it."""
    found = {}
    for name in tree.names.values():
        with naming(name):
            item = tree[name]
            group = name if isinstance(item, h5py.Group) else posixpath.dirname(name)
            # CF looks for a name in the variable's group, and then in each group above it.
            above = [group.rsplit("/", levels)[0] or "/" for levels in range(group.count("/") + 1)]
            listed = [(word, above, "a coordinate") for word in coordinates_named(item.attrs)]
            listed += [(word, [group], "a NeXus axis") for word in axes_named(item.attrs)]
            for word, groups, mark in listed:
                paths = (posixpath.normpath(posixpath.join(start, word)) for start in groups)
                if (axis := next((one for one in map(tree.find, paths) if one is not None), None)) is not None:
                    found[tree.first_name(axis)] = mark
    return found


def _plain_if_no_room(compression: Zfp, dtype: Any, fill: Sequence[Any]) -> Zfp | None:
    """The compression to use in place of a tight one whose bound does not fit beside its missing values."""
    mode = compression.get_config()
    if mode.pop("tight", False):
        try:
            with trial_dataset(compression, dtype, (4,), fill):
                pass
        except ValueError as error:
            if "no room" not in str(error):
                raise
            missing = mode.pop("missing", None)
            return compression_of(mode, missing)
    return None


def _adds_missing(dataset: h5py.Dataset, compression: Zfp) -> bool:
    return compression.get_config().get("missing") not in [None, *named_missing(dataset)]


def _is_so_already(dataset: h5py.Dataset, compression: Zfp) -> bool:
    """Encoding it again would then save little, and in a lossy mode add to its error."""
    present, wanted = mode_of(dataset)[1], compression.get_config()
    wanted.pop("missing", None)
    if not wanted.keys() <= present.keys():
        return False
    if "accuracy" in wanted:
        # The file keeps a plain tolerance rounded down to a power of two.
        factor = _SAME_TIGHT_BOUND if "tight" in wanted else 2
        return bool(factor * present["accuracy"] > wanted["accuracy"])
    return without_options(present) == without_options(wanted)


def _given_chunks(name: str, dataset: h5py.Dataset, by_rank: dict[int, dict[str, Match]]) -> Shape | None:
    """A shape is for the datasets of its rank."""
    for rank, matches in by_rank.items():
        if rank != dataset.ndim and name in matches and matches[name].is_named:
            raise ValueError(f"{matches[name].rule.text} does not suit its shape, {shape_text(dataset.shape or ())}")
    if match := by_rank.get(dataset.ndim, {}).get(name):
        return tuple(min(side, most or side) for side, most in zip(match.rule.value, dataset.maxshape, strict=True))
    return None


def _sparse_chunks(dataset: h5py.Dataset) -> Shape:
    """Its own chunks, as far as ZFP can take them, so that all that was unwritten stays so."""
    axes = coded_axes(dataset.chunks)[-len(LONGEST_SIDES) :] or coded_axes(dataset.shape)[-1:]
    longest = LONGEST_SIDES[len(axes)]
    return tuple(min(max(side, 2), longest) if axis in axes else 1 for axis, side in enumerate(dataset.chunks))


def chunks_meeting(slabs: Iterable[Slab], chunks: Shape, shape: Shape) -> list[Slab]:
    """The chunks that hold any cell of the slabs."""
    origins: set[Shape] = set()
    for slab in slabs:
        first = [part.start // side * side for part, side in zip(slab, chunks, strict=True)]
        reach = tuple(part.stop - start for part, start in zip(slab, first, strict=True))
        origins.update(tuple(map(sum, zip(first, step, strict=True))) for step in corners(reach, chunks))
    return [slab_at(origin, chunks, shape) for origin in sorted(origins)]
