"""Quantized accuracy: when it is chosen, what every reader sees, and `h5zfp.quantize`."""

import h5py
import numpy as np
import pytest

import h5zfp
from h5tests.support import fields, files, process, stock
from h5tests.support.fields import NETCDF_FILL
from h5zfp import Zfp

BOUND, STEP = 0.1, 0.125
QUANTIZED = {"accuracy": STEP / 2, "quantize": True}


def parameters(path):
    with h5py.File(path) as file:
        return h5zfp.info(file["v"])["parameters"]


def on_grid(values, step=STEP):
    return (np.round(values / step) * step + 0).astype(values.dtype)


def with_land(fill, dtype="f4", shape=(21, 30, 17)):
    values = fields.smooth(shape, dtype)
    land = fields.smooth(shape, seed=1) > 10
    values[land] = fill
    return values, land


@pytest.mark.parametrize(
    ("arguments", "fill", "is_quantized"),
    [
        ({}, None, False),
        ({}, 0, False),
        ({}, np.nan, True),
        ({}, -9999, True),
        ({"missing": 0}, None, True),
        ({"missing": np.nan}, None, True),
        ({"keep_sign": True}, np.nan, True),
        ({"quantize": True}, None, True),
        ({"quantize": False}, np.nan, False),
        ({"tight": True}, np.nan, False),
    ],
)
def test_a_declared_missing_value_chooses_it(path, arguments, fill, is_quantized):
    values = fields.smooth((20, 20)) + 100
    files.write(path, values, Zfp(accuracy=BOUND, **arguments), fillvalue=fill)
    assert ("quantize" in parameters(path)) == is_quantized
    assert files.same_bits(stock.read(path), on_grid(values)) == is_quantized


@pytest.mark.parametrize("dtype", ["f4", ">f4", "f8", ">f8"])
@pytest.mark.parametrize("fill", [np.nan, -9999, NETCDF_FILL, -np.pi * 1e3, 1e20])
def test_every_reader_sees_the_same_bits(path, other, route, dtype, fill):
    values, land = with_land(fill, dtype)
    options = {"chunks": (8, 16, 12), "fillvalue": fill, **Zfp(accuracy=BOUND)}
    before = route.count("encoded_chunks")
    with h5py.File(path, "w") as file:
        route.write(file.create_dataset("v", values.shape, dtype, **options), values)
    assert route.count("encoded_chunks") - before == 12
    expected = np.where(land, values, on_grid(np.where(land, 0, values))).astype(dtype)
    assert files.same_bits(files.read(path), expected)
    assert files.same_bits(stock.read(path), expected)
    assert parameters(path) == QUANTIZED
    # H5Z-ZFP takes the bytes of a big-endian type for native numbers.
    if values.dtype.isnative:
        stock.write(other, expected, Zfp(reversible=True), (8, 16, 12), fillvalue=fill)
        assert files.stored_chunks(path) == files.stored_chunks(other)


def test_it_earns_no_warning(path):
    code = "files.write(args[0], np.eye(40) * np.nan, h5zfp.Zfp(accuracy=0.1), fillvalue=np.nan)"
    assert process.python(code, path).stderr == ""


def test_a_write_by_h5z_zfp_loses_nothing(path):
    values, _ = with_land(-9999)
    expected = files.read(files.write(path, values, Zfp(accuracy=BOUND), fillvalue=-9999))
    with stock.registered(), h5py.File(path, "r+") as file:
        file["v"][3, 3, 3] = expected[3, 3, 3] = 1.2345
    assert files.same_bits(files.read(path), expected)


@pytest.mark.parametrize("quantize", [None, False])
def test_rechunking_keeps_the_choice(path, other, tool, quantize):
    values, _ = with_land(np.nan)
    files.write(path, values, Zfp(accuracy=BOUND, quantize=quantize), fillvalue=np.nan)
    tool("h5repack", "-l", "CHUNK=7x9x11", path, other)
    assert parameters(other) == parameters(path)
    assert files.same_bits(files.read(other), files.read(path)) == (quantize is None)


