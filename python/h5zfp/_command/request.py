"""What the user asks of `repack`, and what that comes to for each dataset of a file."""

import dataclasses
from collections.abc import Sequence

import h5py

from .._advice.chunk_shapes import shape_text
from .._advice.layout import Read
from .._advice.policy import Scope
from .._advice.slabs import Shape
from .._advice.storage import Mode
from .output import naming
from .rules import Match, Rule, resolve
from .tree import Tree


@dataclasses.dataclass(frozen=True)
class Request:
    """With no `bounds`, it is to decompress."""

    wanted: Sequence[str]
    bounds: Sequence[Rule]
    chunks: Sequence[Rule] = ()
    reads: Sequence[Rule] = ()
    missing: float | None = None

    @property
    def rules(self) -> list[Rule]:
        return [*self.bounds, *self.chunks, *self.reads]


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
    is_resumable: bool = False
    """The copy gets a receipt, by which a later run knows it."""
    folder: str | None = None
    """The folder that it was found in, if it was not named itself."""


@dataclasses.dataclass(frozen=True, slots=True)
class Wish:
    """The request, for one dataset."""

    mode: Mode | None
    scope: Scope
    is_selected_by_name: bool
    chunks: Shape | None
    read: Read
    missing: float | None


def wishes_for(tree: Tree, request: Request) -> dict[str, Wish]:
    """One for each selected dataset. Names that the file lacks are passed over, since another file may have them."""
    wanted = [name for name in request.wanted if tree.find(name) is not None]
    in_groups = tree.select([name for name in wanted if tree.first_name(tree[name]) != "/"])
    bounds, chunks, reads = resolve(tree, request.bounds), _by_rank(tree, request.chunks), _by_rank(tree, request.reads)
    wishes = {}
    for name, is_named in tree.select(wanted).items():
        bound = bounds.get(name)
        if is_named or (bound and bound.is_named):
            scope = Scope.OWN
        else:
            scope = Scope.SOME if name in in_groups or (bound and bound.pattern) else Scope.ALL
        with naming(name):
            given = _given_chunks(name, tree[name], chunks) if chunks else None
            read = _given_read(name, tree[name], reads) if reads else ()
        wishes[name] = Wish(bound.rule.value if bound else None, scope, is_named, given, read, request.missing)
    return wishes


def _by_rank(tree: Tree, rules: Sequence[Rule]) -> dict[int, dict[str, Match]]:
    ranks = {len(rule.value) for rule in rules}
    return {rank: resolve(tree, [rule for rule in rules if len(rule.value) == rank]) for rank in ranks}


def _given_chunks(name: str, dataset: h5py.Dataset, by_rank: dict[int, dict[str, Match]]) -> Shape | None:
    """A shape is for the datasets of its rank."""
    for rank, matches in by_rank.items():
        if rank != dataset.ndim:
            _refuse_if_named(matches.get(name), dataset)
    if match := by_rank.get(dataset.ndim, {}).get(name):
        return tuple(min(side, most or side) for side, most in zip(match.rule.value, dataset.maxshape, strict=True))
    return None


def _given_read(name: str, dataset: h5py.Dataset, by_rank: dict[int, dict[str, Match]]) -> Read:
    """The longest shape that suits. One with too few sides is for a stack of planes, and not for a lone plane."""
    suitable = []
    for rank, matches in by_rank.items():
        if rank > dataset.ndim:
            _refuse_if_named(matches.get(name), dataset)
        elif (match := matches.get(name)) and (match.is_named or rank == dataset.ndim or dataset.ndim > 2):
            suitable.append((match.is_named, rank, match.rule.value))
    read: Read = max(suitable)[2] if suitable else ()
    return read


def _refuse_if_named(match: Match | None, dataset: h5py.Dataset) -> None:
    if match and match.is_named:
        raise ValueError(f"{match.rule.text} does not suit its shape, {shape_text(dataset.shape or ())}")
