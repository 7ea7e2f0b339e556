"""`h5zfp.to_zarr`."""

import numpy as np
import pytest

import h5zfp
from h5tests.support import fields, files

xr = pytest.importorskip("xarray")
zarr = pytest.importorskip("zarr")
pytestmark = pytest.mark.filterwarnings("ignore:Consolidated metadata")

AXES = ("time", "y", "x")
U = fields.smooth((24, 40, 52))
SST = np.where(U > 20, np.nan, U + 290)
CODECS = [{"name": "zfp", "configuration": {"mode": "reversible"}}, {"name": "crc32c"}]


@pytest.fixture
def store(tmp_path):
    return tmp_path / "model.zarr"


@pytest.fixture
def model():
    coordinates = {"time": np.arange(24), "x": np.linspace(0, 1, 52), "lat": (AXES[1:], U[0] / 2)}
    return xr.Dataset({"u": (AXES, U.copy()), "sst": (AXES, SST.copy()), "crs": 4326}, coordinates, {"title": "model"})


def opened(store, **options):
    return xr.open_zarr(store, chunks=None, **options).load()


def codecs_of(store, name):
    return [codec.to_dict() for codec in zarr.open_array(store / name).metadata.codecs]


def assert_within(found, values, bound):
    np.testing.assert_allclose(found, values, atol=bound, rtol=0)


@pytest.mark.parametrize("fill", [np.nan, 1e20, -999])
def test_fields_are_rounded_and_all_else_is_exact(model, store, fill):
    model["sst"].encoding["_FillValue"] = np.float32(fill)
    original = model.copy(deep=True)
    h5zfp.to_zarr(model, store, accuracy=0.01)
    xr.testing.assert_identical(model, original)
    assert model["u"].encoding == {}
    found = opened(store)
    xr.testing.assert_identical(found.drop_vars(["u", "sst"]), model.drop_vars(["u", "sst"]))
    for name in ["u", "sst"]:
        assert codecs_of(store, name) == CODECS
        np.testing.assert_array_equal(found[name], h5zfp.quantize(model[name].values, accuracy=0.01))


def test_llnls_library_reads_the_masks(model, store):
    zfpy = pytest.importorskip("zfpy")
    h5zfp.to_zarr(model, store, accuracy=0.01)
    stream = (store / "sst/c/0/0/0").read_bytes()[:-4]
    assert_within(zfpy._decompress(stream, zfpy.type_float, SST.shape), SST, 0.01)


def test_unlike_channels_have_their_own_bounds(store):
    scales = np.float32([1e5, 1, 1e-6, 10]).reshape(4, 1, 1, 1)
    h5zfp.to_zarr(xr.DataArray(U * scales, dims=("channel", *AXES), name="v"), store, relative=1e-3)
    errors = abs(opened(store)["v"].values / scales - U).max((1, 2, 3)) / np.ptp(U)
    assert np.all((errors > 1e-4) & (errors <= 1e-3))


@pytest.mark.parametrize("lazy", [False, True])
def test_appends_and_regions_add_no_error(model, store, lazy):
    if lazy:
        pytest.importorskip("dask")
        model = model.chunk({"time": 5, "y": 17})
    expected = h5zfp.quantize(model, accuracy=0.01).compute()
    h5zfp.to_zarr(model.isel(time=slice(8)), store, accuracy=0.01)
    for start in range(8, 24, 3):
        h5zfp.to_zarr(model.isel(time=slice(start, start + 3)), store, accuracy=0.01, append_dim="time")
    xr.testing.assert_identical(opened(store), expected)
    for at in [1, 2, 13]:
        part = model[["u", "sst"]].drop_vars(["x", "lat"]).isel(time=[at])
        h5zfp.to_zarr(part, store, accuracy=0.01, region={"time": slice(at, at + 1)})
    xr.testing.assert_identical(opened(store), expected)
    assert codecs_of(store, "sst") == CODECS


