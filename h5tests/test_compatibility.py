"""For clean data, h5zfp and H5Z-ZFP store the same headers and streams, and read the same bits."""

import ctypes
import hashlib
import struct

import h5py
import numpy as np
import pytest

from h5tests.support import fields, files, process, stock
from h5zfp import Zfp

MODES = {
    "rate": Zfp(rate=11.3),
    "precision": Zfp(precision=26),
    "accuracy": Zfp(accuracy=0.01),
    "expert": Zfp(minbits=40, maxbits=900, maxprec=50, minexp=-9),
    "reversible": Zfp(reversible=True),
    "unlimited": Zfp(minbits=1, maxbits=16658, maxprec=64, minexp=-1074),
}
CHUNKS = [(501,), (2,), (21, 30), (3, 2), (9, 14, 7), (5, 6, 3, 9), (1, 13, 1, 1, 10, 1)]


def with_planes(planes):
    """What precision mode is to H5Z-ZFP. For integers, h5zfp takes that mode and accuracy mode to keep every bit."""
    return Zfp(minbits=1, maxbits=16657, maxprec=planes, minexp=-1074)


def compare_with_stock(path, other, values, compression, chunks=None, **options):
    expected = stock.read(stock.write(other, values, compression, chunks, **options))
    assert files.same_bits(files.read(other), expected)

    files.write(path, values, compression, chunks, **options)
    assert files.stored_chunks(path) == files.stored_chunks(other)
    # A word after H5Z-ZFP's says that the type is unsigned.
    hints = values.dtype.kind == "u" and compression != MODES["reversible"]
    assert files.header(path)[: -1 if hints else None] == files.header(other)
    assert files.same_bits(stock.read(path), expected)


@pytest.mark.parametrize("chunks", CHUNKS, ids=str)
@pytest.mark.parametrize("dtype", ["f4", "f8", "i4", "i8", "u4", "u8"])
@pytest.mark.parametrize("mode", MODES)
def test_every_type_rank_and_mode(path, other, mode, dtype, chunks):
    values = fields.smooth((3 * chunks[0], *chunks[1:]), dtype)
    compression = MODES[mode]
    if values.dtype.kind != "f" and mode in ("accuracy", "precision"):
        compression = with_planes(26 if mode == "precision" else 64)
    if dtype == "u8" and mode in ("rate", "precision", "expert"):
        # These keep only the top planes of 64. Small numbers would decode as negative, which is not clean.
        values <<= 36
    compare_with_stock(path, other, values, compression, chunks)


@pytest.mark.parametrize("mode", MODES)
def test_edge_chunks_and_threads(path, other, mode):
    compare_with_stock(path, other, fields.smooth((70, 90, 75)), MODES[mode], (64, 62, 49))


@pytest.mark.parametrize("rate", [0.2, 1, 32, 32.1, 70])
def test_rates_from_tiny_to_more_than_the_values_have(path, other, rate):
    compare_with_stock(path, other, fields.smooth((12, 12, 12)), Zfp(rate=rate))


@pytest.mark.parametrize("mode", ["rate", "precision", "accuracy", "reversible"])
def test_real_fields(path, other, real_field, mode):
    compression = {"rate": Zfp(rate=8), "accuracy": Zfp(accuracy=1e-3 * float(np.ptp(real_field)))}.get(
        mode, MODES[mode]
    )
    if real_field.dtype.kind != "f" and mode in ("accuracy", "precision"):
        compression = with_planes(26 if mode == "precision" else 64)
    if real_field.max() > 1e30:
        real_field = np.where(real_field > 1e30, 0, real_field)
    compare_with_stock(path, other, real_field, compression)


@pytest.mark.parametrize("words", [(5,), (2, 0, 20), Zfp(rate=8).filter_options[:4]], ids=str)
def test_parameters_without_their_unused_words(path, other, words):
    compare_with_stock(path, other, fields.smooth((20, 20)), words)


def test_a_checksum_after_zfp(path, other):
    compare_with_stock(path, other, fields.smooth((20, 20)), Zfp(accuracy=0.1), fletcher32=True)
    assert list(files.filters(path)) == [files.ZFP, h5py.h5z.FILTER_FLETCHER32]


@pytest.mark.parametrize("mode", ["rate", "precision", "accuracy", "expert", "reversible"])
def test_the_zfp_controls_property(path, other, mode):
    """H5Z-ZFP's `H5Pset_zfp_*` calls pass no `cd_values`, and leave this property instead."""
    values = fields.smooth((20, 20))
    creation = files.creation_list(values.shape, [(files.ZFP, files.MANDATORY, ())])
    controls, no_callbacks = struct.pack("6I", *MODES[mode].filter_options), [None] * 6
    insert = ctypes.CDLL(h5py.h5p.__file__).H5Pinsert2
    assert insert(ctypes.c_int64(creation.id), b"zfp_controls", ctypes.c_size_t(24), controls, *no_callbacks) >= 0
    files.write_with(path, values, creation)

    stock.write(other, values, MODES[mode])
    assert (files.header(path), files.stored_chunks(path)) == (files.header(other), files.stored_chunks(other))


def test_the_plugin_path_is_all_that_h5py_needs(path, other):
    code = """
        files.write(args[0], fields.smooth((20, 30, 40)), (2, 0, 18), (8, 16, 16))
        np.save(args[0], files.read(args[0]))
        assert "h5zfp" not in sys.modules
    """
    assert "totals" in process.python(code, path, using="plugin", H5ZFP_LOG="info").stderr
    process.python(code, other, using="stock")
    assert files.stored_chunks(path) == files.stored_chunks(other)
    assert files.same_bits(np.load(f"{path}.npy"), np.load(f"{other}.npy"))


@pytest.mark.parametrize(
    ("file", "dataset", "digest"),
    [
        ("030040", "compressed", "53c716d815b50956"),
        ("030040", "default", "9d03e3930b8abce6"),
        ("050", "compressed", "08429e3e22a70dc5"),
        ("110050", "compressed", "53c716d815b50956"),
        ("le", "compressed", "90c5ad8f9be2d3ad"),
        ("be", "compressed", "0176c2a418d644c6"),
    ],
)
def test_files_from_old_releases_of_h5z_zfp(data_folder, file, dataset, digest):
    values = files.read(data_folder / "h5z-zfp" / f"test_zfp_{file}.h5", dataset)
    assert hashlib.sha256(values.astype("<f8")).hexdigest()[:16] == digest


def test_a_future_codec_is_refused(data_folder, capfd):
    with pytest.raises(OSError):
        files.read(data_folder / "h5z-zfp" / "test_zfp_110xxx.h5", "compressed")
    assert "ZFP codec version mismatch" in capfd.readouterr().err
