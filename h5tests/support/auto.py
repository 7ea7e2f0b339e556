"""Fixtures that run `auto` in a fresh process until it has made up its mind about the GPU."""

import textwrap

import pytest

from h5zfp import Zfp

from . import fields, process, stock

# `auto` starts CUDA only after a while, so this works on until the log says what came of that.
UNTIL = """
    import os, signal, tempfile
    from h5tests.support import cuda, stock
    expected, chunks = stock.read(args[0]), files.stored_chunks(args[0])
    values = fields.smooth(expected.shape)

    def read():
        assert files.same_bits(files.read(args[0]), expected)

    def read_directly():
        with h5py.File(args[0]) as file:
            assert files.same_bits(h5zfp.read(file["v"]), expected)

    def write():
        assert files.stored_chunks(files.write(args[1], values, h5zfp.Zfp(accuracy=0.01), (16, 32, 32))) == chunks

    def until(text, work):
        signal.alarm(60)
        with tempfile.NamedTemporaryFile("r") as log:
            stderr, seen = os.dup(2), ""
            os.dup2(os.open(log.name, os.O_WRONLY), 2)
            try:
                while text not in seen:
                    work()
                    seen += log.read()
                work()
            finally:
                os.dup2(stderr, 2)
        print(seen, flush=True)
"""


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    path = tmp_path_factory.mktemp("gpu") / "source.h5"
    return stock.write(path, fields.smooth((64, 32, 32)), Zfp(accuracy=0.01), (16, 32, 32))


@pytest.fixture
def run(source, path):
    """Runs a snippet after `UNTIL`, and gives what it printed."""

    def run(code, **variables):
        # The slowest CPU code is the first to have worked for long enough.
        variables = {"H5ZFP_BACKEND": "auto", "H5ZFP_LOG": "info", "H5ZFP_SIMD": "scalar"} | variables
        return process.python(textwrap.dedent(UNTIL) + textwrap.dedent(code), source, path, **variables).stdout

    return run
