"""Device arrays through the driver alone, so that tests need no framework and run on the simulated GPU too."""

import ctypes
import functools
import os
import weakref

import numpy as np

from .process import ROOT

SIMULATOR = ROOT / "build" / "fake_cuda"
"""With this folder on `LD_LIBRARY_PATH`, CUDA is simulated."""
IS_SIMULATED = str(SIMULATOR) in os.environ.get("LD_LIBRARY_PATH", "")
_DEVICE_ORDINAL = 9


@functools.cache
def driver():
    library = ctypes.CDLL("libcuda.so" if IS_SIMULATED else "libcuda.so.1")
    assert library.cuInit(0) == 0
    return library


def call(name, *arguments, ordinal=0):
    """Calls the driver in a device's primary context, and waits for it."""
    context = ctypes.c_void_p()
    assert driver().cuDevicePrimaryCtxRetain(ctypes.byref(context), ordinal) == 0
    assert driver().cuCtxPushCurrent_v2(context) == 0
    status = getattr(driver(), name)(*(ctypes.c_size_t(one) if isinstance(one, int) else one for one in arguments))
    assert (status, driver().cuCtxSynchronize(), driver().cuCtxPopCurrent_v2(ctypes.byref(context))) == (0, 0, 0)


def free_bytes():
    free, total = ctypes.c_size_t(), ctypes.c_size_t()
    call("cuMemGetInfo_v2", ctypes.byref(free), ctypes.byref(total))
    return free.value


def has_context():
    flags, is_active = ctypes.c_uint(), ctypes.c_int()
    assert driver().cuDevicePrimaryCtxGetState(0, ctypes.byref(flags), ctypes.byref(is_active)) == 0
    return bool(is_active.value)


def is_allocated(address):
    found = ctypes.byref(ctypes.c_int())
    return driver().cuPointerGetAttribute(found, _DEVICE_ORDINAL, ctypes.c_void_p(address)) == 0


def download(array):
    """A C-ordered device array's values. bfloat16 comes as its bits."""
    interface = array.__cuda_array_interface__
    values = np.empty(interface["shape"], interface["typestr"].replace("V", "u"))
    if values.size:
        call("cuMemcpyDtoHAsync_v2", values.ctypes.data, interface["data"][0], values.nbytes, 0)
    return values


class Array:
    """Another library's copy of `values`, which speaks only `__cuda_array_interface__`."""

    def __init__(self, values, ordinal=0):
        self._host, address = np.asarray(values, values.dtype.newbyteorder("="), order="C"), ctypes.c_size_t()
        call("cuMemAlloc_v2", ctypes.byref(address), (values.nbytes + 4) // 4 * 4, ordinal=ordinal)
        weakref.finalize(self, call, "cuMemFree_v2", address.value).atexit = False
        call("cuMemcpyHtoDAsync_v2", address.value, self._host.ctypes.data, values.nbytes, 0, ordinal=ordinal)
        self.__cuda_array_interface__ = self._host.__array_interface__ | {"data": (address.value, False)}

    @property
    def shape(self):
        return self.__cuda_array_interface__["shape"]

    def view(self, index=lambda values: values, **changes):
        """The view that `index` takes of a NumPy array, with `changes` to its interface."""
        part, view = index(self._host), Array.__new__(Array)
        address = self.__cuda_array_interface__["data"][0] + part.ctypes.data - self._host.ctypes.data
        view.__cuda_array_interface__ = part.__array_interface__ | {"data": (address, False)} | changes
        view.base = self
        return view
