"""Tight accuracy and kept signs, as h5py's users and H5Z-ZFP meet them."""

import h5py
import numpy as np
import pytest

import h5zfp
from h5tests.support import fields, files, process, stock
from h5tests.support.fields import NETCDF_FILL
from h5zfp import Zfp

BOUND = 0.3
TIGHT = Zfp(accuracy=BOUND, tight=True)
SHAPES = [(2001,), (45, 50), (13, 14, 15), (6, 7, 8, 9)]
LOSSY = {
    "rate": {"rate": 4},
    "precision": {"precision": 8},
    "accuracy": {"accuracy": 0.5},
    "tight": {"accuracy": 0.5, "tight": True},
    "expert": {"minbits": 1, "maxbits": 200, "maxprec": 14, "minexp": -4},
}
WRITES = {"filter": h5py.Dataset.__setitem__, "direct": lambda dataset, at, values: h5zfp.write(dataset, values, at)}


def info(path):
    with h5py.File(path) as file:
        return h5zfp.info(file["v"])


def rain(shape, dtype="f4"):
    return np.maximum(fields.smooth(shape), 0).astype(dtype)


def crossings(read, values):
    return int(np.count_nonzero((read != 0) & (np.sign(read) != np.sign(values))))


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize("dtype", ["f4", "f8", ">f4"])
def test_h5z_zfp_reads_a_smaller_file_within_the_bound(path, other, dtype, shape):
    values = fields.smooth(shape, dtype)
    read = files.read(files.write(path, values, TIGHT))
    assert files.same_bits(stock.read(path), read)
    assert 0.9 * BOUND < files.largest_error(read, values) <= BOUND
    assert (info(path)["parameters"], info(path)["trailers"]) == (TIGHT.get_config(), False)
    plain = info(files.write(other, values, Zfp(accuracy=BOUND)))
    assert info(path)["stored_bytes"] < (0.95 if len(shape) == 1 else 0.85) * plain["stored_bytes"]


@pytest.mark.parametrize("options", [{"tight": True}, {"keep_sign": True}, {"tight": True, "keep_sign": True}], ids=str)
@pytest.mark.parametrize("land", [None, np.nan, NETCDF_FILL, -9999])
def test_every_route_writes_the_same_chunks_beside_a_mask(path, other, route, land, options):
    values, compression = rain((21, 30, 35)), Zfp(accuracy=BOUND, **options)
    is_land = fields.smooth(values.shape, seed=1) > (np.inf if land is None else 20)
    values[is_land] = land
    layout = {"chunks": (12, 16, 35), "fillvalue": land}
    with h5py.File(path, "w") as file:
        route.write(file.create_dataset("v", values.shape, "f4", compression=compression, **layout), values)
    assert files.stored_chunks(path) == files.stored_chunks(files.write(other, values, compression, **layout))
    route.check_file(path)
    assert files.same_bits(files.read(path)[is_land], values[is_land])
    for read in (files.read(path), stock.read(path)):
        assert files.largest_error(read[~is_land], values[~is_land]) <= BOUND


def test_the_parameters_give_h5z_zfp_plain_accuracy(path, other):
    values = fields.smooth((20, 20))
    stock.write(path, values, Zfp(accuracy=BOUND, tight=True, keep_sign=True))
    files.write(other, values, Zfp(accuracy=BOUND))
    assert (files.header(path), files.stored_chunks(path)) == (files.header(other), files.stored_chunks(other))


@pytest.mark.parametrize("junk", [1, 3, 0x68357A10, 2**32 - 1])
def test_other_numbers_in_the_unused_word_ask_for_nothing(path, junk):
    mode, _, *rest = Zfp(accuracy=0.25).filter_options
    assert info(files.write(path, fields.smooth((8, 8)), (mode, junk, *rest)))["parameters"] == {"accuracy": 0.25}


@pytest.mark.parametrize(("given", "kept"), [(1e-3, 1e-3), (np.pi, 3.1415), (1e-300, 1e-300), (1e300, 1e300)])
def test_the_bound_is_kept_to_five_digits(path, given, kept):
    values = fields.smooth((20, 20), "f8") * given
    files.write(path, values, Zfp(accuracy=given, tight=True))
    assert info(path)["parameters"] == {"accuracy": kept, "tight": True}
    assert files.largest_error(stock.read(path), values) <= kept


def test_rechunking_to_another_rank_keeps_the_options(path, other):
    values, compression = rain((16, 16, 16)), Zfp(accuracy=BOUND, tight=True, keep_sign=True)
    with h5py.File(files.write(path, values, compression)) as file:
        creation = file["v"].id.get_create_plist()
    creation.set_chunk((1, 16, 16))
    read = files.read(files.write_with(other, values, creation))
    assert info(other)["parameters"] == compression.get_config()
    assert files.largest_error(read, values) <= BOUND
    assert crossings(read, values) == 0


