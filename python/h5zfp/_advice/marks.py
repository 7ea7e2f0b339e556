"""Tells coordinates, flags and the like from data, by the marks of the common conventions."""

import posixpath
import re
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from .._access.fills import Attributes

_COORDINATE, _GRID, _NEXUS_AXIS = "a coordinate", "a part of the grid", "a NeXus axis"
# UGRID's meshes name their coordinates with the last three.
_CF_LISTS = ("coordinates", "bounds", "climatology", "node_coordinates", "edge_coordinates", "face_coordinates")
# These hold pairs of the form "term: variable".
_CF_PAIRS = ("formula_terms", "cell_measures")
_CF_FLAGS = ("flag_values", "flag_masks", "flag_meanings")
_CF_UNITS = re.compile(r"\w+\s+since\s+[-+]?\d.*|degrees?[_ ]?(north|east|n|e)", re.IGNORECASE)
_CF_NAMES = re.compile(r"(forecast_reference_)?time|(grid_)?(latitude|longitude)|projection_[xy]_coordinate")
_ANGLE_UNITS = re.compile(r"(decimal[_ ])?deg(rees?)?|rad(ians?)?|°", re.IGNORECASE)
# A letter in front tells the grid's points apart, as in XLAT and ULONG.
_POSITION_WORD = re.compile(r"[tuvx]?(lat|lon|latitude|longitude)s?|[tuvx]long", re.IGNORECASE)
_WORDS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")


def text_of(attributes: Attributes, key: str) -> str:
    """An attribute's strings, joined by spaces; "" if it has none."""
    if key not in attributes:
        return ""
    items = np.ravel(attributes[key])
    texts = (item.decode(errors="surrogateescape") if isinstance(item, bytes) else item for item in items)
    return " ".join(text for text in texts if isinstance(text, str)).strip()


def own_mark(path: str, attributes: Attributes, group: Attributes) -> str | None:
    """What the name and attributes of an array, or those of its group, mark it as; None for data."""
    *folders, name = path.split("/")
    if (
        text_of(attributes, "CLASS") == "DIMENSION_SCALE"
        or _CF_UNITS.fullmatch(text_of(attributes, "units"))
        or _CF_NAMES.fullmatch(text_of(attributes, "standard_name"))
        or text_of(attributes, "axis").upper() in ("X", "Y", "Z", "T")
        or "_CoordinateAxisType" in attributes
        or "Geolocation Fields" in folders
        or _is_position(name, attributes)
    ):
        return _COORDINATE
    if any(key in attributes for key in _CF_FLAGS):
        return "flags"
    if "NX_class" in group and (f"{name}_indices" in group or {"axis", "transformation_type"} & attributes.keys()):
        return _NEXUS_AXIS
    return "a PyTables index" if any(folder.startswith("_i_") for folder in folders) else None


def _is_position(name: str, attributes: Attributes) -> bool:
    """Whether it is a latitude or a longitude in plain degrees or radians. A wind's direction has those units too."""
    units = text_of(attributes, "units") or text_of(attributes, "Units")
    if units and not _ANGLE_UNITS.fullmatch(units):
        return False
    words = _WORDS.findall(f"{name} {text_of(attributes, 'long_name')}" if units else name)
    return any(map(_POSITION_WORD.fullmatch, words))


def listed_marks(objects: Iterable[tuple[str, Attributes]], find: Callable[[str], str | None]) -> dict[str, str]:
    """The arrays that the attributes of other objects name as their coordinates or grid, each with its mark.

    Args:
        objects: The attributes of each group and array, with the path of the group in which their names start.
        find: Gives the name of the array at a path, or None.
    """
    marks = {}
    for group, attributes in objects:
        for word, mark in _listed(attributes):
            # CF looks for a name in the variable's group, and then in each group above it.
            starts = [group.rsplit("/", levels)[0] or "/" for levels in range(group.count("/") + 1)]
            paths = (posixpath.normpath(posixpath.join(start, word)) for start in starts)
            if name := next(filter(None, map(find, paths)), None):
                marks[name] = mark
    return marks


def _listed(attributes: Attributes) -> Iterator[tuple[str, str]]:
    for key in _CF_LISTS:
        yield from ((word, _COORDINATE) for word in re.findall(r"[^\s,]+", text_of(attributes, key)))
    for key in _CF_PAIRS:
        yield from ((word, _GRID) for word in re.findall(r":\s*([^\s,]+)", text_of(attributes, key)))
    yield from ((word, _NEXUS_AXIS) for word in re.findall(r"[^\s:,\[\]]+", text_of(attributes, "axes")))
