"""Requests that say too little, and fill values that nobody has declared, ruin nothing."""

import h5py
import numpy as np
import pytest

import h5zfp
from h5tests.support import fields, files, stock
from h5zfp import Zfp

SHAPE = (40, 44)
LAND = fields.smooth(SHAPE, seed=1) > 10
LAND[:8, :8] = True
LOSSY = [{"rate": 8}, {"precision": 12}, {"accuracy": 4}, {"accuracy": 4, "tight": True}]


def ocean(fill, dtype="f4"):
    return np.where(LAND, fill, fields.smooth(SHAPE) / 4).astype(dtype)


def write(route, path, values, compression, attributes=(), **options):
    with h5py.File(path, "w") as file:
        dataset = file.create_dataset("v", SHAPE, values.dtype, chunks=SHAPE, compression=compression, **options)
        dataset.attrs.update(attributes)
        route.write(dataset, values)
    return files.read(path)


@pytest.mark.parametrize("dtype", ["f4", "f8", "i4", "u8"])
@pytest.mark.parametrize("compression", [Zfp(), Zfp(missing=7), ()], ids=repr)
def test_no_mode_keeps_every_bit(path, dtype, compression):
    values = fields.smooth(SHAPE, dtype)
    assert files.same_bits(stock.read(files.write(path, values, compression)), values)


@pytest.mark.parametrize("dtype", ["i4", "u4", "i8"])
def test_integers_in_precision_mode_keep_every_bit(path, dtype):
    values = fields.smooth(SHAPE, dtype) // 1000
    assert files.same_bits(stock.read(files.write(path, values, Zfp(precision=16))), values)


@pytest.mark.parametrize("precision", [0.001, 12.5, np.nan])
def test_a_precision_must_be_whole(precision):
    with pytest.raises(ValueError, match="give a whole number"):
        Zfp(precision=precision)


@pytest.mark.parametrize("mode", LOSSY[:2], ids=str)
@pytest.mark.parametrize("fill", [fields.NETCDF_FILL, -1e30, 1e15, 9.999e20])
@pytest.mark.parametrize("dtype", ["f4", ">f8"])
def test_a_huge_fill_value_is_as_good_as_declared(path, other, route, mode, fill, dtype):
    values = ocean(fill, dtype)
    read = write(route, path, values, Zfp(**mode))
    assert files.same_bits(read[LAND], values[LAND])
    assert files.stored_chunks(path) == files.stored_chunks(files.write(other, values, Zfp(**mode, missing=fill)))


@pytest.mark.parametrize("mode", LOSSY[:2], ids=str)
def test_huge_data_is_not_taken_for_a_fill_value(path, other, route, mode):
    values = np.maximum(fields.smooth(SHAPE), 0) * np.float32(1e30)
    write(route, path, values, Zfp(**mode))
    assert files.stored_chunks(path) == files.stored_chunks(stock.write(other, values, Zfp(**mode)))


@pytest.mark.parametrize("mode", [*LOSSY, {"accuracy": 4, "quantize": True}], ids=str)
@pytest.mark.parametrize("fill", [-999, -999.9, -9999, -32767, -99999, 9999, 32767])
def test_customary_fill_values_read_back_exactly(path, other, route, mode, fill):
    values = ocean(fill)
    assert files.same_bits(write(route, path, values, Zfp(**mode))[LAND], values[LAND])
    if len(mode) == 1:
        assert files.stored_chunks(path)[0].startswith(files.stored_chunks(stock.write(other, values, Zfp(**mode)))[0])


@pytest.mark.parametrize("mode", [*LOSSY, {"accuracy": 4, "quantize": True}], ids=str)
@pytest.mark.parametrize("attribute", ["_FillValue", "missing_value"])
def test_a_direct_write_honours_the_attributes(path, route, mode, attribute):
    values = ocean(-123.456)
    read = write(route, path, values, Zfp(**mode), {attribute: -123.456})
    assert files.same_bits(read[LAND], values[LAND])
    assert files.largest_error(read, values) <= 4


@pytest.mark.parametrize(
    ("dtype", "fill", "attributes", "stored"),
    [
        ("f4", -9999, {}, -9999),
        ("f8", None, {"missing_value": 1e20}, 1e20),
        ("f4", np.nan, {"missing_value": 1e20}, np.nan),
        ("f4", None, {}, np.nan),
        ("i4", -1, {}, -1),
    ],
)
def test_masked_cells_are_stored_as_the_fill_value(path, dtype, fill, attributes, stored):
    values = np.ma.array(ocean(5, dtype), mask=LAND)
    with h5py.File(path, "w") as file:
        options = {"maxshape": (None, *SHAPE), "chunks": (4, *SHAPE), "fillvalue": fill, **Zfp(accuracy=0.1)}
        dataset = file.create_dataset("v", (1, *SHAPE), dtype, **options)
        dataset.attrs.update(attributes)
        h5zfp.write(dataset, values, 0)
        with h5zfp.Appender(dataset) as appender:
            appender.append(values)
    np.testing.assert_allclose(files.read(path), [values.filled(stored)] * 2, rtol=0, atol=0.1)


def test_masked_integers_need_a_fill_value(path):
    with h5py.File(path, "w") as file, pytest.raises(ValueError, match="has no fill value"):
        h5zfp.write(file.create_dataset("v", SHAPE, "i4", **Zfp()), np.ma.array(ocean(5, "i4"), mask=LAND))
