"""The engine for xarray, against h5netcdf's with H5Z-ZFP or h5zfp under it."""

import io
import os
import pickle
from concurrent.futures import ThreadPoolExecutor

import h5py
import numpy as np
import pytest
from h5py._objects import phil

import h5zfp
from h5tests.support import fields, files, process, stock
from h5zfp import Zfp

xr = pytest.importorskip("xarray")
h5netcdf = pytest.importorskip("h5netcdf")
pytest.importorskip("dask")

SHAPE, CHUNKS, AXES = (12, 30, 50), (4, 16, 16), ("time", "y", "x")
LOSSY = {**Zfp(accuracy=0.01), "chunksizes": CHUNKS}
PACKED = {**Zfp(reversible=True), "dtype": "i4", "scale_factor": 0.01, "add_offset": 3.0, "_FillValue": -1}
ENCODING = {
    "clean": LOSSY,
    "masked": LOSSY | {"_FillValue": 1e20, "fletcher32": True},
    "packed": PACKED | {"chunksizes": CHUNKS},
    "deflated": {"zlib": True},
    "x": dict(Zfp(reversible=True)),
}


def model(seed=0):
    values = fields.smooth(SHAPE, seed=seed)
    masked = np.where(values > np.median(values), np.nan, values)
    variables = {"clean": values, "masked": masked, "packed": masked, "deflated": values}
    times = np.datetime64("2020-01-01", "ns") + (np.arange(12) + 12 * seed) * np.timedelta64(1, "D")
    coordinates = {"time": times, "x": np.arange(50.0), "label": ("y", [f"row {y}" for y in range(30)])}
    return xr.Dataset({name: (AXES, one) for name, one in variables.items()}, coordinates, {"title": "model"})


def write(path, seed=0, **options):
    model(seed).to_netcdf(path, engine="h5netcdf", encoding=ENCODING, **options)
    return path


def expected(path, **options):
    return xr.load_dataset(path, engine="h5netcdf", **options)


def assert_same(found, wanted):
    xr.testing.assert_identical(found, wanted)
    for name in wanted.data_vars.keys() - {"label"}:
        assert files.same_bits(found[name].values, wanted[name].values), name


def decoded_chunks():
    return sum(counts["decoded_chunks"] for counts in h5zfp.stats().values())


@pytest.mark.parametrize("options", [{}, {"decode_cf": False}, {"chunks": {}}, {"drop_variables": "clean"}], ids=str)
def test_results_are_h5netcdfs(path, options):
    with xr.open_dataset(write(path, unlimited_dims=["time"]), engine="h5zfp", **options) as found:
        assert_same(found, expected(path, **options))
        assert found.encoding["unlimited_dims"] == {"time"}


def test_the_bits_are_stocks(path):
    found = xr.load_dataset(write(path), engine="h5zfp")["clean"].values
    with stock.registered():
        assert files.same_bits(found, files.read(path, "clean"))


def test_every_kind_of_index(path):
    points = xr.DataArray([1, 7, 3], dims="point")
    selections = [
        {"time": 3, "y": -1, "x": 2},
        {"time": slice(None, None, -3), "x": slice(5, 40, 7)},
        {"time": [7, 1, 1, 2], "y": 4},
        {"time": 2, "y": [3, 9], "x": [0, 49]},
        {"y": points, "x": points},
        {"y": slice(9, 3)},
        {"x": []},
        {"x": np.arange(50) % 3 == 0},
    ]
    wanted = expected(write(path))
    with xr.open_dataset(path, engine="h5zfp") as found:
        for selection in selections:
            assert_same(found.isel(selection).transpose(), wanted.isel(selection).transpose())


@pytest.mark.parametrize("dtype", ["<f4", ">f4", "i4"])
def test_a_large_variable_is_masked_and_scaled_in_pieces(path, dtype):
    values = fields.smooth((37, 250, 250), dtype)
    values[:, 100:120] = -999
    with h5py.File(files.write(path, values, Zfp(reversible=True), (4, 128, 128)), "r+") as file:
        file["v"].attrs.update({"_FillValue": values[0, 100, 0], "scale_factor": np.float32(0.3)})
    wanted = expected(path, phony_dims="sort")
    assert np.isnan(wanted["v"][:, 100:120]).all()
    with xr.open_dataset(path, engine="h5zfp", phony_dims="sort", cache=False) as found:
        assert_same(found, wanted)
        assert_same(found.isel(phony_dim_0=slice(None, None, -1)), wanted.isel(phony_dim_0=slice(None, None, -1)))


def test_reads_are_lazy_and_take_no_lock(path):
    from xarray.backends.locks import HDF5_LOCK

    wanted, before = expected(write(path)), decoded_chunks()
    with xr.open_dataset(path, engine="h5zfp", chunks={}, drop_variables="x") as found, ThreadPoolExecutor(1) as pool:
        assert decoded_chunks() == before
        assert found["masked"].data.chunksize == CHUNKS
        with HDF5_LOCK, phil:
            values = pool.submit(found["masked"].data.compute).result(20)
    assert files.same_bits(values, wanted["masked"].values)


