"""A request that cannot be met fails when the dataset is created, and says why on the error stack and on stderr."""

import re

import h5py
import numpy as np
import pytest
from h5py.h5z import FILTER_DEFLATE, FILTER_FLETCHER32, FILTER_SCALEOFFSET, FILTER_SHUFFLE

from h5tests.support import fields, files, process, stock
from h5zfp import Zfp

RATE = Zfp(rate=16).filter_options
either_flag = pytest.mark.parametrize("flag", [files.MANDATORY, files.OPTIONAL], ids=["mandatory", "optional"])


@pytest.fixture
def refused(path, capfd):
    def check(cause, pipeline, chunks=(8, 8), dtype="f4", **options):
        with h5py.File(path, "w") as file:
            with pytest.raises(ValueError, match=re.escape(cause)):
                file.create_dataset("v", chunks, dtype, dcpl=files.creation_list(chunks, pipeline), **options)
            assert "v" not in file
        assert cause in capfd.readouterr().err

    return check


@either_flag
@pytest.mark.parametrize(
    ("earlier", "cause"),
    [
        ((FILTER_SHUFFLE, 1, ()), "turn shuffle off"),
        ((FILTER_DEFLATE, 1, (4,)), "deflate before ZFP changes the chunk's size"),
        ((FILTER_FLETCHER32, 0, ()), "fletcher32 before ZFP changes the chunk's size"),
        ((FILTER_SCALEOFFSET, 1, (0, 2)), "scaleoffset before ZFP changes the chunk's size"),
        ((h5py.h5z.FILTER_LZF, 1, ()), "filter 32000 before ZFP"),
        ((files.ZFP, 1, RATE), "more than once"),
    ],
    ids=["shuffle", "deflate", "fletcher32", "scaleoffset", "lzf", "zfp"],
)
def test_filters_before_zfp(refused, flag, earlier, cause):
    refused(cause, [earlier, (files.ZFP, flag, RATE)])


def test_deflate_before_reversible_zfp(refused):
    refused("put it after ZFP", [(FILTER_DEFLATE, 1, (4,)), (files.ZFP, files.OPTIONAL, (5,))])


@either_flag
def test_scaleoffset_after_zfp(refused, flag):
    refused("remove scaleoffset", [(files.ZFP, flag, RATE), (FILTER_SCALEOFFSET, 1, (0, 2))])


def test_shuffle_as_h5py_users_ask_for_it(path):
    with pytest.raises(ValueError, match="shuffle before lossy ZFP"):
        files.write(path, fields.smooth((8, 8)), Zfp(accuracy=0.1), shuffle=True)


@either_flag
@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ((0,), "unknown ZFP mode 0"),
        ((6, 0, 0, 0), "unknown ZFP mode 6"),
        ((1, 0, 8), "rate mode is missing a parameter"),
        ((2,), "precision mode is missing a parameter"),
        ((3, 0), "accuracy mode is missing a parameter"),
        ((4, 0, 1, 100, 20), "expert mode is missing a parameter"),
        ((1, 0, 8, 0), "not a plain integer"),
        (Zfp(rate=0.5), "needs at least 0.625"),
        (Zfp(rate=-1), "leaves no bit"),
        (Zfp(rate=np.nan), "leaves no bit"),
        (Zfp(rate=np.inf), "does not fit the header"),
        (Zfp(accuracy=np.nan), "tolerance is NaN"),
        (Zfp(accuracy=-0.1), "tolerance is -0.1"),
        (Zfp(minbits=200, maxbits=100, maxprec=20, minexp=0), "minbits 200 above maxbits 100"),
        (Zfp(minbits=1, maxbits=100, maxprec=0, minexp=0), "maxprec 0"),
        (Zfp(minbits=1, maxbits=100, maxprec=65, minexp=0), "maxprec 65"),
        (Zfp(minbits=1, maxbits=9, maxprec=20, minexp=0), "leaves no bit for values"),
        (Zfp(rate=8, missing=1e300), "cannot hold the missing value 1e300"),
        ((*RATE, 1, 2, 9), "after the mode's six comes only a missing value"),
    ],
    ids=str,
)
def test_bad_parameters(refused, flag, words, cause):
    refused(cause, [(files.ZFP, flag, getattr(words, "filter_options", words))])


@pytest.mark.parametrize(("dtype", "missing"), [("i4", 0.5), ("i4", 2**31), ("u8", -1)])
def test_a_missing_value_that_the_type_cannot_hold(refused, dtype, missing):
    words = Zfp(rate=8, missing=missing).filter_options
    refused("cannot hold the missing value", [(files.ZFP, files.OPTIONAL, words)], dtype=dtype)