def test_a_template_is_filled_by_regions(model, store):
    pytest.importorskip("dask")
    model = model[["u", "sst"]].reset_coords(drop=True).drop_vars("x")
    h5zfp.to_zarr(xr.zeros_like(model.chunk({"time": 8})), store, accuracy=0.01, compute=False)
    assert zarr.open_array(store / "u").chunks[0] == 8
    for start in range(0, 24, 8):
        h5zfp.to_zarr(model.isel(time=slice(start, start + 8)), store, accuracy=0.01, region="auto")
    xr.testing.assert_identical(opened(store), h5zfp.quantize(model, accuracy=0.01))
    assert codecs_of(store, "u") == CODECS


def test_a_rescaled_variable_inherits_no_tolerance(model, store, tmp_path):
    h5zfp.to_zarr(model, store, accuracy=0.1)
    rescaled = opened(store)
    rescaled["u"] /= 86400
    rescaled.to_zarr(tmp_path / "again.zarr")
    xr.testing.assert_identical(opened(tmp_path / "again.zarr"), rescaled)


def test_a_tree(model, store):
    tree = xr.DataTree.from_dict({"/": model[["u"]], "/ocean": model[["sst"]]})
    h5zfp.to_zarr(tree, store, accuracy={"u": 0.5, "ocean/sst": 0.01})
    found = xr.open_datatree(store, engine="zarr")
    assert files.same_bits(found["u"].values, h5zfp.quantize(U, accuracy=0.5))
    assert_within(found["ocean/sst"], SST, 0.01)
    assert codecs_of(store, "ocean/sst") == CODECS


def test_the_bound_of_a_packed_variable_is_in_the_users_units(model, store):
    model["sst"].encoding = {"scale_factor": np.float32(100), "add_offset": np.float32(290)}
    h5zfp.to_zarr(model, store, accuracy=0.01)
    assert_within(opened(store)["sst"], SST, 0.01)


@pytest.mark.parametrize("shape", [(1, 40, 52), (3, 2, 4, 20, 26)])
def test_blosc_stands_in_where_blocks_do_not_fit(store, shape):
    values = fields.smooth(shape)
    h5zfp.to_zarr(xr.DataArray(values, name="v"), store, accuracy=0.01)
    assert [codec["name"] for codec in codecs_of(store, "v")] == ["bytes", "blosc", "crc32c"]
    assert files.same_bits(opened(store)["v"].values, h5zfp.quantize(values, accuracy=0.01))


def test_chunks_and_shards_can_be_given(model, store):
    h5zfp.to_zarr(model, store, accuracy=0.01, encoding={"u": {"chunks": (8, 20, 52), "shards": (24, 20, 52)}})
    array = zarr.open_array(store / "u")
    assert (array.chunks, array.shards, array.serializer.to_dict()) == ((8, 20, 52), (24, 20, 52), CODECS[0])
    assert_within(array[...], U, 0.01)


def test_damage_is_an_error(model, store):
    h5zfp.to_zarr(model, store, accuracy=0.01)
    chunk = bytearray((store / "u/c/0/0/0").read_bytes())
    chunk[500] ^= 1
    (store / "u/c/0/0/0").write_bytes(chunk)
    with pytest.raises(ValueError, match="checksum"):
        opened(store)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({}, "needs a mode"),
        ({"rate": 8}, "cannot take rate"),
        ({"accuracy": 0.1, "tight": True}, "cannot take tight"),
        ({"accuracy": 0.1, "zarr_format": 2}, "format 3"),
        ({"accuracy": {"w": 0.1}}, "no such variable"),
        ({"accuracy": 0.1, "encoding": {"u": {"filters": [{"name": "numcodecs.bitround"}]}}}, "may add error"),
    ],
)
def test_refusals_write_nothing(model, store, arguments, cause):
    with pytest.raises(ValueError, match=cause):
        h5zfp.to_zarr(model, store, **arguments)
    assert not store.exists()
