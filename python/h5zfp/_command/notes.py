"""The attributes that `repack` changes: the history, and those that a lossy mode would make false."""

import datetime
import shlex
from typing import Any

import h5py
import numpy as np

from .._advice.claims import claims_in
from .._advice.marks import text_of
from .._advice.storage import Storage
from .check import Checked
from .hdf5 import attribute_names
from .modes import in_words
from .plan import Change, Note, Plan
from .tree import Tree, attributes_of, raw, text

_HISTORY, _BOUND, _RANGE = b"history", b"h5zfp_bound", b"actual_range"
# A range that was written with six digits is still the true one.
_RANGE_SLACK = 1e-5


def add_notes(source: Tree, plan: Plan, command: list[str] | None) -> None:
    """With a `command`, the history and the bounds each gain a line, so that they tell of earlier losses too."""
    if command:
        # CF asks for a line that starts with the time, and has the program and its arguments.
        now = datetime.datetime.now(datetime.timezone.utc)
        plan.notes["/"] = _with_line(source["/"], _HISTORY, f"{now:%Y-%m-%dT%H:%M:%SZ}: {shlex.join(command)}")
    for name, change in plan.changes.items():
        if not change.storage:
            continue
        dataset, is_lossy = source[name], change.storage.is_lossy
        attributes = attributes_of(dataset)
        notes: dict[bytes, Note] = dict.fromkeys(map(raw, claims_in(attributes) if is_lossy else []))
        if command or (is_lossy and text(_BOUND) in attributes):
            notes |= _with_line(dataset, _BOUND, _bound_in_words(change, change.storage))
        if notes:
            plan.notes[name] = notes


def range_note(old: h5py.Dataset, storage: Storage, checked: Checked) -> dict[bytes, Note]:
    """CF wants `actual_range` to be exact. If it was true of the source, it is made true of the copy."""
    if checked.ends is None:
        return {}
    stated = np.asarray(old.attrs[_RANGE])
    before, after = np.sort(storage.meaning.unpacked(checked.ends))
    is_true = stated.shape == (2,) and stated.dtype.kind == "f" and np.allclose(stated, before, _RANGE_SLACK, 0)
    return {_RANGE: after.astype(stated.dtype)} if is_true else {}


def _bound_in_words(change: Change, storage: Storage) -> str:
    parameters, whose = storage.compression.get_config(), "the"
    if storage.is_rounded and storage.bounds is not None:
        parameters = {"accuracy": float(storage.bounds.max()), "quantize": True}
        whose = "each slice's" if storage.bounds.size > 1 else whose
    share = change.mode.get("relative")
    return in_words(parameters) + (f" ({share:g} of {whose} range)" if share else "")


def _with_line(owner: Any, key: bytes, line: str) -> dict[bytes, Note]:
    if key in owner.attrs and owner.attrs.get_id(key).get_type().get_class() != h5py.h5t.STRING:
        raise ValueError(f"no line can be added to the attribute {key.decode()} of {owner.name}, which is not text")
    earlier = [text_of({"": item}, "") for item in np.ravel(owner.attrs.get(key, []))]
    # The bytes of a name that is not UTF-8 would make the text unreadable.
    line = line.encode(errors="backslashreplace").decode()
    return {key: raw("\n".join([*filter(None, earlier), line]))}


def keys_with(old: Any, notes: dict[bytes, Note]) -> list[bytes]:
    """The names of the attributes that an object's copy has, in order."""
    keys = dict.fromkeys([*attribute_names(old.id), *notes])
    return [key for key in keys if key not in notes or notes[key] is not None]


def write_note(old: Any, new: Any, key: bytes, note: Note) -> None:
    """Text has a fixed length, which is netCDF's usual kind, unless the earlier text was of the other."""
    if isinstance(note, bytes):
        is_variable = key in old.attrs and old.attrs.get_id(key).get_type().is_variable_str()
        note = np.array(note, h5py.string_dtype("utf-8", None if is_variable else len(note)))
    if note is not None:
        datatype, space = h5py.h5t.py_create(note.dtype, logical=True), h5py.h5s.create_simple(note.shape)
        h5py.h5a.create(new, key, datatype, space).write(note)


def is_as_noted(new: Any, key: bytes, note: Note) -> bool:
    if key not in new.attrs:
        return False
    found = new.attrs[key]
    return raw(text(found)) == note if isinstance(note, bytes) else np.array_equal(found, np.asarray(note))
