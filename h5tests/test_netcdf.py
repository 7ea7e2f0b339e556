"""netCDF's tools, and netCDF4's wheel, which has an HDF5 of its own. That is only ever loaded in fresh processes."""

import itertools

import numpy as np
import pytest

from h5tests.support import fields, files, process, stock
from h5tests.support.fields import NETCDF_FILL
from h5zfp import Zfp, quantize

pytestmark = process.needs("netCDF4")

SHAPE, CHUNKS, TOLERANCE = (30, 30, 30), (16, 16, 16), 2**-10


def nccopy(*arguments, **options):
    return process.run(process.program("nccopy"), *arguments, **options)


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    path = tmp_path_factory.mktemp("netcdf") / "plain.nc"
    code = """
        from h5tests.support import netcdf
        netcdf.write(args[0], fields.smooth((30, 30, 30)), None, (16, 16, 16))
    """
    process.python(code, path, using="plugin")
    return path


@pytest.mark.parametrize("using", ["plugin", "import"])
def test_the_wheel_writes_and_reads(path, other, using):
    code = """
        from h5tests.support import netcdf
        netcdf.write(args[0], fields.smooth((32, 32, 32)), (2, 0, 20), (16, 16, 16))
        np.save(args[0], netcdf.read(args[0]))
    """
    process.python(code, path, using=using)
    stock.write(other, fields.smooth((32, 32, 32)), Zfp(precision=20), CHUNKS)
    assert files.stored_chunks(path) == files.stored_chunks(other)
    assert files.same_bits(np.load(f"{path}.npy"), stock.read(other))


def test_both_wheels_take_turns_in_one_process(path, other):
    """Their ids overlap, so a filter that asked the wrong HDF5 would get answers about some other type or shape."""
    code = """
        from h5tests.support import netcdf
        for dtype in ["f8", "i4", "f4", "i8"]:
            ours, theirs = fields.smooth((9, 10, 11), dtype), fields.smooth((20, 21), "f4" if dtype == "f8" else "f8")
            netcdf.write(args[0], ours, (5,), (4, 5, 6))
            files.write(args[1], theirs, (5,), (8, 8))
            assert files.same_bits(netcdf.read(args[0]), ours) and files.same_bits(files.read(args[1]), theirs)
        assert len({line.split()[-1] for line in open("/proc/self/maps") if "/libhdf5-" in line}) == 2
    """
    process.python(code, path, other, using="plugin")
    assert files.same_bits(stock.read(path), fields.smooth((9, 10, 11), "i8"))
    assert (len(files.stored_chunks(path)), len(files.stored_chunks(other))) == (12, 9)


@pytest.mark.parametrize("order", list(itertools.permutations(["h5zfp", "netCDF4", "hdf5plugin"])), ids=" ".join)
@process.needs("hdf5plugin")
def test_any_order_of_imports_serves_zfp_and_hides_no_plugin(path, other, order):
    code = f"""
        import {", ".join(order)}
        from h5tests.support import netcdf
        values = fields.smooth((20, 20))
        netcdf.write(args[0], values, None, (20, 20), compression="zstd")
        assert files.same_bits(netcdf.read(args[0]), values)
        netcdf.write(args[1], values, (5,), (20, 20))
        assert files.same_bits(netcdf.read(args[1]), values)
        assert sum(counts["decoded_chunks"] for counts in h5zfp.stats().values()) == 1
    """
    process.python(code, path, other, using="plugin", HDF5_PLUGIN_PATH=None)
    assert list(files.filters(path)) == [32015]
    files.stored_chunks(path)


def test_importing_h5zfp_after_netcdf_has_searched_for_plugins(path, other):
    code = """
        from h5tests.support import netcdf
        netcdf.write(args[1], np.arange(99.0), None, (99,), compression="zstd")
        import h5zfp
        netcdf.write(args[0], np.arange(99.0), (5,), (99,))
    """
    process.python(code, path, other, using="plugin", HDF5_PLUGIN_PATH=None)
    assert len(files.stored_chunks(path)[0]) < 8 * 99
    assert (stock.read(path) == np.arange(99)).all()


