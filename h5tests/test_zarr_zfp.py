"""Zarr's registered codec `zfp`, against LLNL's library."""

import numpy as np
import pytest

import h5zfp
from h5tests.support import fields, files, process

zarr = pytest.importorskip("zarr")
zfpy = pytest.importorskip("zfpy")

# Each configuration, with zfpy's arguments for the same stream.
MODES = {
    "reversible": ({"mode": "reversible"}, {}),
    "accuracy": ({"mode": "fixed_accuracy", "tolerance": 0.05}, {"tolerance": 0.05}),
    "rate": ({"mode": "fixed_rate", "rate": 12}, {"rate": 12}),
    "precision": ({"mode": "fixed_precision", "precision": 19}, {"precision": 19}),
    "expert": ({"mode": "expert", "minbits": 1, "maxbits": 16658, "maxprec": 19, "minexp": -1074}, {"precision": 19}),
}
VALUES = fields.smooth((20, 30, 41))


def create(store, values, mode, **options):
    serializer = {"name": "zfp", "configuration": MODES[mode][0] if isinstance(mode, str) else mode}
    options = {"chunks": values.shape, "compressors": None} | options
    return zarr.create_array(store, shape=values.shape, dtype=values.dtype, serializer=serializer, **options)


def written(store, values, mode, **options):
    create(store, values, mode, **options)[...] = values
    return zarr.open_array(store)


def only_chunk(store):
    [chunk] = [value.to_bytes() for key, value in store.items() if key != "zarr.json"]
    return chunk


@pytest.mark.parametrize("shape", [(90,), (9, 14), (1, 9, 1), (5, 1, 7, 9)])
@pytest.mark.parametrize(
    ("mode", "dtype"),
    [(mode, dtype) for mode in MODES for dtype in ["f4", "f8", "i4", "i8"] if mode != "accuracy" or "f" in dtype],
)
def test_streams_and_values_are_llnls(shape, mode, dtype):
    store, values = {}, fields.smooth(shape, dtype)
    array = written(store, values, mode)
    assert only_chunk(store) == zfpy.compress_numpy(values, write_header=False, **MODES[mode][1])
    assert files.same_bits(array[...], zfpy.decompress_numpy(zfpy.compress_numpy(values, **MODES[mode][1])))


@pytest.mark.parametrize("dtype", ["u4", "u8", "i1", "u1", "i2", "u2", "f2", "f4", ">f8"])
def test_every_bit_of_every_type_is_kept(dtype):
    values = np.frombuffer(np.random.default_rng(0).bytes(99 * np.dtype(dtype).itemsize), dtype).reshape(9, 11)
    if dtype == "f2":
        values = np.nan_to_num(values)
    assert files.same_bits(written({}, values, "reversible")[...], values)


@pytest.mark.parametrize(("dtype", "middle", "shift"), [("i1", 0, 23), ("u1", 128, 23), ("u2", 32768, 15)])
def test_narrow_integers_are_promoted_as_specified(dtype, middle, shift):
    store, values = {}, np.arange(3, 123).astype(dtype)
    written(store, values, "reversible")
    assert only_chunk(store) == zfpy.compress_numpy(values.astype("i4") - middle << shift, write_header=False)


def test_an_array_with_no_axes_is_a_row_of_one():
    store = {}
    assert written(store, np.array(2.5), "reversible")[()] == 2.5
    assert only_chunk(store) == zfpy.compress_numpy(np.array([2.5]), write_header=False)


@pytest.mark.parametrize("mode", ["reversible", "accuracy"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"shards": (16, 24, 32)},
        {"compressors": [{"name": "zstd", "configuration": {"level": 1}}, {"name": "crc32c"}]},
        {"filters": [{"name": "transpose", "configuration": {"order": [2, 0, 1]}}]},
    ],
    ids=["plain", "shards", "compressors", "transposed"],
)
def test_selections(mode, options):
    array = written({}, VALUES, mode, chunks=(8, 12, 16), **options)
    whole = array[...]
    assert files.largest_error(whole, VALUES) <= (0.05 if mode == "accuracy" else 0)
    for index in [np.s_[3], np.s_[2:19:3, 7, ::5], np.s_[5, 6, 7], np.s_[:, [1, 29, 13]], np.s_[4:4], whole > 0]:
        assert files.same_bits(np.asarray(array[index]), np.asarray(whole[index]))