@pytest.mark.parametrize("write", WRITES)
@pytest.mark.parametrize("kind", ["rain", "terraces"])
def test_later_writes_keep_the_bound_and_leave_other_blocks(path, kind, write):
    """The terraces are constant blocks, on both sides of the bound."""
    terraces = np.kron(np.linspace(-4 * BOUND, 4 * BOUND, 256, dtype="f4").reshape(4, 8, 8), np.ones((4, 4, 4), "f4"))
    values = rain(terraces.shape) if kind == "rain" else terraces
    before = files.read(files.write(path, values, Zfp(accuracy=BOUND, tight=True, keep_sign=True)))
    for seed in range(3):
        values[4:8] = fields.smooth((4, 32, 32), seed=seed)
        with h5py.File(path, "r+") as file:
            WRITES[write](file["v"], np.s_[4:8], values[4:8])
    after, others = files.read(path), np.r_[:4, 8:16]
    assert files.same_bits(after[others], before[others])
    assert files.largest_error(after, values) <= BOUND
    assert crossings(after, values) == 0


def test_only_a_write_that_doubles_a_chunk_warns(path):
    code = """
        files.write(args[0], fields.smooth((4, 64)), h5zfp.Zfp(accuracy=0.25, tight=True))
        with h5py.File(args[0], "r+") as file:
            h5zfp.write(file["v"], np.eye(int(args[1]), 64, dtype="f4") * 77, slice(int(args[1])))
    """
    assert process.python(code, path, 4).stderr == ""
    assert process.python(code, path, 1).stderr.count("quantize") == 1


def test_a_bound_that_the_stream_cannot_hold_earns_the_warning(path):
    code = """
        values = fields.smooth((16, 16, 16))
        read = files.read(files.write(args[0], values, h5zfp.Zfp(accuracy=1e-8, tight=True)))
        assert files.largest_error(read, values) <= 1e-8
    """
    assert "stock H5Z-ZFP sees stand-ins" in process.python(code, path).stderr


@pytest.mark.parametrize("setting", [{"H5ZFP_TRAILER": "off"}, {"H5ZFP_ROUNDING": "last"}], ids=str)
def test_no_setting_breaks_a_datasets_promise(path, setting):
    files.write(path, np.zeros((16, 16, 16), "f4"), Zfp(accuracy=BOUND, tight=True, keep_sign=True))
    code = f"""
        values = np.maximum(fields.smooth((16, 16, 16)), 0)
        with h5py.File(args[0], "r+") as file:
            file["v"][...] = values
        read = files.read(args[0])
        assert files.largest_error(read, values) <= {BOUND} and read.min() == 0
    """
    process.python(code, path, **setting)


@pytest.mark.parametrize("dtype", ["f4", ">f8"])
@pytest.mark.parametrize("mode", LOSSY)
def test_zeros_and_signs(path, other, mode, dtype):
    values = rain((13, 14, 30), dtype)
    values[:, :, 15:] *= -1
    values[6] *= 1e-3
    plain = files.read(files.write(other, values, Zfp(**LOSSY[mode])))
    read = files.read(files.write(path, values, Zfp(**LOSSY[mode], keep_sign=True)))
    assert crossings(read, values) == 0
    assert crossings(plain, values) == np.count_nonzero(read != plain) > 0
    assert files.same_bits(stock.read(path), plain)
    assert info(path)["parameters"] == info(other)["parameters"] | {"keep_sign": True}


@pytest.mark.parametrize(("dtype", "accuracy"), [("i4", 5), ("f4", 0)])
def test_a_dataset_that_keeps_every_bit_needs_no_options(path, dtype, accuracy):
    values = fields.smooth((9, 9), dtype)
    files.write(path, values, Zfp(accuracy=accuracy, tight=True, keep_sign=True))
    assert info(path)["parameters"] == {"reversible": True}
    assert files.same_bits(files.read(path), values)


def test_refusals(path):
    values = fields.smooth((8, 8), "f8")
    with pytest.raises(ValueError, match="tight needs accuracy"):
        Zfp(rate=8, tight=True)
    with pytest.raises(ValueError, match="tight option needs accuracy mode"):
        files.write(path, values, (2, TIGHT.filter_options[1], 12))
    with pytest.raises(ValueError, match="keep_sign is for floats"):
        files.write(path, values.astype("i4"), Zfp(rate=8, keep_sign=True))
    with pytest.raises(ValueError, match="no room for a tight bound"):
        files.write(path, values, TIGHT, fillvalue=np.pi)
    code = "files.write(args[0], np.ones(8), h5zfp.Zfp(accuracy=1, tight=True))"
    assert "H5ZFP_TRAILER=off forbids" in process.python(code, path, H5ZFP_TRAILER="off", status=1).stderr