def test_a_variable_of_many_chunks_is_listed_when_it_is_read(path, monkeypatch):
    monkeypatch.setattr("h5zfp._bridges.xarray_engine._MOST_CHUNKS_LISTED_AT_OPEN", 0)
    wanted = expected(write(path))["clean"].values
    with xr.open_dataset(path, engine="h5zfp", cache=False) as found, ThreadPoolExecutor(1) as pool:
        assert files.same_bits(found["clean"].values, wanted)
        with phil:
            assert files.same_bits(pool.submit(lambda: found["clean"].values).result(20), wanted)


def test_many_files_groups_and_trees(tmp_path, path):
    paths = [write(tmp_path / f"month {seed}.nc", seed) for seed in range(2)]
    with xr.open_mfdataset(paths, engine="h5zfp", data_vars="all") as found:
        assert_same(found, xr.concat(map(expected, paths), "time", data_vars="all"))

    write(path, group="a/b")
    write(path, 1, group="c", mode="a")
    assert_same(xr.load_dataset(path, engine="h5zfp", group="a/b"), expected(path, group="a/b"))
    with xr.open_datatree(path, engine="h5zfp") as tree, xr.open_datatree(path, engine="h5netcdf") as wanted:
        xr.testing.assert_identical(tree, wanted)
        tree.to_netcdf(tmp_path / "tree.nc", engine="h5netcdf")


@pytest.mark.parametrize("engine", ["h5netcdf", pytest.param("netcdf4", marks=process.needs("netCDF4"))])
def test_the_result_saves_with_no_lossy_mode(path, other, engine):
    with xr.open_dataset(write(path), engine="h5zfp") as found:
        found["clean"].values = found["clean"].values * np.float32(1e-6)
        found.to_netcdf(other, engine=engine)
        assert_same(expected(other), found)
    with h5py.File(other) as file:
        assert all(file[name].id.get_create_plist().get_filter_by_id(files.ZFP) is None for name in ENCODING)


def test_sources_that_have_no_reader(path):
    wanted = expected(write(path))
    assert_same(xr.load_dataset(io.BytesIO(path.read_bytes()), engine="h5zfp"), wanted)

    with h5netcdf.File(path, "w") as file:
        file.dimensions.update({"time": None, "x": 50})
        file.resize_dimension("time", 8)
        file.create_variable("short", ("time", "x"), "f4", chunks=(4, 50), fillvalue=5, **Zfp(rate=8))[...] = 1
    with h5py.File(path, "r+") as file:
        file["short"].resize(6, axis=0)
    assert_same(xr.load_dataset(path, engine="h5zfp"), expected(path))


def test_the_file_may_change_as_with_h5netcdf(path, other):
    wanted = expected(write(path))
    with xr.open_dataset(path, engine="h5zfp", cache=False) as found:
        assert_same(found, wanted)
        os.replace(write(other, 1), path)
        assert_same(found, wanted)
        assert_same(found, wanted)
    found = xr.open_dataset(write(path), engine="h5zfp", cache=False)
    assert_same(found, wanted)
    found.close()
    assert str(path) not in [os.path.realpath(f"/proc/self/fd/{number}") for number in os.listdir("/proc/self/fd")]
    xr.Dataset({"more": 1}).to_netcdf(path, mode="a", engine="h5netcdf")
    assert_same(found, wanted)
    assert_same(pickle.loads(pickle.dumps(found)), wanted)
    found.close()


def test_a_damaged_chunk_is_named(path):
    with h5py.File(write(path), "r+") as file:
        file["clean"].id.write_direct_chunk((4, 0, 0), b"\xff" * 8)
    with xr.open_dataset(path, engine="h5zfp") as found:
        assert found["clean"][0].values.shape == SHAPE[1:]
        with pytest.raises(h5zfp.DamagedError, match="chunk"):
            found.load()


@process.needs("distributed")
def test_on_a_cluster_with_no_import(path):
    code = """
        import xarray as xr
        from distributed import Client
        with Client(n_workers=1, threads_per_worker=2, dashboard_address=None, host="127.0.0.1"):
            found = xr.open_dataset(args[0], engine="h5zfp", chunks={"time": 4}).compute()
        xr.testing.assert_identical(found, xr.load_dataset(args[0], engine="h5netcdf"))
    """
    process.python(code, write(path), using="plugin", HDF5_PLUGIN_PATH=None)


def test_h5zfp_imports_none_of_its_optional_packages():
    process.python("assert not {'xarray', 'dask', 'zarr', 'numcodecs'} & set(sys.modules)")
