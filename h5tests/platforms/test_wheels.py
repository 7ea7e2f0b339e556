"""What `make wheels` has put in dist/."""

import json
import re
import sys
import zipfile

import pytest

from h5tests.support import process

from .machines import ARM, OLD_GLIBC, assert_same_as_here, run

DIST = process.ROOT / "dist"
TAG = "manylinux_2_28"
PYTHONS = {"x86_64": OLD_GLIBC, "aarch64": ARM}
README_EXAMPLE = re.search(r"```python\n(.*?)```", (process.ROOT / "README.md").read_text(), re.DOTALL)[1]
KERNEL = b".target sm_70"


@pytest.fixture(params=PYTHONS)
def processor(request):
    return request.param


@pytest.fixture
def wheel(processor):
    [found] = DIST.glob(f"h5zfp-*-py3-none-{TAG}_{processor}.whl")
    return found


@pytest.fixture
def site(wheel, processor, tmp_path):
    options = ["--no-deps", "--no-index", "--platform", f"{TAG}_{processor}", "--target", tmp_path / "site"]
    process.run(sys.executable, "-m", "pip", "install", *options, wheel, PATH="")
    return tmp_path / "site"


def test_auditwheel_agrees_with_the_tag(wheel, processor):
    said = " ".join(process.run(sys.executable, "-m", "auditwheel", "show", wheel).stdout.split())
    assert f'consistent with the following platform tag: "{TAG}_{processor}"' in said


def test_the_library_has_the_kernels_and_no_search_path(wheel, tmp_path):
    with zipfile.ZipFile(wheel) as archive:
        library = archive.extract("h5zfp/h5zzfp/libh5zzfp.so", tmp_path)
        assert KERNEL in archive.read("h5zfp/h5zzfp/libh5zzfp.so")
    dynamic = process.run("readelf", "--dynamic", library).stdout
    assert "NODELETE" in dynamic
    assert not re.search("RPATH|RUNPATH", dynamic)


def test_the_readmes_example_runs_under_the_oldest_glibc(site, processor, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    code = README_EXAMPLE + "import os; print(os.confstr('CS_GNU_LIBC_VERSION'), h5zfp.PLUGIN_PATH)"
    assert run(PYTHONS[processor], site, "-c", code) == f"glibc 2.28 {site}/h5zfp/h5zzfp\n"


def test_the_same_bytes_and_bits_as_the_local_build(site, processor, tmp_path):
    assert_same_as_here(PYTHONS[processor], site, tmp_path)


def test_the_source_package_installs_with_its_kernels(tmp_path, monkeypatch):
    [source] = DIST.glob("h5zfp-*.tar.gz")
    monkeypatch.chdir(tmp_path)
    process.run(sys.executable, "-m", "venv", "venv")
    process.run("venv/bin/pip", "install", "--no-cache-dir", source, PYTHONPATH=None, timeout=1800)
    said = process.run("venv/bin/h5zfp", "doctor", "--json", PYTHONPATH=None, HDF5_PLUGIN_PATH=None).stdout
    report = json.loads(said)
    assert report["ok"]
    assert report["plugin_path"].startswith(str(tmp_path))
    assert KERNEL in (tmp_path / report["plugin_path"] / "libh5zzfp.so").read_bytes()
