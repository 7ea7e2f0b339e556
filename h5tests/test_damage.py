"""A damaged file is a read error that names its cause."""

import struct

import numpy as np
import pytest

from h5tests.support import fields, files, stock
from h5zfp import Zfp

MODES = [Zfp(rate=8), Zfp(accuracy=0.01), Zfp(reversible=True)]
TRAILER_MARK = b"\x89h5zfp\r\n"


@pytest.fixture
def unreadable(path, capfd):
    def check(cause):
        with pytest.raises(OSError):
            files.read(path)
        assert cause in capfd.readouterr().err

    return check


def change_header_word(path, index, change):
    """Edits the file's bytes. Its object headers must be of the first version, which has no checksum."""
    words = list(files.filters(path)[files.ZFP])
    layout, content = f"<{len(words)}I", path.read_bytes()
    old = struct.pack(layout, *words)
    words[index] = change(words[index])
    assert content.count(old) == 1
    path.write_bytes(content.replace(old, struct.pack(layout, *words)))


@pytest.mark.parametrize("compression", MODES, ids=repr)
@pytest.mark.parametrize("shape", [(999,), (30, 31), (64, 64, 64), (5, 6, 7, 8)], ids=str)
def test_a_truncated_chunk(path, unreadable, compression, shape):
    [chunk] = files.stored_chunks(files.write(path, fields.smooth(shape), compression))
    for length in [1, len(chunk) // 2, len(chunk) - 1]:
        files.replace_first_chunk(path, chunk[:length])
        unreadable(f"truncated ZFP chunk: {length} bytes")


@pytest.mark.parametrize("compression", MODES, ids=repr)
@pytest.mark.parametrize("stray", [bytes(7), b"\xff" * 100, np.random.default_rng(0).bytes(999)], ids=len)
@pytest.mark.parametrize("cell", [1, np.nan])
def test_stray_bytes_after_a_chunk_are_ignored(path, compression, stray, cell):
    values = fields.smooth((9, 10, 11))
    values[4, 4, 4] = cell
    expected = files.read(files.write(path, values, compression))
    files.replace_first_chunk(path, files.stored_chunks(path)[0] + stray)
    assert files.same_bits(files.read(path), expected)


@pytest.mark.parametrize("compression", MODES[:2], ids=repr)
def test_damage_anywhere_in_a_trailer(path, unreadable, compression):
    values = fields.smooth((9, 10, 11))
    values[4, 4, 4:7] = [np.nan, np.inf, np.nan]
    [chunk] = files.stored_chunks(files.write(path, values, compression))
    start = chunk.index(TRAILER_MARK)
    flipped = [chunk[:at] + bytes([chunk[at] ^ 0x10]) + chunk[at + 1 :] for at in range(start, len(chunk))]
    for damaged in flipped + [chunk[:end] for end in range(start + 2, len(chunk))]:
        files.replace_first_chunk(path, damaged)
        unreadable("damaged ZFP chunk: its trailer")


@pytest.mark.parametrize(
    ("index", "change", "cause"),
    [
        (1, lambda word: word ^ 0x100, "lack zfp's signature"),
        (1, lambda word: word + (1 << 24), "the file has codec 6"),
        (0, lambda word: word + (1 << 12), "the file has codec 6"),
        (3, lambda word: word | 0xFFF << 20, "malformed ZFP header"),
        (3, lambda word: word | 0xFFFFF, "truncated ZFP chunk"),
    ],
    ids=["signature", "codec", "stamp", "long mode in a short header", "terabytes"],
)
@pytest.mark.parametrize("compression", MODES, ids=repr)
def test_a_malformed_header(path, unreadable, compression, index, change, cause):
    files.write(path, fields.smooth((1024, 8, 8)), compression)
    change_header_word(path, index, change)
    unreadable(cause)


@pytest.mark.parametrize("tool", ["2"], indirect=True)
def test_a_header_that_claims_smaller_chunks_than_the_dataset_has(path, tool):
    """A filter is not told the true size, so only HDF5 can notice, which it does from 2.2 on."""
    files.write(path, fields.smooth((64, 64, 64)), Zfp(accuracy=0.01))
    change_header_word(path, 3, lambda word: word & ~0xFFFF0 | 3 << 4)
    assert "unable to print data" in tool("h5dump", path, status=1).stderr


@pytest.mark.parametrize("compression", [*MODES, Zfp(precision=20)], ids=repr)
@pytest.mark.parametrize("dtype", ["f4", "f8", "i4", "i8"])
def test_random_bytes_decode_as_they_do_in_stock(path, compression, dtype):
    values = fields.smooth((32, 32, 32), dtype)
    files.write(path, values, compression)
    files.replace_first_chunk(path, np.random.default_rng(4).bytes(2 * values.nbytes))
    assert files.same_bits(files.read(path), stock.read(path))


def test_the_cause_is_on_the_error_stack(path, tool):
    files.write(path, fields.smooth((30, 31)), Zfp(rate=8))
    files.replace_first_chunk(path, bytes(10))
    lines = tool("h5dump", "--enable-error-stack", path, status=1).stderr.splitlines()
    causes = [line for line in lines if "truncated ZFP chunk: 10 bytes" in line]
    assert any(line.startswith("h5zfp: ") for line in causes)
    # From 1.14.4 to 2.1, HDF5 drops what a filter puts on the stack.
    if tool.release != "1.14":
        assert any(line.lstrip().startswith("#") for line in causes)