def test_shards_in_another_kind_of_buffer():
    class Other(zarr.core.buffer.cpu.Buffer):
        pass

    zarr.registry.register_buffer(Other)
    array = written({}, VALUES, "reversible", chunks=(8, 12, 16), shards=(16, 24, 32), compressors={"name": "crc32c"})
    with zarr.config.set({"buffer": zarr.registry.fully_qualified_name(Other)}):
        assert files.same_bits(array[...], VALUES)


def test_unwritten_chunks_are_the_fill_value():
    array, expected = create({}, VALUES, "reversible", chunks=(8, 12, 16), fill_value=7), np.full_like(VALUES, 7)
    array[3:9, 5] = expected[3:9, 5] = VALUES[3:9, 5]
    assert files.same_bits(array[...], expected)


@pytest.mark.parametrize("mode", ["accuracy", "rate", "precision", "expert"])
@pytest.mark.parametrize("value", [np.nan, np.inf, 1e20, -9999])
def test_what_a_lossy_mode_cannot_hold_is_refused(mode, value):
    with pytest.raises(ValueError, match=r"cannot hold.*h5zfp\.to_zarr"):
        written({}, np.where(VALUES > 20, value, VALUES).astype("f4"), mode)
    with pytest.raises(ValueError, match="fill_value, which pads"):
        written({}, VALUES, mode, chunks=(8, 12, 16), fill_value=value)


def test_a_tolerance_that_zfp_would_miss_is_refused():
    with pytest.raises(ValueError, match="misses the tolerance"):
        written({}, VALUES, {"mode": "fixed_accuracy", "tolerance": 1e-9})
    with pytest.raises(ValueError, match="holds integers"):
        written({}, VALUES.astype("i4"), "accuracy")


@pytest.mark.parametrize("options", [{}, {"chunks": (20, 15, 41), "shards": VALUES.shape}], ids=["plain", "shards"])
def test_partial_writes_keep_the_bound_or_are_refused(options):
    array = create({}, VALUES, "accuracy", **options)
    for start in range(0, 20, 4):
        array[start : start + 4] = VALUES[start : start + 4]
    before = array[...]
    assert files.largest_error(before, VALUES) <= 0.05
    for _ in range(5):
        array[4:8] = -VALUES[4:8]
    assert files.same_bits(array[8:], before[8:])
    with pytest.raises(ValueError, match="Write whole blocks"):
        array[9] = 1
    assert files.same_bits(array[8:], before[8:])


@pytest.mark.parametrize(
    ("configuration", "cause"),
    [
        ({"mode": "lossless"}, "give one of reversible"),
        ({"mode": "fixed_rate"}, "takes the parameters"),
        ({"mode": "fixed_precision", "precision": 1.5}, "whole number"),
        ({"mode": "fixed_accuracy", "tolerance": -1}, "0 or more"),
    ],
)
def test_bad_configurations_are_named(configuration, cause):
    with pytest.raises(ValueError, match=cause):
        create({}, VALUES, configuration)


def test_bad_chunks_are_named():
    with pytest.raises(ValueError, match="axes"):
        written({}, np.ones((2,) * 5), "reversible")
    with pytest.raises(ValueError, match="complex"):
        written({}, np.ones(8, complex), "reversible")
    for mode in ["reversible", "rate"]:
        store = {}
        array = written(store, VALUES, mode)
        store["c/0/0/0"] = store["c/0/0/0"][:1000]
        with pytest.raises(h5zfp.DamagedError):
            array[...]


def test_zarr_finds_the_codec_with_no_import(tmp_path):
    written(tmp_path, VALUES, "reversible")
    code = "import zarr; assert files.same_bits(zarr.open_array(args[0])[...], fields.smooth((20, 30, 41)))"
    process.python(code, tmp_path, using="plugin")


@pytest.mark.gpu
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("options", [{}, {"shards": (16, 24, 32)}, {"compressors": {"name": "crc32c"}}], ids=str)
def test_gpu_buffers_are_decoded_on_the_device(real_gpu, tmp_path, mode, options):
    cupy = pytest.importorskip("cupy")
    h5zfp.set_backend("cpu")
    expected = written(tmp_path, VALUES, mode, chunks=(8, 12, 16), **options)[...]
    h5zfp.set_backend("auto")
    with zarr.config.enable_gpu():
        for index in [..., np.s_[2:19:3, 7]]:
            before = h5zfp.stats()
            found = zarr.open_array(tmp_path)[index]
            assert isinstance(found, cupy.ndarray)
            assert files.same_bits(found.get(), expected[index])
            assert h5zfp.stats()["cpu"] == before["cpu"]
