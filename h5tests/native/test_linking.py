"""Programs written for H5Z-ZFP and linked by hand write H5Z-ZFP's bytes, in each way of linking."""

import signal

import numpy as np
import pytest

from h5tests.support import files, stock
from h5zfp import Zfp

from .tools import (
    EXAMPLES,
    HEADERS,
    PLUGIN,
    PROGRAMS,
    ROOT,
    SHARED,
    STATIC,
    STRICT_C,
    STRICT_FORTRAN,
    assert_ours,
    build,
    needed_libraries,
    run,
    run_also_preloaded,
)

CONSTANTS = "32013 1 1 1 1 2 3 4 5 6 6\n"
VALUES = (np.arange(600) ** 2 % 1009 / 7).reshape(20, 30)
MODES = {
    "rate": Zfp(rate=9.5),
    "precision": Zfp(precision=14),
    "accuracy": Zfp(accuracy=0.01),
    "expert": Zfp(minbits=40, maxbits=200, maxprec=30, minexp=-7),
    "reversible": Zfp(reversible=True),
}
LANGUAGES = {
    "c": ("h5cc", PROGRAMS / "modes.c", "-std=c99", "-O2", "-Wconversion", *STRICT_C),
    "c++": ("h5c++", PROGRAMS / "modes.c", "-std=c++11", "-O2", *STRICT_C),
    "fortran": ("h5fc", PROGRAMS / "modes.f90", "-cpp", *STRICT_FORTRAN),
}


@pytest.fixture(scope="module")
def references(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stock")
    with stock.registered():
        return {name: files.write(folder / f"{name}.h5", VALUES, mode, (8, 16)) for name, mode in MODES.items()}


def assert_like_stock(folder, references, interfaces=("cdata", "props")):
    for name, reference in references.items():
        for path in (folder / f"{interface}-{name}.h5" for interface in interfaces):
            assert_ours(path)
            assert files.header(path) == files.header(reference)
            assert files.stored_chunks(path) == files.stored_chunks(reference)
            with stock.registered():
                assert files.same_bits(files.read(path), files.read(reference))


@pytest.mark.parametrize("hdf5", ["shared", "static"])
@pytest.mark.parametrize("ours", ["shared", "static"])
@pytest.mark.parametrize("language", LANGUAGES)
def test_linked_and_stripped(folder, references, language, ours, hdf5):
    flags = [*(SHARED if ours == "shared" else STATIC), "-shlib" if hdf5 == "shared" else "-noshlib", "-s"]
    build(folder, *LANGUAGES[language], *flags)
    needed = " ".join(needed_libraries(folder / "program"))
    assert ("libh5zzfp.so" in needed, "libhdf5" in needed) == (ours == "shared", hdf5 == "shared")
    assert set(run_also_preloaded("./program", cwd=folder).stdout.splitlines(keepends=True)) == {CONSTANTS}
    assert_like_stock(folder, references)


@pytest.mark.parametrize("hdf5", ["-shlib", "-noshlib"])
def test_c_with_the_plugin_and_no_library(folder, references, hdf5):
    build(folder, *LANGUAGES["c"], *HEADERS, "-DPLUGIN", hdf5)
    run_also_preloaded("./program", cwd=folder, **PLUGIN)
    assert_like_stock(folder, references, ["cdata"])


@pytest.mark.parametrize("hdf5", ["-shlib", "-noshlib"])
def test_fortran_sets_properties_for_the_plugin(folder, references, hdf5):
    build(folder, *LANGUAGES["fortran"], *STATIC, "-DPLUGIN", hdf5)
    run_also_preloaded("./program", cwd=folder, **PLUGIN)
    assert_like_stock(folder, references)


def test_initialize_outranks_another_zfp_plugin(folder, references):
    build(folder, *LANGUAGES["c"], *STATIC, "-shlib")
    run_also_preloaded("./program", cwd=folder, HDF5_PLUGIN_PATH=str(stock.LIBRARY.parent))
    assert_like_stock(folder, references)


def test_stripped_static_program_without_the_library_reads_and_says_how_to_create(folder, references):
    build(folder, "h5cc", PROGRAMS / "total.c", "-noshlib", "-s")
    total = run("./program", references["reversible"], cwd=folder, **PLUGIN).stdout
    assert float(total) == VALUES.cumsum()[-1]

    build(folder, *LANGUAGES["c"], *HEADERS, "-DPLUGIN", "-noshlib", "-s")
    said = run("./program", cwd=folder, status=-signal.SIGABRT, **PLUGIN).stderr
    assert "h5cc -shlib" in said and "H5Z_zfp_initialize()" in said


@pytest.mark.parametrize("version", ["1.14", "2"])
def test_shim_under_a_newer_hdf5(folder, references, version):
    hdf5 = ROOT / f"build/hdf5-{version}"
    if not hdf5.exists():
        pytest.skip(f"`make test` has not installed HDF5 {version}")
    shim = sorted((ROOT / "src/capi/shim").glob("*.c"))
    libraries = [f"-L{hdf5}/lib", "-lhdf5", "-Lprefix/plugin", "-lh5zzfp", f"-Wl,-rpath,{hdf5}/lib:prefix/plugin"]
    build(folder, "cc", PROGRAMS / "modes.c", *shim, "-Werror", *HEADERS, f"-I{hdf5}/include", *libraries)
    run_also_preloaded("./program", cwd=folder)
    assert_like_stock(folder, references)


def test_each_header_stands_alone(folder):
    hdf5 = run("pkg-config", "--cflags", "hdf5").stdout.split()
    for header in (folder / "prefix/include").glob("*.h"):
        source = folder / f"{header.stem}.c"
        source.write_text(f"#include <{header.name}>\nint main(void) {{ return 0; }}\n")
    sources = sorted(folder.glob("*.c"))
    assert len(sources) == 8
    for compiler, standard in [("cc", "gnu89"), ("cc", "c99"), ("c++", "c++98")]:
        run(compiler, f"-std={standard}", "-fsyntax-only", "-Wall", "-Werror", *HEADERS, *hdf5, *sources, cwd=folder)


@pytest.mark.parametrize(("example", "compiler"), [("c/wave.c", "h5cc"), ("fortran/wave.f90", "h5fc")])
def test_the_preloaded_library_can_be_linked_instead(folder, example, compiler):
    flags = [*HEADERS, "-Lprefix/lib", "-Lprefix/plugin", "-Wl,-rpath,prefix/plugin", "-lh5zzfp_shim", "-lh5zzfp"]
    build(folder, compiler, EXAMPLES / example, *flags, "-Wl,--no-as-needed", "-lh5zfp_run", "-shlib")
    assert "of 1 calls of H5Dread went direct" in run("./program", cwd=folder, H5ZFP_LOG="info").stderr
    assert_ours(folder / "wave.h5", "wave")
