"""The `H5ZFP_*` variables, which a process reads once."""

import numpy as np
import pytest

from h5tests.support import fields, files, process, stock
from h5zfp import Zfp

READ = """
    import os
    np.save(args[0], files.read(args[0]))
    names = [open(f"/proc/self/task/{task}/comm").read() for task in os.listdir("/proc/self/task")]
    print(h5zfp.get_backend(), 1 + sum(name.startswith("h5zfp-") for name in names))
"""


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("settings") / "file.h5"
    return stock.write(path, fields.smooth((128, 64, 64)), Zfp(accuracy=0.1), (64, 64, 64))


def read(path, **variables):
    """Reads in a fresh process, and gives its backend, its number of threads, its messages and the values."""
    done = process.python(READ, path, **{"H5ZFP_BACKEND": "cpu"} | variables)
    backend, threads = done.stdout.split()
    return backend, int(threads), done.stderr, np.load(f"{path}.npy")


@pytest.mark.parametrize(("text", "backend"), [(None, "auto"), ("", "auto"), ("Auto", "auto"), (" CPU\t", "cpu")])
def test_case_and_spaces_do_not_matter(path, text, backend):
    found, _, messages, _ = read(path, H5ZFP_BACKEND=text, H5ZFP_THREADS=" AUTO ", H5ZFP_TRAILER="On ")
    assert (found, messages) == (backend, "")


@pytest.mark.parametrize(
    ("name", "text", "choices"),
    [
        ("H5ZFP_BACKEND", "cuda", "auto, cpu, gpu"),
        ("H5ZFP_LOG", "loud", "warn, off, info, debug"),
        ("H5ZFP_ROUNDING", "first", "never, last"),
        ("H5ZFP_TRAILER", "0", "on, off"),
        ("H5ZFP_SIMD", "mmx", "not one of auto, "),
        ("H5ZFP_THREADS", "0", "from 1 to"),
        ("H5ZFP_THREADS", "two", "from 1 to"),
        ("H5ZFP_DEVICE", "-1", "from 0 to"),
    ],
)
def test_a_bad_value_gets_one_message_and_the_default(path, name, text, choices):
    _, _, messages, values = read(path, **{name: text})
    [message] = messages.splitlines()
    assert f'{name}="{text}"' in message
    assert choices in message
    assert files.same_bits(values, stock.read(path))


@pytest.mark.parametrize("threads", [1, 2, 7])
def test_threads_change_no_bit(path, threads):
    _, found, _, values = read(path, H5ZFP_THREADS=f" {threads}")
    assert found == threads
    assert files.same_bits(values, stock.read(path))


def test_rounding_moves_values_a_little(path):
    rounded, usual = read(path, H5ZFP_ROUNDING="Last")[3], stock.read(path)
    assert 0 < files.largest_error(rounded, usual) < 0.1


def test_rounding_spares_reversible_data(other):
    values = fields.smooth((20, 20))
    assert files.same_bits(read(files.write(other, values, Zfp(reversible=True)), H5ZFP_ROUNDING="last")[3], values)


def test_info_explains_the_choice_and_gives_totals(path):
    messages = read(path, H5ZFP_LOG="info", H5ZFP_THREADS=1)[2]
    assert messages.count("Decode of 1048576 bytes at a time goes to one core (backend Cpu; one core ") == 1
    assert "totals: the CPU decoded 2 chunks (2097152 bytes)" in messages


def test_debug_has_a_line_for_each_chunk(path):
    assert read(path, H5ZFP_LOG="DEBUG")[2].count(" took ") == 2


def test_a_forced_gpu_that_is_absent_fails_reads_but_not_writes(other):
    code = "files.read(files.write(args[0], fields.smooth((20, 20)), h5zfp.Zfp(reversible=True)))"
    done = process.python(code, other, status=1, H5ZFP_BACKEND="gpu", CUDA_VISIBLE_DEVICES="")
    assert "h5zfp: the GPU cannot be used" in done.stderr
    assert "OSError" in done.stderr
    assert len(files.stored_chunks(other)[0]) < 1600
    assert files.same_bits(stock.read(other), fields.smooth((20, 20)))
