"""Values that zfp cannot hold come back exactly, and leave their neighbours unharmed."""

import platform

import h5py
import numpy as np
import pytest

from h5tests.support import fields, files, process, stock
from h5tests.support.fields import NETCDF_FILL
from h5zfp import Zfp

LOSSY = {
    "rate": {"rate": 16},
    "precision": {"precision": 20},
    "accuracy": {"accuracy": 1e-3, "quantize": False},
    "expert": {"minbits": 1, "maxbits": 4000, "maxprec": 24, "minexp": -12},
    "unlimited": {"minbits": 1, "maxbits": 16658, "maxprec": 64, "minexp": -1074},
}
SHAPES = [(2001,), (45, 50), (13, 14, 15), (6, 7, 8, 9)]
STAND_INS = "stock H5Z-ZFP sees stand-ins"


def holes(shape, share=0.02):
    """Lone cells, and a box of whole and partial blocks."""
    mask = np.random.default_rng(1).random(shape) < share
    mask[(slice(0, 5),) * len(shape)] = True
    return mask


def check_holes(path, other, clean, specials, compression, **options):
    """Puts `specials` in holes in `clean`. They must return, and the rest be about as good as without them."""
    mask, values = holes(clean.shape), clean.copy()
    values[mask] = np.resize(np.array(specials, clean.dtype), mask.sum())
    decoded = files.read(files.write(path, values, compression, **options))
    assert files.same_bits(decoded[mask], values[mask])
    assert files.same_bits(stock.read(path)[~mask], decoded[~mask])

    usual = files.largest_error(stock.read(stock.write(other, clean, compression)), clean)
    bound = compression.get_config().get("accuracy", 3 * usual)
    assert files.largest_error(decoded[~mask], clean[~mask]) <= bound
    files.stored_chunks(path)


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("mode", LOSSY)
def test_nan_and_infinity(path, other, mode, dtype, shape):
    clean = fields.smooth(shape, dtype)
    with_payload = (np.array(np.nan, dtype).view(f"u{clean.itemsize}") | 0x1234).view(dtype)
    check_holes(path, other, clean, [np.nan, np.inf, -np.inf, with_payload, -with_payload], Zfp(**LOSSY[mode]))


@pytest.mark.parametrize("fill", [NETCDF_FILL, 1e20, -9999, -999.9])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("mode", LOSSY)
def test_a_declared_fill_value(path, other, mode, dtype, fill):
    check_holes(path, other, fields.smooth((13, 14, 15), dtype), [fill], Zfp(**LOSSY[mode]), fillvalue=fill)


@pytest.mark.parametrize(
    ("dtype", "missing"),
    [
        ("f4", 1e20),
        ("f4", np.float32(-1.2345678e30)),
        ("f4", -9999),
        ("f8", np.pi * 1e30),
        ("f8", np.array([1e20], "f4")),
        ("i4", -9999.0),
        ("u4", 123456789),
        ("i8", -(2**60) - 1),
        ("u8", np.uint64(2**61 + 1)),
    ],
    ids=str,
)
def test_a_named_missing_value(path, other, dtype, missing):
    compression = Zfp(precision=56 if dtype in ("i8", "u8") else 24, missing=missing)
    check_holes(path, other, fields.smooth((13, 14, 15), dtype), [np.asarray(missing).item()], compression)


def test_a_fill_value_a_missing_value_and_nan_together(path, other):
    compression = Zfp(rate=12, missing=1e20)
    check_holes(path, other, fields.smooth((13, 14, 15)), [1e20, -9999, np.nan], compression, fillvalue=-9999)


@pytest.mark.parametrize("mode", LOSSY)
@pytest.mark.parametrize("value", [np.nan, NETCDF_FILL])
def test_a_chunk_of_nothing_else_is_cheap(path, other, mode, value):
    values = np.full((32, 32, 32), value, "f4")
    files.write(path, values, Zfp(**LOSSY[mode]), fillvalue=NETCDF_FILL)
    assert files.same_bits(files.read(path), values)
    stock.write(other, np.nan_to_num(values), Zfp(**LOSSY[mode]))
    assert len(files.stored_chunks(path)[0]) < len(files.stored_chunks(other)[0]) + 64
    if value == NETCDF_FILL:
        assert files.same_bits(stock.read(path), stock.read(other))


def test_the_ocean_with_its_land(path, data_folder):
    values = fields.real("pop_temp_fill_2d_f32")
    land = values == values.max()
    decoded = files.read(files.write(path, values, Zfp(accuracy=0.01), fillvalue=values.max()))
    assert files.same_bits(decoded[land], values[land])
    assert files.largest_error(decoded, values) <= 0.01
    assert files.largest_error(stock.read(path)[~land], values[~land]) <= 0.01
    assert len(files.stored_chunks(path)[0]) <= 122_000


