"""Options of the form `[NAME=]VALUE`, and which of them holds for each dataset."""

import dataclasses
import fnmatch
import glob
import itertools
import posixpath
from collections.abc import Callable, Sequence
from typing import Any

import h5py

from .tree import Tree


@dataclasses.dataclass(frozen=True)
class Rule:
    """A value for a dataset, a group or a glob; with no name, for all datasets."""

    name: str | None
    value: Any
    text: str
    """The option as it was typed."""


@dataclasses.dataclass(frozen=True)
class Match:
    rule: Rule
    pattern: str
    """The rule's name as a glob."""
    is_named: bool
    """The rule names the dataset itself."""


def rule_type(option: str, convert: Callable[[str], Any]) -> Callable[[str], Rule]:
    """An argparse `type`. A name may hold `=` itself, and a value never does."""

    def parse(text: str) -> Rule:
        name, equals, value = text.rpartition("=")
        return Rule(name if equals else None, convert(value), f"{option} {text}")

    return parse


def resolve(tree: Tree, rules: Sequence[Rule]) -> dict[str, Match]:
    """The most specific rule for each dataset that has any. A name that the file lacks is passed over."""
    matches: dict[str, list[Match]] = {}
    for rule in rules:
        names, match = _scope(tree, rule)
        for name in names:
            matches.setdefault(name, []).append(match)
    return {name: _most_specific(name, found) for name, found in matches.items()}


def is_in(tree: Tree, rule: Rule) -> bool:
    """Whether the file has what a rule names."""
    return rule.name is None or isinstance(_find(tree, rule.name), h5py.Group) or bool(_scope(tree, rule)[0])


def _find(tree: Tree, name: str) -> Any:
    """Spaces, as in `sst = 0.1`, count only where the file's name has them too."""
    item = tree.find(name)
    return tree.find(name.strip()) if item is None else item


def _scope(tree: Tree, rule: Rule) -> tuple[list[str], Match]:
    if rule.name is None:
        return tree.datasets, Match(rule, "", is_named=False)
    item = _find(tree, rule.name)
    if isinstance(item, h5py.Dataset):
        return [tree.first_name(item)], Match(rule, "", is_named=True)
    if isinstance(item, h5py.Group):
        group = tree.first_name(item)
        return list(tree.select([group])), Match(rule, posixpath.join(glob.escape(group), "*"), is_named=False)
    pattern = rule.name.strip()
    pattern = posixpath.join("/", pattern) if "/" in pattern else pattern
    found = (first for path, (kind, first) in tree.links.items() if kind == "dataset" and _fits(path, pattern))
    return list(dict.fromkeys(found)), Match(rule, pattern, is_named=False)


def _fits(path: str, pattern: str) -> bool:
    """A glob with no slash is for a name in any group."""
    return fnmatch.fnmatchcase(path if "/" in pattern else posixpath.basename(path), pattern)


def _most_specific(name: str, matches: list[Match]) -> Match:
    best = [match for match in matches if not any(_is_narrower(other, match) for other in matches)] or matches
    for first, second in itertools.pairwise(best):
        if first.rule.value != second.rule.value:
            raise ValueError(
                f"{first.rule.text} and {second.rule.text} are equally specific for {name}; "
                "drop one, or give that dataset its own as NAME=VALUE"
            )
    return best[0]


def _is_narrower(one: Match, other: Match) -> bool:
    """A dataset's name beats a glob or a group, and those beat no name. One glob beats another that it fits."""
    if one.is_named != other.is_named:
        return one.is_named
    if not (one.pattern and other.pattern):
        return bool(one.pattern)
    return _is_within(one.pattern, other.pattern) and not _is_within(other.pattern, one.pattern)


def _is_within(inner: str, outer: str) -> bool:
    return _fits(inner if "/" in inner else f"/*/{inner}", outer)
