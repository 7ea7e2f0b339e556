"""Tells times, positions and indices from data, by the marks of the common conventions or by their values."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from .._access.fills import Attributes, declared_missing
from .slabs import Slab, slabs_of, values_in

# UGRID's meshes name their coordinates with the last three.
_CF_LISTS = ("coordinates", "bounds", "climatology", "node_coordinates", "edge_coordinates", "face_coordinates")
_CF_UNITS = re.compile(r"\w+\s+since\s+[-+]?\d.*|degrees?_?(north|east|n|e)", re.IGNORECASE)
_CF_NAMES = re.compile(r"(forecast_reference_)?time|(grid_)?(latitude|longitude)|projection_[xy]_coordinate")
_NEXUS_NAMES = re.compile(r"time|time_of_flight|event_(time_zero|time_offset|index|id)|cue_(timestamp_zero|index)")
_NWB_NAMES = re.compile(r"timestamps?|(start|stop|starting)_time|spike_times|obs_intervals")
_NWB_TYPES = ("VectorIndex", "ElementIdentifiers", "DynamicTableRegion", "TimestampVectorData")
_PANDAS_NAMES = re.compile(r"(axis\d+|index|block\d+_items)(_(level|label)\d+)?")


def text_of(attributes: Attributes, key: str) -> str:
    """An attribute's strings, joined by spaces; "" if it has none."""
    items: Any = np.ravel(attributes[key]) if key in attributes else []
    texts = (item.decode(errors="surrogateescape") if isinstance(item, bytes) else item for item in items)
    return " ".join(text for text in texts if isinstance(text, str)).strip()


def coordinates_named(attributes: Attributes) -> list[str]:
    """The variables that a CF variable or group lists as its coordinates, or as their bounds."""
    return " ".join(text_of(attributes, key) for key in _CF_LISTS).split()


def axes_named(attributes: Attributes) -> list[str]:
    """The fields that a NeXus group, or in older files its signal, lists as axes."""
    return re.findall(r"[^\s:,\[\]]+", text_of(attributes, "axes"))


def axis_mark(path: str, attributes: Attributes, group: Attributes) -> str | None:
    """What the name and attributes of an array, or those of its group, mark it as; None for data."""
    *folders, name = path.split("/")
    if text_of(attributes, "CLASS") == "DIMENSION_SCALE":
        return "a coordinate"
    if (
        _CF_UNITS.fullmatch(text_of(attributes, "units"))
        or _CF_NAMES.fullmatch(text_of(attributes, "standard_name"))
        or text_of(attributes, "axis").upper() in ("X", "Y", "Z", "T")
        or "_CoordinateAxisType" in attributes
    ):
        return "a coordinate"
    if "NX_class" in group and (
        f"{name}_indices" in group
        or "axis" in attributes
        or "transformation_type" in attributes
        or _NEXUS_NAMES.fullmatch(name)
    ):
        return "a NeXus axis"
    if "neurodata_type" in group and (
        _NWB_NAMES.fullmatch(name) or text_of(attributes, "neurodata_type") in _NWB_TYPES
    ):
        return "NWB times or indices"
    if "pandas_type" in group and _PANDAS_NAMES.fullmatch(name):
        return "a pandas index"
    if any(folder.startswith("_i_") for folder in folders):
        return "a PyTables index"
    return "HDF-EOS geolocation" if "Geolocation Fields" in folders else None


def is_monotonic(array: Any, attributes: Attributes, missing: list[Any], slabs: Iterable[Slab] | None = None) -> bool:
    """Whether an array has one axis longer than 1, along which the values that are there always rise or always fall."""
    if sum(size > 1 for size in array.shape) != 1:
        return False
    left_out = [*missing, *declared_missing(attributes, array.dtype)]
    rises, falls, last = True, True, np.empty(0, array.dtype)
    for slab in slabs_of(array) if slabs is None else slabs:
        values = values_in(array, slab).reshape(-1)
        values = np.concatenate([last, values[np.isfinite(values) & ~np.isin(values, left_out)]])
        rises = rises and bool(np.all(values[1:] > values[:-1]))
        falls = falls and bool(np.all(values[1:] < values[:-1]))
        if not (rises or falls):
            return False
        last = values[-1:]
    # Both still hold only if there was no step at all.
    return rises != falls
