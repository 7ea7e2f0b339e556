"""`out=` and `dtype=`."""

import h5py
import numpy as np
import pytest
from numpy import s_

import h5zfp
from h5tests.support import fields, files, process
from h5zfp import Zfp

SHAPE, CHUNKS = (13, 22, 19), (8, 9, 11)
PACKED = {"int4": (-8, 7), "uint4": (0, 15), "int2": (-2, 1), "uint2": (0, 3), "uint1": (0, 1)}


@pytest.fixture
def dataset(path):
    """With a trailer, and with chunks that were never written."""
    with h5py.File(path, "w") as file:
        values = fields.smooth((8, 22, 19))
        values[::3, 4, ::5] = np.nan
        file.create_dataset("v", SHAPE, "f4", chunks=CHUNKS, fillvalue=-1.5, **Zfp(accuracy=0.01))[:8] = values
    with h5py.File(path) as file:
        yield file["v"]


@pytest.mark.parametrize("dtype", ["f4", "f2"])
@pytest.mark.parametrize(
    "index",
    [
        lambda big: big[1:14, :22, 3:22],
        lambda big: big[::-2, ::-1, ::2][:13, :22, :19],
        lambda big: big.T[:13, :22, :19],
    ],
    ids=["box", "reversed", "transposed"],
)
def test_out_is_filled_and_nothing_around_it(dataset, route, index, dtype):
    expected = np.full((26, 23, 38), 7, dtype)
    big = route.array(expected)
    out = route.view(big, index)
    assert h5zfp.read(dataset, dtype=dtype, out=out) is out
    index(expected)[...] = dataset[...]
    assert files.same_bits(route.values(big), expected)


@pytest.mark.parametrize("selection", [s_[1, 2, 3], s_[4:4], s_[[1, 5], 3]], ids=str)
def test_out_for_unusual_selections(dataset, route, selection):
    out = route.array(np.zeros_like(dataset[selection]))
    assert files.same_bits(route.values(h5zfp.read(dataset, selection, out=out)), np.asarray(dataset[selection]))


def test_out_in_the_other_byte_order(dataset):
    assert files.same_bits(h5zfp.read(dataset, out=np.zeros(SHAPE, ">f4")), dataset[...])


def test_a_wrong_out_is_refused_and_left_alone(dataset, route):
    out = route.array(np.zeros(SHAPE, "f4"))
    with pytest.raises(ValueError, match=r"out has shape \(13, 22, 19\), and the result \(22, 19\)"):
        h5zfp.read(dataset, 0, out=out)
    with pytest.raises(TypeError, match="out holds float32, and the result float16"):
        h5zfp.read(dataset, dtype="f2", out=out)
    with pytest.raises(TypeError, match="out holds float64, and the result float32"):
        h5zfp.read(dataset, out=route.array(np.zeros(SHAPE)))
    with pytest.raises(ValueError, match=r"out is on (a GPU|the CPU), and device is"):
        h5zfp.read(dataset, device="cpu" if route.on_device else "cuda", out=out)
    with pytest.raises(ValueError, match="out is broadcast"):
        repeat = lambda values: np.lib.stride_tricks.as_strided(values, strides=(0, 76, 4))  # noqa: E731
        h5zfp.read(dataset, out=route.view(out, repeat))
    assert not route.values(out).any()


def test_bad_arguments(dataset):
    frozen = np.frombuffer(bytes(76), "f4")
    for arguments, error, cause in [
        ({"out": frozen}, ValueError, "out is read-only"),
        ({"out": np.zeros(19, "u1,f4")["f1"]}, ValueError, "not aligned for float32"),
        ({"out": [0] * 19}, TypeError, "out is a list"),
        ({"device": "gpu"}, ValueError, "'gpu' is not 'cpu', 'cuda', or one such as 'cuda:1'"),
        ({"dtype": "float8"}, TypeError, "'float8' is not one of float32, float64, float16, bfloat16"),
        ({"dtype": "int8"}, ValueError, "float32 data cannot be read as int8"),
    ]:
        with pytest.raises(error, match=cause):
            h5zfp.read(dataset, (0, 0), **arguments)
    with pytest.raises(TypeError, match=r"is a File, and not an h5py\.Dataset"):
        h5zfp.read(dataset.file)
    dataset.file.close()
    with pytest.raises(ValueError, match="its file has been closed"):
        h5zfp.read(dataset)


def test_names_in_any_case(dataset):
    for dtype in (" Float16 ", np.float16, "<f2", np.dtype("f2"), "torch.float16"):
        assert files.same_bits(h5zfp.read(dataset, device=" CPU", dtype=dtype), dataset[...].astype("f2"))