@pytest.mark.parametrize(
    "mode",
    [
        {"accuracy": 8},
        {"accuracy": 8, "quantize": False},
        {"accuracy": 8, "tight": True},
        {"precision": 9},
        {"rate": 3},
    ],
    ids=str,
)
def test_no_valid_cell_becomes_missing(path, other, route, mode):
    values = fields.smooth((90, 90)) - 992.5
    unaware = files.read(files.write(other, values, Zfp(**mode | {"quantize": mode == {"accuracy": 8}})))
    [fills, counts] = np.unique(unaware, return_counts=True)
    fill = fills[np.argmax(np.where(np.isin(fills, values), 0, counts))]
    with h5py.File(path, "w") as file:
        route.write(
            file.create_dataset("v", values.shape, "f4", chunks=(90, 90), fillvalue=fill, **Zfp(**mode)), values
        )
    assert fill in unaware
    assert fill not in files.read(path)
    assert files.largest_error(files.read(path), values) <= files.largest_error(unaware, values)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"rate": 8, "quantize": True}, "needs accuracy"),
        ({"accuracy": 1, "quantize": True, "tight": True}, "choose one"),
    ],
)
def test_options_that_conflict(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        Zfp(**arguments)


def test_shuffle_before_it_is_refused(path):
    with pytest.raises(ValueError, match="turn shuffle off"):
        files.write(path, fields.smooth((8, 8)), Zfp(accuracy=BOUND), shuffle=True, fillvalue=np.nan)


@pytest.mark.parametrize("dtype", ["f4", ">f8"])
def test_the_function_gives_what_the_filter_stores(path, dtype):
    values, _ = with_land(-3, dtype)
    stored = files.read(files.write(path, values, Zfp(accuracy=BOUND, missing=-3)))
    found = h5zfp.quantize(values.T, accuracy=BOUND, missing=-3).T
    assert found.dtype == values.dtype
    assert files.same_bits(found, stored)


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_a_bound_for_each_index(axis):
    scales = np.array([1e-6, 1, 4096, 0])
    values = fields.smooth((4, 30, 9), "f8") * scales[:, None, None]
    steps = [2 ** np.floor(np.log2(2e-3 * np.ptp(channel))) if channel.any() else 1 for channel in values]
    expected = np.moveaxis(np.stack(list(map(on_grid, values, steps))), 0, axis)
    values = np.moveaxis(values, 0, axis)
    assert np.array_equal(h5zfp.quantize(values, relative=1e-3, axis=axis), expected)
    assert np.array_equal(h5zfp.quantize(values, accuracy=np.array(steps) / 2, axis=axis), expected)


def test_masked_cells_are_no_part_of_the_range_and_stay():
    values = np.ma.masked_greater([0.1, 1.1, 12345.678], 100)
    found = h5zfp.quantize(values, relative=0.25)
    assert (found.data.tolist(), found.mask.tolist()) == ([0, 1, 12345.678], [False, False, True])


def test_a_value_that_stands_far_apart_is_no_part_of_the_range():
    values, land = with_land(1e15)
    found = h5zfp.quantize(values, relative=1e-3, axis=0)
    for old, new, is_land in zip(values, found, land, strict=True):
        assert 0 < abs(new - old).max() <= 1e-3 * np.ptp(old[~is_land])


@process.needs("dask")
def test_the_ranges_of_a_dask_array_compute_each_block_once():
    import dask.array

    computed = []
    lazy = dask.array.from_array(fields.smooth((40, 30, 17)), chunks=(40, 10, 17))
    h5zfp.quantize(lazy.map_blocks(lambda block: computed.append(1) or block, meta=lazy._meta), relative=0.1, axis=0)
    assert len(computed) == 3


@process.needs("xarray")
@process.needs("dask")
def test_dask_and_xarray_objects():
    import xarray as xr

    values = np.maximum(fields.smooth((3, 40, 40)) * np.float32([[[1]], [[0.01]], [[0.1]]]), np.float32(-1.81))
    ds = xr.Dataset({"v": (("level", "y", "x"), values, {"valid_min": np.float32(-1.81)}), "count": ("y", range(40))})
    ds = ds.assign_coords(x=np.linspace(0, 1, 40))
    found = h5zfp.quantize(ds.chunk(level=2, y=15), relative=1e-2, axis="level")
    assert found.v.chunks
    xr.testing.assert_identical(found.compute(), h5zfp.quantize(ds, relative=1e-2, axis="level"))
    xr.testing.assert_identical(found.drop_vars("v").compute(), ds.drop_vars("v"))
    assert found.v.min() >= np.float32(-1.81)
    assert (abs(found.v - ds.v) <= 1e-2 * np.ptp(values, axis=(1, 2), keepdims=True)).all()
    once = h5zfp.quantize(ds.v, accuracy=0.6)
    assert len(np.unique(once)) < 200
    xr.testing.assert_identical(h5zfp.quantize(once, accuracy=0.6), once)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({}, "one bound"),
        ({"accuracy": 1, "relative": 0.1}, "one bound"),
        ({"accuracy": -1}, "0 or more"),
        ({"relative": 2}, "below 1"),
        ({"accuracy": [1, 2]}, "name an axis"),
        ({"accuracy": [1, 2], "axis": 0}, "has 3 indices"),
        ({"accuracy": 1, "axis": 2}, "no axis 2"),
    ],
)
def test_bad_arguments(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        h5zfp.quantize(np.eye(3), **arguments)