@pytest.mark.parametrize("mode", LOSSY)
def test_fill_in_the_padding_of_edge_chunks(path, other, mode):
    values, compression = fields.smooth((30, 30, 30)), Zfp(**LOSSY[mode])
    files.write(path, values, compression, (16, 16, 16), fillvalue=NETCDF_FILL)
    usual = files.largest_error(stock.read(stock.write(other, values, compression)), values)
    assert files.largest_error(files.read(path), values) <= 2 * usual
    assert files.same_bits(stock.read(path), files.read(path))


def test_appending_a_step_at_each_open(path):
    values, tolerance = fields.smooth((10, 30, 30)), 1e-3
    options = {"maxshape": (None, 30, 30), "fillvalue": NETCDF_FILL}
    files.write(path, values[:0], Zfp(accuracy=tolerance), (4, 16, 16), **options)
    for step, plane in enumerate(values):
        with h5py.File(path, "r+") as file:
            file["v"].resize(step + 1, axis=0)
            file["v"][step] = plane
    assert files.largest_error(files.read(path), values) <= tolerance
    with h5py.File(path, "r+") as file:
        file["v"].resize(12, axis=0)
    assert (files.read(path)[10:] == np.float32(NETCDF_FILL)).all()


def test_chunks_allocated_early_hold_the_fill_value(path):
    creation = files.creation_list((8, 8), [(files.ZFP, files.MANDATORY, Zfp(rate=4).filter_options)])
    creation.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
    with h5py.File(path, "w") as file:
        file.create_dataset("v", (20, 20), "f4", dcpl=creation, fillvalue=-999.9)
    assert len(files.stored_chunks(path)) == 9
    assert (files.read(path) == np.float32(-999.9)).all()


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("kind", ["wide range", "undeclared fill", "largest floats", "fine tolerance"])
def test_the_tolerance_holds(path, kind, dtype, shape):
    values, tolerance, random = fields.smooth(shape, dtype), 1e-3, np.random.default_rng(2)
    if kind == "wide range":
        values *= 10.0 ** random.integers(-10, 20, shape)
    elif kind == "undeclared fill":
        values[holes(shape)] = 1e20
    elif kind == "largest floats":
        values[holes(shape)] = np.finfo(dtype).max * random.choice([-1, 1], holes(shape).sum())
    else:
        values, tolerance = values**3, float(np.finfo(dtype).eps)
    assert files.largest_error(files.read(files.write(path, values, Zfp(accuracy=tolerance))), values) <= tolerance
    assert not files.largest_error(stock.read(stock.write(path, values, Zfp(accuracy=tolerance))), values) <= tolerance


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize(("dtype", "scale"), [("f4", 1e-32), ("f4", 1e-41), ("f8", 1e-297), ("f8", 1e-311)])
@pytest.mark.parametrize("mode", ["rate", "precision", "accuracy"])
def test_tiny_values(path, mode, dtype, scale, shape):
    values = (fields.smooth(shape, "f8") * scale).astype(dtype)
    compression = Zfp(**{mode: {"rate": 28, "precision": 40, "accuracy": scale / 4}[mode]})
    files.write(path, values, compression)
    assert files.largest_error(files.read(path), values) <= scale / 4
    assert files.largest_error(stock.read(path), values) <= scale / 4


@pytest.mark.parametrize("dtype", ["i4", "i8", "u4", "u8"])
@pytest.mark.parametrize("mode", ["rate", "precision", "none"])
def test_integers_too_large_for_the_transform(path, other, mode, dtype):
    limits = np.iinfo(dtype)
    large = [limits.max, limits.max - 5, 1 << (limits.bits - 2), limits.min or 1 << (limits.bits - 1)]
    compression = Zfp(**{"rate": {"rate": 12}, "precision": {"precision": limits.bits - 8}, "none": {}}[mode])
    check_holes(path, other, fields.smooth((13, 14, 15), dtype), large, compression)


@pytest.mark.parametrize("dtype", ["u4", "u8"])
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_unsigned_integers_near_zero_do_not_wrap(path, other, dtype, shape):
    waves = fields.smooth(shape, "f8") * 10
    values = np.maximum(waves - np.median(waves), 0).astype(dtype)
    compression = Zfp(precision=8 * values.itemsize - 5)
    assert files.largest_error(stock.read(stock.write(other, values, compression)), values) > 1e9
    assert files.largest_error(files.read(files.write(path, values, compression)), values) < 1000


@pytest.mark.parametrize("dtype", ["i4", "i8", "u4", "u8"])
@pytest.mark.parametrize("tolerance", [0.5, 3])
def test_integers_keep_a_tolerance(path, dtype, tolerance):
    limits = np.iinfo(dtype)
    values = np.random.default_rng(3).integers(limits.min, limits.max, (9, 10, 11), dtype, endpoint=True)
    files.write(path, values, Zfp(accuracy=tolerance))
    assert files.largest_error(files.read(path), values) <= tolerance
    assert files.largest_error(stock.read(path), values) <= tolerance