def awkward_floats(dtype):
    """Ties, subnormals and overflows of the narrow types, and values that rounding twice gets wrong."""
    random = np.random.default_rng(0)
    values = random.integers(2**11, 2**12, 4000) * 2.0 ** random.integers(-40, 8, 4000)
    values[:1000] = random.integers(2**8, 2**9, 1000) * 2.0 ** random.integers(-150, 122, 1000)
    values *= random.choice([1, -1, 1 + 2.0**-20, 1 - 2.0**-20, 1 + 2.0**-40, 1 - 2.0**-40], 4000)
    values[:8] = [0, -0.0, np.inf, -np.inf, np.nan, 65519.99, 65520, 2.0**-25]
    with np.errstate(over="ignore"):
        return values.astype(dtype).reshape(50, 80)


def bfloat16_bits(values):
    exponents = np.maximum(np.frexp(values)[1], -125) - 8
    rounded = np.ldexp(np.rint(np.ldexp(values.astype("f8"), -exponents)), exponents)
    return (rounded.astype("f4").view("u4") >> 16).astype("u2")


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
@pytest.mark.parametrize("stored", ["f4", "f8"])
def test_floats_round_once_to_the_nearest(path, route, stored, dtype):
    values = awkward_floats(stored)
    with np.errstate(over="ignore"):
        expected = bfloat16_bits(values) if dtype == "bfloat16" else values.astype(dtype)
    with h5py.File(files.write(path, values, Zfp(reversible=True), (32, 48))) as file:
        for selection in (..., s_[::3, 5:70]):
            found = route.read(file["v"], selection, dtype=dtype)
            # Another test may have imported JAX, which gives NumPy a bfloat16.
            assert files.same_bits(found.view("u2") if dtype == "bfloat16" else found, expected[selection])


def test_bfloat16_comes_as_bits_until_numpy_has_that_type(path):
    code = """
        with h5py.File(args[0]) as file:
            bits = h5zfp.read(file["v"], dtype="bfloat16")
            import ml_dtypes
            assert bits.dtype == np.uint16
            for name in ("bfloat16", ml_dtypes.bfloat16):
                values = h5zfp.read(file["v"], dtype=name)
                assert values.dtype == ml_dtypes.bfloat16 and np.array_equal(values.view("u2"), bits)
                assert np.array_equal(values, file["v"][...].astype(ml_dtypes.bfloat16))
    """
    process.python(code, files.write(path, fields.smooth(SHAPE), Zfp(rate=16), CHUNKS))


def integers(dtype):
    limits, random = np.iinfo(dtype), np.random.default_rng(0)
    values = random.integers(limits.min, limits.max, SHAPE, dtype, endpoint=True)
    return values >> np.minimum(
        random.integers(0, 2 * limits.bits, SHAPE), limits.bits - random.integers(1, 6, SHAPE)
    ).astype(dtype)


def saturated(values, least, most):
    return np.clip(values.astype(object), least, most)


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u2", "i4", "u8"])
@pytest.mark.parametrize("stored", ["i4", "u4", "i8", "u8"])
def test_integers_saturate(path, route, stored, dtype):
    values, limits = integers(stored), np.iinfo(dtype)
    with h5py.File(files.write(path, values[:4], Zfp(reversible=True), (4, 9, 11))) as file:
        expected = saturated(values[:4], limits.min, limits.max).astype(dtype)
        assert files.same_bits(route.read(file["v"], dtype=dtype), expected)


def packed(values, dtype):
    least, most = PACKED[dtype]
    items = saturated(values, least, most).astype("i1")
    bits = items[..., None] >> np.arange((most - least).bit_length()) & 1
    return np.packbits(bits.reshape(*values.shape[:-1], -1), axis=-1, bitorder="little")


@pytest.mark.parametrize("options", [Zfp(reversible=True), {}], ids=["zfp", "plain"])
@pytest.mark.parametrize("dtype", PACKED)
def test_packed_integers(path, route, dtype, options):
    values = integers("i4")
    with h5py.File(path, "w") as file:
        dataset = file.create_dataset("v", data=values, chunks=CHUNKS, **options)
        for selection in (..., s_[1, ::2, 2:], s_[:, :, 3], s_[4, 5, 6:7]):
            assert files.same_bits(route.read(dataset, selection, dtype=dtype), packed(values[selection], dtype))


def test_packed_integers_into_part_of_an_array(path, route):
    values, expected = integers("i8")[0, :, :16], np.full((22, 7), 0xA5, "u1")
    big = route.array(expected)
    with h5py.File(files.write(path, values, Zfp(reversible=True), (9, 11))) as file:
        h5zfp.read(file["v"], dtype="int2", out=route.view(big, lambda rows: rows[:, 1:5]))
        with pytest.raises(ValueError, match="contiguous along its last axis"):
            h5zfp.read(file["v"], dtype="int2", out=route.view(big, lambda rows: rows[:, ::2]))
    expected[:, 1:5] = packed(values, "int2")
    assert files.same_bits(route.values(big), expected)
