"""The attributes of `repack --history`. Each gains a line, so that they tell of earlier losses too."""

import datetime
import shlex
from typing import Any

import h5py
import numpy as np

from .._advice.axes import text_of
from .modes import in_words
from .plan import Plan
from .tree import Tree, raw

_HISTORY, _BOUND = b"history", b"h5zfp_bound"


def add_notes(source: Tree, plan: Plan, command: list[str]) -> None:
    """CF asks for a line that starts with the time, and has the program and its arguments."""
    now = datetime.datetime.now(datetime.timezone.utc)
    plan.notes["/"] = _with_line(source["/"], _HISTORY, f"{now:%Y-%m-%dT%H:%M:%SZ}: {shlex.join(command)}")
    for name, change in plan.changes.items():
        if change.compression:
            share = f" ({change.share:g} of the range)" if change.share else ""
            plan.notes[name] = _with_line(source[name], _BOUND, in_words(change.compression.get_config()) + share)


def _with_line(owner: Any, key: bytes, line: str) -> dict[bytes, bytes]:
    if key in owner.attrs and owner.attrs.get_id(key).get_type().get_class() != h5py.h5t.STRING:
        raise ValueError(f"--history cannot add to the attribute {key.decode()} of {owner.name}, which is not text")
    earlier = [text_of({"": item}, "") for item in np.ravel(owner.attrs.get(key, []))]
    # The bytes of a name that is not UTF-8 would make the text unreadable.
    line = line.encode(errors="backslashreplace").decode()
    return {key: raw("\n".join([*filter(None, earlier), line]))}


def write_note(old: Any, new: Any, key: bytes, note: bytes) -> None:
    """Text of fixed length, which is netCDF's usual kind, unless the earlier text was of the other."""
    is_variable = key in old.attrs and old.attrs.get_id(key).get_type().is_variable_str()
    dtype = h5py.string_dtype("utf-8", None if is_variable else len(note))
    datatype, scalar = h5py.h5t.py_create(dtype, logical=True), h5py.h5s.create(h5py.h5s.SCALAR)
    h5py.h5a.create(new, key, datatype, scalar).write(np.array(note, dtype))