def test_the_least_tolerance_holds_too(path):
    values = fields.smooth((9, 10, 11), "f8") ** 9
    assert files.same_bits(files.read(files.write(path, values, Zfp(accuracy=5e-324))), values)


def test_a_stock_writer_drops_the_trailer(path):
    values = fields.smooth((8, 8, 8))
    values[3, 3, 3] = -9999
    files.write(path, values, Zfp(accuracy=0.01, quantize=False), fillvalue=-9999)
    with stock.registered(), h5py.File(path, "r+") as file:
        file["v"][0, 0, 0] = values[0, 0, 0]
    assert np.argwhere(np.abs(files.read(path) - values) > 0.02).tolist() == [[3, 3, 3]]


def test_reversible_blocks_of_zeros_are_padded_to_minbits(path):
    """zfp's decoder skips that padding, and its encoder does not write it."""
    values = fields.smooth((16, 16))
    values[:4] = 0
    files.write(path, values, Zfp(minbits=64, maxbits=16658, maxprec=64, minexp=-1075))
    assert files.same_bits(files.read(path), values)
    assert files.same_bits(stock.read(path), values)


def test_reversible_mode_needs_no_trailer(path, other):
    values = fields.smooth((13, 14, 15))
    values[holes(values.shape)] = np.nan
    files.write(path, values, Zfp(reversible=True), fillvalue=-9999)
    stock.write(other, values, Zfp(reversible=True), fillvalue=-9999)
    assert (files.header(path), files.stored_chunks(path)) == (files.header(other), files.stored_chunks(other))
    assert files.same_bits(files.read(path), values)


def test_only_chunks_with_such_values_differ_from_stock(path, other):
    values = fields.smooth((24, 8, 8))
    values[10, 3, 3] = -9999
    arguments = (values, Zfp(accuracy=0.01, quantize=False), (8, 8, 8))
    ours = files.stored_chunks(files.write(path, *arguments, fillvalue=-9999))
    theirs = files.stored_chunks(stock.write(other, *arguments, fillvalue=-9999))
    assert [mine == stocks for mine, stocks in zip(ours, theirs, strict=True)] == [True, False, True]


WRITE_UNCLEAN = """
    values = fields.smooth((16, 16, 16), args[1])
    values[::5, 3, 3] = -9999
    values[1::5, 9, 9] = np.nan if args[1] == "f4" else 2**31 - 1
    files.write(args[0], values, (3, 0x68357A08, 0, 0x3F500000), (4, 16, 16), fillvalue=-9999)
"""


def test_stand_ins_earn_one_warning(path):
    warnings = process.python(WRITE_UNCLEAN, path, "f4").stderr
    assert warnings.count(STAND_INS) == 1
    assert "quantize" in warnings
    assert process.python(WRITE_UNCLEAN, path, "f4", H5ZFP_LOG="off").stderr == ""


def test_a_chunk_of_nothing_but_nan_is_not_taken_for_padding(path):
    code = "files.write(args[0], np.full((8, 8), np.nan), h5zfp.Zfp(rate=8))"
    assert STAND_INS in process.python(code, path).stderr


@pytest.mark.parametrize("fill", [NETCDF_FILL, "nan"])
def test_edge_padding_earns_no_warning(path, fill):
    code = "files.write(args[0], fields.smooth((30, 30, 30)), h5zfp.Zfp(rate=8), (16,) * 3, fillvalue=float(args[1]))"
    assert process.python(code, path, fill).stderr == ""


@pytest.mark.parametrize("dtype", ["f4", "i4"])
def test_without_the_trailer_the_bytes_are_stocks(path, other, dtype):
    if dtype == "f4" and platform.machine() != "x86_64":
        pytest.skip("zfp's bytes for NaN depend on the processor, and ours are those of x86-64")
    assert process.python(WRITE_UNCLEAN, path, dtype, H5ZFP_TRAILER="off").stderr == ""
    process.python(WRITE_UNCLEAN, other, dtype, using="stock")
    assert (files.header(path), files.stored_chunks(path)) == (files.header(other), files.stored_chunks(other))


@pytest.mark.parametrize("dtype", ["f4", "f8", "i4", "u8"])
@pytest.mark.parametrize("tolerance", [0, -0.0])
def test_a_tolerance_of_zero_keeps_every_bit(path, other, dtype, tolerance):
    values = np.random.default_rng(0).lognormal(0, 4, (16, 16, 16)).astype(dtype)
    files.write(path, values, Zfp(accuracy=tolerance))
    assert files.same_bits(stock.read(path), values)
    assert files.stored_chunks(path) == files.stored_chunks(stock.write(other, values, Zfp(reversible=True)))
