"""Writes the repacked file.

First each link is made, in the order of their creation, with the object that it is the first to lead to. Attributes and
values that may hold references follow, once every object has its new address.
"""

import io
from typing import Any

import h5py
from h5py import h5a, h5d, h5l, h5o, h5p, h5t

from .._access.header import filters_of
from .._access.stored import stored_chunks
from .._zfp import FILTER_ID
from .check import Checked
from .container import file_like, group_creation
from .filters import filters_for, pipeline_of
from .hdf5 import DEFAULT, call, has_pointers, read_rows, write_rows
from .notes import keys_with, range_note, write_note
from .output import naming
from .plan import Change, Plan
from .recode import recode
from .references import References
from .tree import Address, Tree, address_of, raw
from .unshared import creation_of, space_of, type_like
from .values import Progress, is_plain, lies_elsewhere, written_slabs


def write_copy(source: Tree, plan: Plan, path: str, advance: Progress) -> dict[str, Checked]:
    """Gives what was found on reading back each changed dataset. One that came out larger is taken out of the plan."""
    with file_like(source, path) as target:
        copier = _Copier(source, plan, target, advance)
        for name in source.links:
            with naming(name):
                copier.add_link(name)
        for name in source.names.values():
            with naming(name):
                copier.finish(name)
    return copier.checked


class _Copier:
    def __init__(self, source: Tree, plan: Plan, target: h5py.File, advance: Progress) -> None:
        self.source, self.plan, self.target, self.advance = source, plan, target, advance
        self.checked: dict[str, Checked] = {}
        self.types: dict[Address, h5t.TypeID] = {}
        self.new_addresses = {address_of(source["/"].id): address_of(target["/"].id)}
        self.references = References(source, target, self.new_addresses)

    def add_link(self, name: str) -> None:
        links, path = self.target.id.links, raw(name)
        found, creation = self.source.file.id.links.get_info(path), h5p.create(h5p.LINK_CREATE)
        creation.set_char_encoding(found.cset)
        leads_to = self.source.links[name][1]
        if found.type == h5l.TYPE_SOFT:
            links.create_soft(path, leads_to, creation)
        elif found.type == h5l.TYPE_EXTERNAL:
            links.create_external(path, *leads_to, creation)
        elif leads_to != name:
            links.create_hard(path, self.target.id, raw(leads_to), creation)
        else:
            old = self.source[name]
            self.new_addresses[address_of(old.id)] = address_of(self._add_object(name, old, creation))

    def _add_object(self, name: str, old: Any, link: h5p.PropLCID) -> Any:
        if isinstance(old, h5py.Group):
            return h5py.h5g.create(self.target.id, raw(name), link, group_creation(old))
        if isinstance(old, h5py.Datatype):
            h5o.link(self._type_for(old.id), self.target.id, raw(name), link)
            return self._type_for(old.id)
        if name in self.plan.changes and (changed := self._add_changed(name, old, link)):
            return changed
        return self._add_unchanged(name, old, link)

    def _type_for(self, old: h5t.TypeID) -> h5t.TypeID:
        """A committed type may be needed before its link is made, and need not have one."""
        if not old.committed():
            return type_like(old)
        if address_of(old) not in self.types:
            new, creation = old.copy(), old.get_create_plist()
            call("H5Pset_obj_track_times", creation, False)
            call("H5Tcommit_anon", self.target.id, new, creation, DEFAULT)
            self.types[address_of(old)] = new
        return self.types[address_of(old)]

    def _create(self, name: str, old: h5py.Dataset, creation: h5p.PropDCID, link: h5p.PropLCID) -> h5d.DatasetID:
        creation.set_obj_track_times(False)
        datatype = self._type_for(old.id.get_type())
        return h5d.create(self.target.id, raw(name), datatype, space_of(old.id), creation, link)

    def _add_changed(self, name: str, old: h5py.Dataset, link: h5p.PropLCID) -> h5d.DatasetID | None:
        change = self.plan.changes[name]
        new = self._create(name, old, _creation_for(old, change), link)
        if not is_plain(old):
            # ZFP is listed but was never applied, so there is nothing to decode.
            self._copy_values(old, new)
            return new
        checked = recode(old, h5py.Dataset(new), change, self.advance)
        if change.most_bytes is None or new.get_storage_size() <= change.most_bytes:
            self.checked[name] = checked
            if change.storage and (note := range_note(old, change.storage, checked)):
                self.plan.notes.setdefault(name, {}).update(note)
            return new
        # HDF5 gives its space to the next values.
        new.close()
        self.target.id.unlink(raw(name))
        self.plan.leave(name)
        return None

    def _add_unchanged(self, name: str, old: h5py.Dataset, link: h5p.PropLCID) -> h5d.DatasetID:
        if not _can_recreate(old):
            options = h5p.create(h5p.OBJECT_COPY)
            options.set_copy_object(h5o.COPY_WITHOUT_ATTR_FLAG)
            h5o.copy(self.source.file.id, raw(name), self.target.id, raw(name), options, link)
            return h5d.open(self.target.id, raw(name))
        new = self._create(name, old, creation_of(old), link)
        if old.chunks and not has_pointers(old.id.get_type()):
            for origin, skipped, chunk in stored_chunks(old):
                new.write_direct_chunk(origin, chunk, skipped)
        else:
            self._copy_values(old, new)
        return new

    def _copy_values(self, old: h5py.Dataset, new: h5d.DatasetID, with_references: bool = False) -> None:
        """Does nothing unless the values have references, or lack them, as `with_references` says."""
        datatype = old.id.get_type()
        if datatype.detect_class(h5t.REFERENCE) != with_references or lies_elsewhere(old):
            return
        for slab in written_slabs(old):
            with read_rows(old.id, slab) as rows:
                self.references.redirect(datatype, rows)
                write_rows(new, rows, slab)

    def finish(self, name: str) -> None:
        old, new = self.source[name], h5o.open(self.target.id, raw(name))
        if isinstance(old, h5py.Dataset):
            self._copy_values(old, new, with_references=True)
        if comment := self.source.file.id.get_comment(raw(name)):
            self.target.id.set_comment(raw(name), comment)
        notes = self.plan.notes.get(name, {})
        for key in keys_with(old, notes):
            if key in notes:
                write_note(old, new, key, notes[key])
            else:
                self._copy_attribute(h5a.open(old.id, key), new, key)

    def _copy_attribute(self, old: h5a.AttrID, owner: Any, key: bytes) -> None:
        datatype = self._type_for(old.get_type())
        # The list holds the encoding of the name.
        creation = h5p.PropInstanceID(call("H5Aget_create_plist", old))
        new = h5a.AttrID(call("H5Acreate2", owner, key, datatype, space_of(old), creation, DEFAULT))
        with read_rows(old) as rows:
            self.references.redirect(old.get_type(), rows)
            write_rows(new, rows)


