"""What h5zfp.h and h5zfp_f add to H5Z-ZFP's interface."""

import numpy as np
import pytest

from h5tests.support import files

from .tools import (
    PROGRAMS,
    STATIC,
    STRICT_C,
    STRICT_FORTRAN,
    build,
    read_with_stock,
    run_also_preloaded,
    workspace,
)

CELLS = np.arange(256).reshape(16, 16)
IS_MISSING = CELLS % 5 == 0


@pytest.fixture(scope="module")
def built(tmp_path_factory, prefix):
    folder = workspace(tmp_path_factory.mktemp("extras"), prefix)
    build(folder, "h5cc", PROGRAMS / "extras.c", "-std=c99", *STRICT_C, *STATIC, "-s")
    return folder


def assert_missing_kept(path, missing, expected, tolerance):
    ours = files.read(path)
    assert (ours[IS_MISSING] == ours.dtype.type(missing)).all()
    for values in (ours, read_with_stock(path)):
        assert np.abs(values.astype("f8") - expected)[~IS_MISSING].max() <= tolerance


def test_mode_reads_back_as_the_file_keeps_it(built):
    assert run_also_preloaded("./program", "modes", cwd=built).stdout.splitlines() == [
        "0 0 0 0 / 0 0 0 0",
        "0 0 0 0 / 0 0 0 0",
        "1 9.5 0 0 / 152 152 64 -1074",
        "2 0 14 0 / 1 16658 14 -1074",
        "3 0 0 0.25 / 1 16658 64 -2",
        "4 0 0 0 / 40 200 30 -7",
        "5 0 0 0 / 1 16658 64 -1075",
    ]


def test_options_by_call_and_by_words(built):
    tight, plain = "3 0 0 0.3 / 1 16658 64 0", "3 0 0 0.25 / 1 16658 64 -2"
    quantized = "3 0 0 0.25 / 1 16658 64 -1075"
    assert run_also_preloaded("./program", "options", cwd=built).stdout.splitlines() == [tight, plain, quantized, tight]


def test_named_missing_values(built):
    run_also_preloaded("./program", "missing", cwd=built)
    assert_missing_kept(built / "float.h5", 1e20, CELLS, 0.05)
    assert_missing_kept(built / "int64.h5", -999999, 1000 + CELLS, 16)
    assert_missing_kept(built / "uint64.h5", 2**64 - 2, 1000 + CELLS, 16)


def test_counters_and_a_forced_gpu_that_is_absent(built):
    assert (
        "the GPU cannot be used"
        in run_also_preloaded("./program", "backends", cwd=built, CUDA_VISIBLE_DEVICES="").stdout
    )


def test_refusals_name_their_cause(built):
    """The program checks each status and text. Stripped and static, it can reach the error stack only by the shim."""
    assert "requires datatype size of 4 or 8" in run_also_preloaded("./program", "errors", cwd=built).stderr


def test_fortran(folder):
    build(folder, "h5fc", PROGRAMS / "extras.f90", *STRICT_FORTRAN, *STATIC)
    assert run_also_preloaded("./program", cwd=folder).stdout.splitlines() == [
        *["1 16.0 0 0.0 256 256 64 -1074"] * 4,
        "0 0 4 8192 0 0 0 0",
        "backend 7 is not 0 (auto), 1 (cpu) or 2 (gpu)",
        "3 .0 0 0.3 1 16658 64 0",
    ]
    assert_missing_kept(folder / "tight.h5", -9999, CELLS, 0.3)
    for name, missing in [("real32", np.float32(1e20)), ("real64", -1e30), ("int32", -9999), ("int64", -1e12)]:
        assert_missing_kept(folder / f"{name}.h5", missing, CELLS, 0.05)
