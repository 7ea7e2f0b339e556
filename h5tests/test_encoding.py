"""`h5zfp.encoding` and `h5zfp.chunks_for`."""

import itertools

import h5py
import numpy as np
import pytest

import h5zfp
from h5tests.support import fields, files
from h5zfp import Zfp, chunks_for, encoding

xr = pytest.importorskip("xarray")
pytest.importorskip("h5netcdf")
pytest.importorskip("dask")

AXES = ("time", "y", "x")


@pytest.fixture
def ds():
    values = fields.smooth((12, 60, 50))
    variables = {
        "u": (AXES, values),
        "sst": (
            AXES,
            np.where(values > np.median(values), np.nan, values),
            {},
            {"_FillValue": 1e20, "zlib": True, "shuffle": True},
        ),
        "tiny_range": (AXES, values * 1e-7),
        "packed": (AXES, values, {}, {"dtype": "i2", "scale_factor": 0.01, "_FillValue": -32768}),
        "count": (AXES, fields.smooth(values.shape, "i4")),
        "longitude": (AXES[1:], values[1], {"units": "degrees_east"}),
        "corners": (AXES, values),
        "small": ("y", values[0, :, 0]),
        "when": (AXES, np.datetime64("2020-01-01", "ns") + np.arange(values.size).reshape(values.shape) * 10**9),
        "title": "model",
    }
    return xr.Dataset(variables, {"height": (AXES, values, {"bounds": "corners"}), "x": np.arange(50.0)})


def saved(ds, path, **arguments):
    """What comes back, and the variables that ZFP compressed."""
    ds.to_netcdf(path, engine="h5netcdf", encoding=encoding(ds, **arguments))
    with h5py.File(path) as file:
        names = {name for name in file if file[name].id.get_create_plist().get_filter_by_id(files.ZFP)}
        for name in names:
            assert file[name].id.get_create_plist().get_nfilters() == 1
            assert file[name].id.get_storage_size() < file[name].nbytes
    return xr.load_dataset(path, engine="h5zfp"), names


def error(back, ds, name):
    assert np.array_equal(np.isnan(back[name]), np.isnan(ds[name]))
    return abs(back[name] - ds[name]).max().item()


def test_only_data_is_compressed(ds, path, other):
    back, names = saved(ds, path, accuracy=0.01)
    assert names == {"u", "sst"}
    assert all(0 < error(back, ds, name) <= 0.01 for name in names)
    assert back["sst"].encoding["_FillValue"] == np.float32(1e20)
    ds.to_netcdf(other, engine="h5netcdf")
    xr.testing.assert_identical(back.drop_vars(names), xr.load_dataset(other, engine="h5netcdf").drop_vars(names))


def test_a_relative_bound_leaves_out_missing_cells(ds, path):
    ds["u"] = ds["u"].where(ds["u"] < ds["u"].median(), -12345)
    back, names = saved(ds, path, relative=1e-4, missing={"u": -12345})
    assert names == {"u", "sst", "tiny_range"}
    assert np.array_equal(back["u"] == -12345, ds["u"] == -12345)
    for name in names:
        present = ds[name].where(ds[name] != -12345)
        bound = 1e-4 * (present.max() - present.min()).item()
        assert bound / 30 < error(back, ds, name) <= bound


def test_a_variables_own_mode_outranks_the_general_one_and_the_rules(ds, path):
    back, names = saved(ds, path, relative=1e-3, accuracy={"height": 1e-3}, reversible={"count": True, "sst": True})
    assert names == {"u", "sst", "tiny_range", "height", "count"}
    assert error(back, ds, "sst") == error(back, ds, "count") == 0 < error(back, ds, "height") <= 1e-3
    assert saved(ds, path, rate={"u": 8})[1] == {"u"}


@pytest.mark.parametrize("scale", [1000.0, 0.001])
def test_the_bound_is_in_the_units_of_the_decoded_values(ds, path, scale):
    ds["u"].encoding = {"scale_factor": np.float32(scale), "missing_value": -5e7}
    ds["u"][0, :9] = np.nan
    assert 0.001 < error(saved(ds, path, accuracy=0.1)[0], ds, "u") <= 0.1


