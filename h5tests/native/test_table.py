"""The table of HDF5 functions in src/hdf5/api.rs agrees with the shim, and with HDF5's own headers."""

import re

import pytest

from .tools import PROGRAMS, ROOT, run

API = (ROOT / "src/hdf5/api.rs").read_text()
FUNCTIONS = re.findall(r"^    (H5\w+)\((.*)\) -> (\w+);$", API, re.MULTILINE)
VISITOR = r'type (\w+Visitor) = unsafe extern "C" fn\((.*)\) -> (\w+);'
VISITORS = {name: signature for name, *signature in re.findall(VISITOR, API)}
C_TYPES = {
    "Hid": "int64_t",
    "c_char": "char",
    "c_int": "int",
    "c_uint": "unsigned",
    "c_void": "void",
    "i64": "int64_t",
    "isize": "ssize_t",
    "u32": "uint32_t",
    "u64": "uint64_t",
    "usize": "size_t",
}
# The HDF5 versions that are tested, and what each does not declare with the table's meaning.
LACKS = {"system": {"H5Dchunk_iter", "H5Dread_chunk2"}, "1.14": {"H5Dread_chunk2"}, "2": {"H5Dread_chunk"}}


def c_type(rust):
    if rust in VISITORS:
        return c_function(*VISITORS[rust])
    return c_type(rust.split(" ", 1)[1]) + "*" if rust.startswith("*") else C_TYPES[rust]


def c_function(arguments, result):
    return f"{c_type(result)} (*)({', '.join(c_type(argument) for argument in arguments.split(', ') if argument)})"


def test_shim_lists_the_table():
    wanted = {name for name, _, _ in FUNCTIONS} | set(re.findall(r'c"(H5\w+)"', API))
    assert len(wanted) > 40
    assert set(re.findall(r"SYMBOL\((H5\w+)\)", (ROOT / "src/capi/shim/symbols.c").read_text())) == wanted


@pytest.mark.parametrize("version", LACKS)
def test_declarations_match_the_headers(tmp_path, version):
    if version == "system":
        include = run("pkg-config", "--cflags", "hdf5").stdout.split()
    elif (ROOT / f"build/hdf5-{version}").exists():
        include = [f"-I{ROOT}/build/hdf5-{version}/include"]
    else:
        pytest.skip(f"`make test` has not installed HDF5 {version}")
    checks = [
        f'static_assert(alike<{c_function(arguments, result)}, decltype(&{name})>(), "{name}");'
        for name, arguments, result in FUNCTIONS
        if name not in LACKS[version] and "_mpi_" not in name
    ]
    wrong = "static_assert(!alike<int (*)(int), decltype(&H5Iis_valid)>());"
    (tmp_path / "table.cpp").write_text("\n".join(['#include "signatures.h"', wrong, *checks]))
    run("c++", "-std=c++17", "-fsyntax-only", f"-I{PROGRAMS}", *include, tmp_path / "table.cpp")
