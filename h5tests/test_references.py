"""References to a netCDF file's chunks: kerchunk's, and VirtualiZarr's."""

import json

import h5py
import numpy as np
import pytest

import h5zfp
from h5tests.command.tools import command, refusal
from h5tests.support import fields, files, server

xr = pytest.importorskip("xarray")
zarr = pytest.importorskip("zarr")
pytest.importorskip("fsspec")
h5netcdf = pytest.importorskip("h5netcdf")
pytestmark = pytest.mark.filterwarnings("ignore:Numcodecs codecs are not in the Zarr version 3")

AXES = ("time", "y", "x")
VALUES = fields.smooth((8, 12, 20))
MASKED = np.where(VALUES > 10, np.nan, VALUES)


@pytest.fixture
def model(tmp_path):
    """A file with groups, masks of each kind, other filters, strings, and a variable that has a dimension's name."""
    path, times = tmp_path / "model.nc", np.datetime64("2020-01-01", "ns") + np.arange(8) * np.timedelta64(1, "D")
    ocean = xr.Dataset({name: (AXES, MASKED, {"units": "K"}) for name in ("sst", "trailer", "deflated")})
    root = xr.Dataset({"u": (AXES, VALUES), "crs": 4326}, {"time": times, "x": np.arange(20.0)}, {"title": "model"})
    chunks = {"chunksizes": (4, 8, 8)}
    encoding = {
        "sst": {**h5zfp.Zfp(accuracy=0.01), **chunks, "_FillValue": 1e20, "fletcher32": True},
        "trailer": {**h5zfp.Zfp(precision=16), **chunks},
        "deflated": {"zlib": True, "shuffle": True},
    }
    root.to_netcdf(path, engine="h5netcdf", encoding={"u": {**h5zfp.Zfp(rate=12), **chunks}}, unlimited_dims=["time"])
    ocean.to_netcdf(path, "a", group="ocean/surface", engine="h5netcdf", encoding=encoding)
    with h5netcdf.File(path, "a") as file:
        file.create_variable("y", ("time", "x"), data=VALUES[:, 0], chunks=(8, 8), **h5zfp.Zfp(accuracy=0.1))
    with h5py.File(path) as file:
        assert "_nc4_non_coord_y" in file
    return path


def store_of(references, protocol):
    options = {"remote_protocol": protocol, "remote_options": {"asynchronous": True}}
    return zarr.storage.FsspecStore.from_url("reference://", {"fo": references, **options}, read_only=True)


def assert_same_as_the_file(store, path):
    for options in [{}, {"mask_and_scale": False}]:
        found = xr.open_datatree(store, engine="zarr", consolidated=store.supports_consolidated_metadata, **options)
        with xr.open_datatree(path, engine="h5netcdf", **options) as expected:
            xr.testing.assert_identical(found, expected)
            for name in ["u", "y", "ocean/surface/sst", "ocean/surface/trailer"]:
                assert files.same_bits(found[name].values, expected[name].values)


@pytest.mark.parametrize("source", ["path", "url"])
def test_a_served_file_opens_through_references(model, source):
    pytest.importorskip("aiohttp")
    with h5netcdf.File(model, "a") as file:
        file.create_variable("labels", ["x"], h5py.string_dtype())[...] = np.array(list("éb" * 10), object)
    with server.serving(model.parent) as served:
        url = f"{served.url}/{model.name}"
        references = h5zfp.references(url) if source == "url" else h5zfp.references(model, url=url)
        assert_same_as_the_file(store_of(json.loads(json.dumps(references)), "http"), model)


def test_virtualizarr_opens_the_file(model):
    virtualizarr = pytest.importorskip("virtualizarr")
    from obspec_utils.registry import ObjectStoreRegistry
    from obstore.store import LocalStore

    url, registry = model.as_uri(), ObjectStoreRegistry({"file://": LocalStore()})
    assert_same_as_the_file(h5zfp.VirtualParser()(url, registry), model)
    virtual = virtualizarr.open_virtual_dataset(url, registry=registry, parser=h5zfp.VirtualParser("ocean/surface"))
    twice = xr.concat([virtual, virtual], "time").vz.to_kerchunk(format="dict")
    found = xr.open_zarr(store_of(twice, "file"), consolidated=False, mask_and_scale=False)
    for name in ["sst", "trailer", "deflated"]:
        assert files.same_bits(found[name].values, np.tile(files.read(model, f"ocean/surface/{name}"), (2, 1, 1)))


@pytest.mark.parametrize("fill", [None, fields.NETCDF_FILL, np.nan])
def test_unwritten_chunks_keep_their_fill(path, fill):
    with h5py.File(path, "w") as file:
        options = {"chunks": (4, 12, 20), "fillvalue": fill, "compression": h5zfp.Zfp(accuracy=0.01)}
        file.create_dataset("v", VALUES.shape, "f4", **options)[4:] = VALUES[4:]
    assert files.same_bits(
        zarr.open_group(store_of(h5zfp.references(path), "file"), mode="r")["v"][...], files.read(path)
    )


def test_a_variable_that_zarr_cannot_read_is_named_or_dropped(path):
    with h5py.File(files.write(path, VALUES, h5zfp.Zfp(rate=8)), "a") as file:
        file.create_dataset("lzf", data=np.zeros(1 << 20), compression="lzf")
    with pytest.raises(ValueError, match="/lzf, since Zarr has no codec for its filter 32000"):
        h5zfp.references(path)
    assert list(zarr.open_group(store_of(h5zfp.references(path, drop_variables="lzf"), "file"), mode="r")) == ["v"]


def test_the_command(model, tmp_path):
    out, expected = tmp_path / "model refs.json", h5zfp.references(model)
    assert json.loads(command("references", model).stdout) == expected
    command("references", model, out)
    assert json.loads(out.read_text()) == expected
    assert "--overwrite" in refusal("references", model, out)
    assert "is the input" in refusal("references", model, model, "--overwrite")
    assert "No such file" in refusal("references", tmp_path / "absent.nc")