def test_unlike_slices_all_get_the_finest_bound(path):
    channels = np.stack([fields.smooth((60, 50)) * scale for scale in [1, 1e-3, 0]])
    ds = xr.Dataset({"v": (AXES, channels)})
    back, _ = saved(ds, path, relative=1e-2)
    assert 0 < error(back, ds, "v") <= 1e-2 * np.ptp(channels[1])
    assert back["v"].encoding["chunksizes"] == (1, 60, 50)
    assert error(saved(ds, path, accuracy=0.1)[0], ds, "v") == 0


@pytest.mark.parametrize(("floor", "step"), [(-1.75, 2**-4), (-1.8, 2**-6)])
def test_the_step_is_one_that_keeps_the_valid_range(path, floor, step):
    values = np.maximum(fields.smooth((12, 60, 50)), np.float32(floor))
    back, _ = saved(xr.Dataset({"v": (AXES, values, {"valid_min": np.float32(floor)})}), path, accuracy=2**-5)
    assert np.array_equal(back["v"], np.round(values / step) * step)
    assert back["v"].min() >= np.float32(floor)


def test_a_claim_of_precision_stays_true(ds, path):
    ds["u"].attrs["quantization_nsd"], ds["sst"].encoding["least_significant_digit"] = 6, 6
    with pytest.warns(UserWarning, match="'u' is not compressed: its attribute quantization_nsd would become false"):
        back, names = saved(ds, path, accuracy=0.1)
    assert names == {"sst"}
    assert "least_significant_digit" not in back["sst"].encoding | back["sst"].attrs


def test_a_tree_names_its_grid_across_groups(ds):
    plain = ds["u"].drop_vars(ds.coords)
    data = xr.Dataset({"v": plain.assign_attrs(coordinates="../geo/across", cell_measures="area: area")})
    tree = xr.DataTree.from_dict(
        {"/": plain.to_dataset(name="area"), "geo": plain.to_dataset(name="across"), "data": data}
    )
    found = encoding(tree, relative=1e-3)
    assert {group: list(names) for group, names in found.items()} == {"/": [], "/geo": [], "/data": ["v"]}


def test_a_file_that_h5netcdf_opened_can_be_saved(ds, path, other):
    first, _ = saved(ds, path, reversible=True)
    with xr.open_dataset(path, engine="h5netcdf") as opened:
        back, names = saved(opened, other, accuracy={"u": 0.1})
    assert names == {"u"}
    xr.testing.assert_identical(back.drop_vars("u"), first.drop_vars("u"))


def test_arrays_and_trees(ds, path):
    for array in (ds["u"], ds["u"].rename(None)):
        assert len(saved(array, path, accuracy=0.1)[1]) == 1
    tree = xr.DataTree.from_dict({"a": ds[["u"]], "a/b": ds[["u", "sst"]]})
    tree.to_netcdf(path, engine="h5netcdf", encoding=encoding(tree, accuracy={"u": 0.25, "a/b/u": 0.5}))
    with h5py.File(path) as file:
        assert file["a/b/sst"].compression == "gzip"
        assert file["a/b/u"].id.get_storage_size() < file["a/u"].id.get_storage_size() < file["a/u"].nbytes / 2


@pytest.mark.parametrize("chunks", [{"time": 1}, {"time": 5, "x": 18}, {"time": (5, 4, 3), "y": (24, 36)}], ids=str)
def test_no_two_dask_chunks_share_a_stored_one(ds, path, chunks):
    lazy = ds[["sst"]].drop_vars("height").chunk(chunks)
    back, _ = saved(lazy, path, accuracy=0.01)
    for side, lengths in zip(back["sst"].encoding["chunksizes"], lazy["sst"].chunks, strict=True):
        assert all(border % side == 0 for border in itertools.accumulate(lengths[:-1]))
    assert 0 < error(back, ds, "sst") <= 0.01


def test_dask_chunks_larger_than_a_stored_one_are_cut_evenly():
    lazy = xr.Dataset({"u": (AXES, fields.smooth((84, 250, 250)))}).chunk(time=42)
    chunks = encoding(lazy, rate=8)["u"]["chunksizes"]
    assert 42 % chunks[0] == 0
    assert 100_000 < np.prod(chunks) * 4 < 12 << 20


