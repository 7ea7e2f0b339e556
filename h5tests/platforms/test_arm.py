"""The Arm library, under an Arm h5py in qemu."""

import shutil

import pytest

from h5tests.support import process

from .machines import ARM, assert_same_as_here, run

LIBRARY = process.ROOT / "target/cross/aarch64-unknown-linux-gnu/release/libh5zzfp.so"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """The installed package, in which only the library depends on the processor."""
    folder = tmp_path_factory.mktemp("site")
    shutil.copytree(process.LIBRARY.parents[1], folder / "h5zfp")
    shutil.copy(LIBRARY, folder / "h5zfp/h5zzfp")
    return folder


@pytest.mark.parametrize("trailer", ["on", "off"])
def test_the_same_bytes_and_bits_as_on_x86(site, tmp_path, trailer):
    assert_same_as_here(ARM, site, tmp_path, H5ZFP_TRAILER=trailer)


def test_the_floating_point_state_changes_nothing(site, path):
    code = """if True:
        import os, sys
        from h5tests.support import floats
        for state in floats.UNUSUAL:
            floats.check_no_effect(sys.argv[1], state)
        print(os.uname().machine)
    """
    assert run(ARM, site, "-c", code, path) == "aarch64\n"


def test_a_build_without_the_gpu_runs_on_neon_and_says_why_it_has_no_gpu(site):
    code = "from h5zfp._command import doctor; print(doctor._processors())"
    said = run(ARM, site, "-c", code, H5ZFP_BACKEND=None)
    assert "'simd': 'portable'" in said
    assert "this build of h5zfp is CPU-only" in said