@pytest.mark.parametrize("kind", ["20-bit integer", "float with another bias"])
def test_a_custom_type_can_only_be_reversible(path, refused, kind):
    if kind == "20-bit integer":
        datatype = h5py.h5t.STD_I32LE.copy()
        datatype.set_precision(20)
    else:
        datatype = h5py.h5t.IEEE_F32LE.copy()
        datatype.set_ebias(100)
    refused("use a standard type", [(files.ZFP, files.OPTIONAL, RATE)], dtype=h5py.Datatype(datatype))

    values = np.arange(-32, 32).reshape(8, 8)
    files.write(path, values, Zfp(reversible=True), dtype=h5py.Datatype(datatype))
    assert len(files.stored_chunks(path)) == 1
    assert (files.read(path) == values).all()


def test_a_fill_value_that_a_long_header_has_no_room_for(refused):
    refused(
        "use one value that is NaN or",
        [(files.ZFP, files.OPTIONAL, (4, 0, 1, 900, 50, 0))],
        dtype="f8",
        fillvalue=np.pi * 1e30,
    )


@either_flag
@pytest.mark.parametrize("chunks", [(2, 2**24 + 1), (2, 2**16 + 1, 2), (4097, 2, 2, 2)], ids=str)
def test_an_axis_too_long_for_the_header(refused, flag, chunks):
    refused("choose smaller chunks", [(files.ZFP, flag, RATE)], chunks)


@pytest.mark.parametrize(
    "compression", [Zfp(precision=0), Zfp(minbits=0, maxbits=500, maxprec=32, minexp=-20)], ids=repr
)
def test_zero_limits_are_valid(path, other, compression):
    values = fields.smooth((4096, 2, 2, 2))
    files.write(path, values, compression)
    assert files.stored_chunks(path) == files.stored_chunks(stock.write(other, values, compression))


WRONG_CLASS = "requires datatype class of H5T_FLOAT or H5T_INTEGER"
WRONG_RANK = "chunk must have only 1...4 non-unity dimensions"
UNSUITABLE = [("S4", (8, 8), WRONG_CLASS), ("c8", (8, 8), WRONG_CLASS), ("f4", (2,) * 5, WRONG_RANK)]
UNSUITABLE.append(("f4", (1, 1), WRONG_RANK))


@pytest.mark.parametrize(("dtype", "chunks", "phrase"), UNSUITABLE)
def test_unsuitable_data_under_a_mandatory_filter(refused, dtype, chunks, phrase):
    refused(phrase, [(files.ZFP, files.MANDATORY, RATE)], chunks, dtype)


@either_flag
@pytest.mark.parametrize("dtype", ["f2", "i2", "u1"])
def test_numbers_of_other_sizes(path, refused, flag, dtype):
    refused("requires datatype size of 4 or 8", [(files.ZFP, flag, RATE)], dtype=dtype)
    with pytest.raises(ValueError):
        stock.write(path, np.ones((8, 8), dtype), RATE)


@pytest.mark.parametrize(("dtype", "chunks", "phrase"), UNSUITABLE)
def test_unsuitable_data_under_an_optional_filter_is_stored_as_it_is(path, dtype, chunks, phrase):
    values = np.arange(np.prod(chunks)).astype(dtype).reshape(chunks)
    np.save(path, values)
    warnings = process.python("files.write(args[0], np.load(args[0] + '.npy'), h5zfp.Zfp(rate=16))", path).stderr
    assert "uncompressed" in warnings
    assert phrase in warnings
    with h5py.File(path) as file:
        assert file["v"].id.read_direct_chunk((0,) * len(chunks)) == (1, values.tobytes())
    assert (stock.read(path) == values).all()


def test_zfp_on_a_groups_links(path):
    """HDF5 asks about a group's heap with no property list, type or shape."""
    code = """
        import ctypes
        creation = h5py.h5p.create(h5py.h5p.GROUP_CREATE)
        creation.set_link_creation_order(h5py.h5p.CRT_ORDER_TRACKED)
        words, count = (ctypes.c_uint * 1)(5), ctypes.c_size_t(1)
        assert ctypes.CDLL(h5py.h5p.__file__).H5Pset_filter(ctypes.c_int64(creation.id), 32013, 0, count, words) >= 0
        with h5py.File(args[0], "w") as file:
            group = h5py.Group(h5py.h5g.create(file.id, b"group", gcpl=creation))
            for link in range(20):
                group[str(link)] = file
    """
    assert "h5zfp: ZFP compresses datasets, not a group's links" in process.python(code, path, status=1).stderr
