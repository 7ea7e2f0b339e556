import os
import sysconfig
from pathlib import Path

import pytest

from h5tests.support import process

from . import tools


@pytest.fixture(scope="session")
def prefix(tmp_path_factory):
    """An installation that has been moved, to a path with a space, and whose build folder is gone."""
    folder = tmp_path_factory.mktemp("installation")
    build, first, moved = folder / "the build", folder / "first", folder / "moved here"
    # With the Makefile's target folder and kernel compiler, cargo has nothing to compile.
    target = Path(os.environ.get("CARGO_TARGET_DIR", tools.ROOT / "target")).absolute()
    nvrtc = os.environ.get("H5ZFP_NVRTC", Path(sysconfig.get_path("purelib"), "nvidia/cuda_nvrtc/lib"))
    options = [f"-DCMAKE_INSTALL_PREFIX={first}", f"-DCARGO_TARGET_DIR={target}", f"-DH5ZFP_NVRTC={nvrtc}"]
    warnings = ["-DCMAKE_C_FLAGS=-Wall -Wextra -Werror", "-DCMAKE_Fortran_FLAGS=-std=f2018 -Wall -Werror"]
    process.program("cargo")
    tools.run("cmake", "-S", tools.ROOT, "-B", build, *options, *warnings)
    tools.run("cmake", "--build", build)
    tools.run("cmake", "--install", build)
    build.rename(folder / "gone")
    return first.rename(moved)


@pytest.fixture
def folder(tmp_path, prefix):
    """An empty folder, but for `prefix`, a link to the installation."""
    return tools.workspace(tmp_path, prefix)
