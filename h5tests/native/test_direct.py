"""h5zfp_read and h5zfp_write, from C and Fortran."""

import re

import numpy as np
import pytest

import h5zfp
from h5tests.support import fields, files, stock

from .tools import PROGRAMS, ROOT, STATIC, STRICT_C, STRICT_FORTRAN, build, read_with_stock, run, run_also_preloaded


@pytest.mark.parametrize("hdf5", ["-shlib", "-noshlib"])
def test_c(folder, other, hdf5):
    build(folder, "h5cc", PROGRAMS / "direct.c", "-std=c99", *STRICT_C, *STATIC, hdf5, "-s")
    assert "GPU" in run_also_preloaded("./program", cwd=folder, CUDA_VISIBLE_DEVICES="").stdout
    values = (np.arange(600) ** 2 % 1009 / 7).reshape(20, 30)
    with stock.registered():
        files.write(other, values, h5zfp.Zfp(accuracy=0.01), (8, 16))
    assert files.stored_chunks(folder / "direct.h5") == files.stored_chunks(other)
    assert np.abs(read_with_stock(folder / "direct.h5") - values).max() <= 0.01


def test_a_reader_in_c(folder):
    values = fields.smooth((20, 30), "f8")
    stock.write(folder / "file.h5", values, h5zfp.Zfp(accuracy=0.01), (8, 16))
    build(folder, "h5cc", PROGRAMS / "reader.c", "-std=c99", *STRICT_C, *STATIC)
    assert "crop 1 is out of range" in run("./program", cwd=folder).stdout


def test_fortran(folder):
    build(folder, "h5fc", PROGRAMS / "direct.f90", *STRICT_FORTRAN, *STATIC)
    causes = [*["for each axis"] * 3, "elements that count selects", "open dataset", "GPU", "GPU"]
    for cause, said in zip(
        causes, run_also_preloaded("./program", cwd=folder, CUDA_VISIBLE_DEVICES="").stdout.splitlines(), strict=True
    ):
        assert cause in said
    for name, dtype in [("int32", "i4"), ("int64", "i8"), ("real32", "f4"), ("real64", "f8")]:
        assert files.same_bits(read_with_stock(folder / f"{name}.h5"), np.arange(420, dtype=dtype).reshape(5, 7, 12))


def test_fortran_has_the_constants_of_c():
    headers = "".join((ROOT / "include" / name).read_text() for name in ("h5zfp.h", "h5zfp_chunk.h"))
    modules = "".join(path.read_text() for path in (ROOT / "include").glob("*.f90"))
    modules = re.sub(r"int\(z'(\w+)', c_int\)", r"0x\1", modules)
    number = r"(0x[0-9a-f]+|-?\d+)"
    in_c = set(re.findall(rf"#define (H5ZFP_\w+) \(?{number}", headers))
    in_fortran = set(re.findall(rf"(H5ZFP_\w+) = {number}", modules))
    only_in_c = {name for name, _ in in_c - in_fortran}
    assert only_in_c == {"H5ZFP_HOST", "H5ZFP_CUDA", "H5ZFP_CUDA_QUEUED", "H5ZFP_DAMAGED"}