def _creation_for(old: h5py.Dataset, change: Change) -> h5p.PropDCID:
    creation = creation_of(old, with_filters=False)
    creation.set_chunk(change.chunks)
    creation.set_alloc_time(h5d.ALLOC_TIME_INCR)
    if change.storage:
        # A mandatory filter lets no chunk be stored raw.
        creation.set_filter(FILTER_ID, h5py.h5z.FLAG_MANDATORY, change.storage.compression.filter_options)
    if h5py.h5z.FILTER_FLETCHER32 in filters_for(old, is_compressed=bool(change.storage)):
        creation.set_fletcher32()
    return creation


def _can_recreate(dataset: h5py.Dataset) -> bool:
    """Whether a new dataset would get the parameters that the stored chunks need.

    Some plugins, such as Bitshuffle, misread their own. HDF5's releases differ in what they make of shuffle and
    fletcher32 on items of variable length. HDF5 can copy those datasets whole, but it keeps recording their times and
    gives each a committed type of its own.
    """
    doubtful = set(filters_of(dataset))
    if not has_pointers(dataset.id.get_type()):
        doubtful -= set(range(h5py.h5z.FILTER_RESERVED))
    if not doubtful:
        return True
    creation = creation_of(dataset)
    creation.set_alloc_time(h5d.ALLOC_TIME_INCR)
    with h5py.File(io.BytesIO(), "w") as file:
        try:
            trial = h5d.create(file.id, b"trial", type_like(dataset.id.get_type()), space_of(dataset.id), creation)
        except ValueError:
            return False
        return pipeline_of(trial) == pipeline_of(dataset.id)
