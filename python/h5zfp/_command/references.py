"""Makes the references among copied values lead to the copies of their objects."""

import ctypes

import h5py
import numpy as np
from h5py import h5r, h5t

from .hdf5 import DEFAULT, Rows, call
from .tree import Address, Tree, address_of, raw


class References:
    """A reference that leads nowhere becomes a null one."""

    def __init__(self, source: Tree, target: h5py.File, new_addresses: dict[Address, Address]) -> None:
        self.source, self.target, self.new_addresses = source, target, new_addresses

    def redirect(self, datatype: h5t.TypeID, rows: Rows) -> None:
        """Rewrites the references in place, however deep in the type they lie."""
        if not datatype.detect_class(h5t.REFERENCE):
            return
        match datatype.get_class():
            case h5t.COMPOUND:
                for member in range(datatype.get_nmembers()):
                    inner, start = datatype.get_member_type(member), datatype.get_member_offset(member)
                    self.redirect(inner, rows[:, start : start + inner.get_size()])
            case h5t.ARRAY:
                inner = datatype.get_super()
                for start in range(0, datatype.get_size(), inner.get_size()):
                    self.redirect(inner, rows[:, start : start + inner.get_size()])
            case h5t.VLEN:
                inner = datatype.get_super()
                # In memory, a sequence is its length and a pointer to its items.
                for length, pointer in rows.copy().view(np.uintp).tolist():
                    if length:
                        items = ctypes.cast(pointer, ctypes.POINTER(ctypes.c_uint8))
                        self.redirect(inner, np.ctypeslib.as_array(items, (length, inner.get_size())))
            case _ if datatype == h5t.STD_REF_OBJ:
                # A reference to an object is its address.
                old = rows.copy().view(np.uint64).ravel().tolist()
                new = [self.new_addresses.get((address, 0), (0, 0))[0] for address in old]
                rows[:] = np.array(new, np.uint64).view(np.uint8).reshape(rows.shape)
            case _ if datatype == h5t.STD_REF_DSETREG:
                for row in rows:
                    self._redirect_region(row)
            case _:
                raise ValueError("it has references of the kind that HDF5 1.12 added, which h5py cannot check")

    def _redirect_region(self, row: Rows) -> None:
        file = self.source.file.id
        try:
            dataset = h5py.h5d.DatasetID(call("H5Rdereference2", file, DEFAULT, h5r.DATASET_REGION, row))
            name = self.source.names[address_of(dataset)]
        except (OSError, KeyError):
            row[:] = 0
            return
        region = h5py.h5s.SpaceID(call("H5Rget_region", file, h5r.DATASET_REGION, row))
        call("H5Rcreate", row, self.target.id, raw(name), h5r.DATASET_REGION, region)