def test_dask_chunks_with_no_common_measure():
    lazy = xr.Dataset({"u": (AXES[1:], fields.smooth((91, 91)))}).chunk(x=(30, 31, 30), y=(30, 31, 30))
    with pytest.warns(UserWarning, match="'u' is not compressed.*rechunk"):
        assert encoding(lazy, rate=8) == {}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({}, "needs a mode"),
        ({"accuracy": 1, "rate": 8}, "conflict"),
        ({"accuracy": 1, "relative": 0.1}, "conflict"),
        ({"relative": -1}, "share of the range"),
        ({"accuracy": {"U": 1}}, "'U', and there is no such variable"),
        ({"accuracy": {"u": 1}, "rate": {"u": 8}}, "'u' cannot be compressed.*conflict"),
        ({"accuracy": {"packed": 1}}, "'packed' cannot be compressed.*packs it as int16"),
        ({"accuracy": {"when": 1}}, "'when' cannot be compressed"),
        ({"accuracy": 1, "acuracy": 1}, "acuracy"),
    ],
)
def test_refusals(ds, arguments, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        encoding(ds, **arguments)


@pytest.mark.parametrize("shape", [(8, 6, 8, 8, 8, 8), (1, 300, 1), (5000,)], ids=str)
def test_chunks_for_any_rank_get_compressed(path, shape):
    values = fields.smooth(shape)
    assert chunks_for(values) == chunks_for(shape) == chunks_for(list(shape), "f4")
    files.write(path, values, Zfp(accuracy=1), chunks_for(values))
    assert sum(map(len, files.stored_chunks(path))) < values.nbytes / 2


def test_chunks_for_types_and_growing_axes():
    for shape, dtype in itertools.product([(512, 512, 512), (None, 721, 1440), (0,), 10**8], ["f4", np.float64]):
        assert 1 << 20 <= np.prod(chunks_for(shape, dtype)) * np.dtype(dtype).itemsize <= 4 << 20
    assert h5zfp.chunks_for(np.empty((512, 512, 16), "f8")) == chunks_for((512, 512, 16), "f8")
    for shape, cause in [((), "one axis"), ((4, -1), "negative"), ((4.5, 4), "integers")]:
        with pytest.raises((ValueError, TypeError), match=cause):
            chunks_for(shape)


def test_chunks_for_keeps_unlike_channels_apart():
    field = fields.smooth((24, 128, 128))
    scaled = field * np.logspace(-6, 6, 24, dtype="f4")[:, None, None]
    members = np.stack([fields.smooth((128, 128), seed=seed) for seed in range(24)])
    assert chunks_for(field) == field.shape
    assert chunks_for(scaled) == chunks_for(members) == chunks_for(xr.DataArray(members).chunk(8)) == (1, 128, 128)
    assert chunks_for(np.moveaxis(scaled, 0, -1)) == (128, 128, 1)
    assert chunks_for((None, 24, 721, 1440))[1] == chunks_for((24, 721, 1440))[0] == 1


def test_chunks_for_the_reads():
    shape = (None, 180, 360)
    assert chunks_for(shape, read=1) == chunks_for(shape, read=(2, None)) == (1, 180, 360)
    assert chunks_for((1000, 180, 360), read=(None, 16, 18)) == (1000, 16, 16)
    assert chunks_for((100, 180, 360), read=(None, 1, 1)) == (100, 1, 4)
    for read in [0, (1, 1, 1, 1), "step"]:
        with pytest.raises((ValueError, TypeError), match="read"):
            chunks_for(shape, read=read)


def test_an_option_is_passed_on_where_it_has_a_meaning(ds):
    found = encoding(ds, accuracy=1e-3, tight=True, keep_sign=True, reversible={"count": True})
    assert found["u"]["compression_opts"] == Zfp(accuracy=1e-3, tight=True, keep_sign=True).filter_options
    assert found["count"]["compression_opts"] == Zfp(reversible=True).filter_options
    with pytest.raises(ValueError, match="tight needs accuracy"):
        encoding(ds, rate={"u": 8}, tight=True)
