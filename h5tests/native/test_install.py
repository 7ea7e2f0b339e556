"""What `cmake --install` gives, and how build systems find it."""

import re
import shlex

import pytest

from h5tests.support import process

from .tools import EXAMPLES, ROOT, assert_wave, build_project, need_static_hdf5, needed_libraries, run


def exports(*arguments):
    listing = run("nm", "--defined-only", "--extern-only", *arguments).stdout
    return set(re.findall(r"^[0-9a-f]+ \w (\S+)$", listing, re.MULTILINE))


def test_layout(prefix):
    headers = ["H5Zzfp", "H5Zzfp_lib", "H5Zzfp_plugin", "H5Zzfp_props", "H5Zzfp_version"]
    headers += ["h5zfp", "h5zfp_chunk", "h5zfp_reader"]
    assert {str(path.relative_to(prefix)) for path in prefix.rglob("*") if path.is_file()} == {
        *(f"include/{header}.h" for header in headers),
        "include/h5zfp_direct_f.mod",
        "include/h5zfp_f.mod",
        "include/h5zzfp_props_f.mod",
        "lib/cmake/h5z_zfp/h5z_zfp-config.cmake",
        "lib/cmake/h5z_zfp/h5z_zfp-config-version.cmake",
        "lib/libh5zzfp.a",
        "lib/libh5zzfp_shim.a",
        "lib/pkgconfig/h5zzfp.pc",
        "plugin/libh5zfp_run.so",
        "plugin/libh5zzfp.so",
    }


def test_shared_library_needs_only_the_c_runtime_and_exports_only_our_names(prefix):
    library = prefix / "plugin/libh5zzfp.so"
    for name in needed_libraries(library):
        assert re.match(r"(libc|libm|libdl|librt|libpthread|libgcc_s|ld-linux.*)\.so", name)
    assert "H5" not in run("nm", "--dynamic", "--undefined-only", library).stdout
    others = {name for name in exports("--dynamic", library) if not name.startswith("h5zfp_")}
    assert others == {"H5PLget_plugin_info", "H5PLget_plugin_type"}


def test_static_library_defines_every_declared_function_and_hides_the_rust_runtime(prefix):
    names = exports(prefix / "lib/libh5zzfp.a")
    assert not [name for name in names if not re.match("h5zfp_|H5Z_zfp_|H5Pset_zfp_|__h5z", name)]
    headers = "".join(path.read_text() for path in (prefix / "include").glob("*.h"))
    declared = set(re.findall(r"^(?:int|void|herr_t|const char) \*?(\w+)\(", headers, re.MULTILINE))
    assert "H5Z_zfp_initialize" in declared and declared <= names


def test_pkg_config(prefix, tmp_path):
    flags = run("pkg-config", "--cflags", "--libs", "h5zzfp", "hdf5", PKG_CONFIG_PATH=str(prefix / "lib/pkgconfig"))
    run("cc", "-o", "wave", EXAMPLES / "c/wave.c", *shlex.split(flags.stdout), cwd=tmp_path)
    run("./wave", cwd=tmp_path)
    assert_wave(tmp_path / "wave.h5", (128, 128, 128))


@pytest.mark.parametrize("hdf5", ["shared", "static"])
@pytest.mark.parametrize("ours", ["shared", "static"])
@pytest.mark.parametrize(("example", "shape"), [("c", (128, 128, 128)), ("fortran", (32, 64, 96))])
def test_example_through_find_package(prefix, tmp_path, example, shape, ours, hdf5):
    if hdf5 == "static":
        need_static_hdf5()
    options = [f"-DH5Z_ZFP_USE_STATIC_LIBS={ours == 'static'}", "-DCMAKE_EXE_LINKER_FLAGS=-Wl,--as-needed -s"]
    # HDF5 follows our choice, unless the project makes its own or has found HDF5 already.
    if hdf5 != ours or example == "fortran":
        options.append(f"-DHDF5_USE_STATIC_LIBRARIES={hdf5 == 'static'}")
    build_project(EXAMPLES / example, tmp_path, prefix, *options)

    needed = " ".join(needed_libraries(tmp_path / "wave"))
    assert ("libh5zzfp.so" in needed, "libhdf5" in needed) == (ours == "shared", hdf5 == "shared")
    output = run("./wave", cwd=tmp_path).stdout
    assert example != "c" or "8 on the CPU, 0 on the GPU" in output
    assert_wave(tmp_path / "wave.h5", shape)


def test_package_variables_and_versions(prefix, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text("""
        cmake_minimum_required(VERSION 3.20)
        project(probe LANGUAGES C)
        foreach(version 2.0 1.0.1 1.1.1)
          find_package(H5Z_ZFP ${version} CONFIG QUIET)
          message("${version}: ${H5Z_ZFP_FOUND}")
        endforeach()
        message("${H5Z_ZFP_INCLUDE_DIR}|${H5Z_ZFP_LIBRARY}|${H5Z_ZFP_PLUGIN_DIR}|${H5Z_ZFP_WITH_OPENMP}")
    """)
    said = run("cmake", "-S", tmp_path, "-B", tmp_path / "build", H5Z_ZFP_DIR=str(prefix)).stderr.splitlines()
    paths = f"{prefix}/include|{prefix}/plugin/libh5zzfp.so|{prefix}/plugin|OFF"
    assert said == ["2.0: 0", "1.0.1: 1", "1.1.1: 1", paths]


def test_fortran_interface_off_needs_no_fortran_compiler(tmp_path):
    process.program("cargo")
    options = ["-DFORTRAN_INTERFACE=OFF", "-DH5ZFP_FETCH_NVRTC=OFF"]
    run("cmake", "-S", ROOT, "-B", tmp_path, *options, FC="no-such-compiler")
    run("cmake", "--build", tmp_path, "--target", "h5zzfp_shim")
    assert "H5Pset_zfp_rate" in exports(tmp_path / "libh5zzfp_shim.a")
    assert not list(tmp_path.rglob("*.mod"))


def test_cmake_fetches_the_kernel_compiler_that_pip_does():
    def pins(name):
        return set(re.findall(r"nvidia-cuda-nvrtc-cu12==[\d.]+", (ROOT / name).read_text()))

    assert len(pins("pyproject.toml")) == 2
    assert pins("cmake/cargo.cmake") == pins("docs/c-and-fortran.md") == pins("pyproject.toml")
