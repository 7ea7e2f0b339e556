"""The Python package: `Zfp`, registration, the counters and errors."""

import os
import pickle

import h5py
import numpy as np
import pytest

import h5zfp
from h5tests.support import fields, files, process
from h5zfp import Zfp
from h5zfp._library import HDF5, check, ffi, lib

EXPERT = {"minbits": 3, "maxbits": 500, "maxprec": 20, "minexp": -30}
ARGUMENTS = [{}, {"rate": 7.5}, {"precision": 12.0}, {"accuracy": 1e-3}, {"reversible": True}, EXPERT]
ARGUMENTS.append({"accuracy": 0, "reversible": False})


def total(stats, count):
    return stats["cpu"][count] + stats["gpu"][count]


@process.needs("hdf5plugin")
def test_zfp_takes_hdf5plugins_arguments():
    code = f"""
        import hdf5plugin
        for named in {ARGUMENTS}:
            assert dict(h5zfp.Zfp(**named)) == dict(hdf5plugin.Zfp(**named)), named
            assert h5zfp.Zfp(**named).get_config() == hdf5plugin.Zfp(**named).get_config(), named
        for placed in [(8,), (None, 9), (None, None, 0.1), (None, None, None, False, 1, 99, 20, -5)]:
            assert h5zfp.Zfp(*placed) == hdf5plugin.Zfp(*placed), placed
    """
    process.python(code)


@pytest.mark.parametrize("arguments", [*ARGUMENTS, {"rate": 8, "missing": -9999}, {"missing": 1e20}], ids=str)
def test_zfp_as_compression_and_as_keywords(path, other, arguments):
    values, compression = fields.smooth((20, 20)), Zfp(**arguments)
    with h5py.File(path, "w") as file:
        file.create_dataset("v", data=values, chunks=values.shape, **compression)
    files.write(other, values, compression)
    assert (files.header(path), files.stored_chunks(path)) == (files.header(other), files.stored_chunks(other))
    assert eval(repr(compression)) == pickle.loads(pickle.dumps(compression)) == compression


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"rate": 8, "accuracy": 0}, "conflict: rate, accuracy"),
        ({"precision": 8, "reversible": True}, "conflict: precision, reversible"),
        ({"rate": 8, "maxprec": 20}, "conflict: rate, maxprec"),
        ({"maxbits": 99, "maxprec": 20}, "also needs minbits, minexp"),
        ({"precision": -1}, "precision is -1"),
        (EXPERT | {"minexp": 2**31}, "minexp is 2147483648"),
    ],
    ids=str,
)
def test_arguments_that_make_no_sense(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        Zfp(**arguments)


@process.needs("hdf5plugin")
@pytest.mark.parametrize("imports", ["h5zfp, hdf5plugin", "hdf5plugin, h5zfp"])
def test_h5zfp_serves_zfp_and_hdf5plugin_the_rest(path, other, imports):
    code = f"""
        import {imports}
        encoded = lambda: sum(counts["encoded_chunks"] for counts in h5zfp.stats().values())
        files.write(args[0], np.arange(99.0), hdf5plugin.Zfp(rate=8))
        assert encoded() == 1
        files.write(args[1], np.zeros(999), hdf5plugin.Zstd())

        hdf5plugin.register("zfp")
        files.write(args[0], np.arange(99.0), hdf5plugin.Zfp(rate=8))
        assert encoded() == 1
        h5zfp.register()
        files.write(args[0], np.arange(99.0), hdf5plugin.Zfp(rate=8))
        assert encoded() == 2
    """
    process.python(code, path, other, using="plugin", HDF5_PLUGIN_PATH=None)
    assert len(files.stored_chunks(other)[0]) < 99


def test_the_users_plugin_folders_stay_on_the_path():
    code = "import os; h5zfp.register(); print(os.environ['HDF5_PLUGIN_PATH'])"
    assert process.python(code, HDF5_PLUGIN_PATH="/usr:/tmp").stdout.strip() == f"{h5zfp.PLUGIN_PATH}:/usr:/tmp"


def test_programs_started_after_the_import_find_the_plugin(path):
    files.write(path, np.full(9, 7.25), Zfp(reversible=True))
    code = "import subprocess; subprocess.run(args, check=True)"
    assert "7.25, 7.25" in process.python(code, process.program("h5dump"), path).stdout


def test_the_package_holds_the_plugin_once():
    assert set(process.LIBRARY.parents[1].rglob("*.so*")) == {process.LIBRARY, process.PRELOAD}


def test_stats_count_chunks_and_the_bytes_of_their_values(path):
    before = h5zfp.stats()
    files.write(path, fields.smooth((30, 10), "f8"), Zfp(rate=8), (10, 10))
    with h5py.File(path) as file:
        file["v"][5:15]
    after = h5zfp.stats()
    assert type(after) is type(after["gpu"]) is dict
    change = {count: total(after, count) - total(before, count) for count in after["cpu"]}
    assert change == {"encoded_chunks": 3, "encoded_bytes": 2400, "decoded_chunks": 2, "decoded_bytes": 1600}


def test_set_backend_overrides_the_variable(path):
    code = """
        assert h5zfp.get_backend() == "gpu"
        h5zfp.set_backend("cpu")
        files.read(files.write(args[0], np.arange(99.0), h5zfp.Zfp(rate=8)))
        assert (h5zfp.get_backend(), h5zfp.stats()["cpu"]["decoded_chunks"]) == ("cpu", 1)
    """
    process.python(code, path, H5ZFP_BACKEND="gpu")
    with pytest.raises(ValueError, match="'tpu' is not one of auto, cpu, gpu"):
        h5zfp.set_backend("tpu")


def test_a_failed_call_raises_with_the_librarys_text():
    assert HDF5 != ffi.NULL
    with pytest.raises(ValueError, match="uses no HDF5"):
        check(lib.h5zfp_hdf5_of_library(os.fsencode(process.LIBRARY), ffi.new("h5zfp_hdf5 **")))


@pytest.mark.parametrize(
    ("status", "exception"), [(-1, OSError), (-2, KeyboardInterrupt), (-4, h5zfp.GpuError), (-5, MemoryError)]
)
def test_each_status_has_its_exception(status, exception):
    with pytest.raises(exception):
        check(status)