def test_the_default_fill_in_edge_chunks_does_no_damage(path):
    code = """
        from h5tests.support import netcdf
        netcdf.write(args[0], fields.smooth((30, 30, 30)), h5zfp.Zfp(accuracy=2**-10).filter_options, (16, 16, 16))
    """
    assert process.python(code, path).stderr == ""
    assert len(files.stored_chunks(path)) == 8
    assert files.largest_error(files.read(path), fields.smooth(SHAPE)) <= TOLERANCE
    assert files.same_bits(stock.read(path), files.read(path))


def test_appending_a_step_at_each_open(path):
    code = """
        import netCDF4
        from h5tests.support import netcdf
        values = fields.smooth((6, 30, 30))
        netcdf.write(args[0], values[:0], h5zfp.Zfp(accuracy=2**-10).filter_options, (4, 16, 16))
        for step, plane in enumerate(values):
            with netCDF4.Dataset(args[0], "a") as file:
                file["v"][step] = plane
    """
    assert process.python(code, path).stderr == ""
    assert files.ZFP in files.filters(path)
    assert files.largest_error(files.read(path), fields.smooth((6, 30, 30))) <= 4 * TOLERANCE


def test_masked_cells_stay_masked(path):
    code = """
        import netCDF4
        from h5tests.support import netcdf
        values = np.ma.masked_greater(fields.smooth((30, 30, 30)), 40)
        netcdf.write(args[0], values, h5zfp.Zfp(rate=16).filter_options, (16, 16, 16))
        with netCDF4.Dataset(args[0]) as file:
            decoded = file["v"][...]
        assert values.mask.any() and (decoded.mask == values.mask).all() and abs(decoded - values).max() < 0.01
    """
    assert "stand-ins" in process.python(code, path).stderr


def test_netcdfs_checksum_is_refused_since_it_comes_first(path):
    code = """
        from h5tests.support import netcdf
        netcdf.write(args[0], np.arange(99.0), (5,), (99,), fletcher32=True)
    """
    assert "fletcher32 before ZFP" in process.python(code, path, status=1).stderr


def test_nccopy_quantizes(plain, path, other):
    nccopy("-F", f"v,32013,3,0,{TOLERANCE}d", plain, path)
    stock.write(other, quantize(fields.smooth(SHAPE), accuracy=TOLERANCE), Zfp(reversible=True), CHUNKS)
    assert files.stored_chunks(path) == files.stored_chunks(other)


@pytest.mark.parametrize("parameters", ["3,0,0.01d", f"1,0,16.0d,0,0,{NETCDF_FILL}d"], ids=["accuracy", "named"])
def test_nccopy_keeps_fill_cells(path, other, parameters):
    """nccopy turns filling off, so HDF5 gets no fill value. A tolerance protects the cells; a rate needs it named."""
    code = """
        from h5tests.support import netcdf
        netcdf.write(args[0], np.ma.masked_greater(fields.smooth((30, 30, 30)), 40), None, (16, 16, 16))
    """
    process.python(code, other)
    nccopy("-F", f"v,32013,{parameters}", other, path)
    assert files.ZFP in files.filters(path)
    assert (files.read(other) == NETCDF_FILL).any()
    assert files.largest_error(files.read(path), files.read(other)) <= 0.01


@pytest.mark.parametrize(("options", "count"), [((), 8), (("-M", "0", "-c", "v:10,30,7"), 15)], ids=["copy", "rechunk"])
def test_nccopy_keeps_the_filter(plain, path, other, options, count):
    nccopy("-F", "v,32013,5", plain, other)
    nccopy(*options, other, path)
    assert files.ZFP in files.filters(path)
    assert len(files.stored_chunks(path)) == count
    assert files.same_bits(stock.read(path), fields.smooth(SHAPE))


def test_nccopy_decompresses(plain, path, other):
    nccopy("-F", "v,32013,1,0,8.0d", plain, other)
    nccopy("-F", "none", other, path)
    assert files.filters(path) == {}
    assert files.same_bits(files.read(path), stock.read(other))


def test_nccopy_fails_with_the_cause(plain, path):
    assert "not a plain integer" in nccopy("-F", "v,32013,1,0,8,0", plain, path, status=1).stderr
