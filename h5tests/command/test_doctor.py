"""`h5zfp doctor` and `h5zfp plugin-path`."""

import json
import shutil
import sys

import h5py
import pytest

import h5zfp
from h5tests.support import process, stock

from .tools import command, report


def test_the_plugin_path():
    assert command("plugin-path").stdout == f"{h5zfp.PLUGIN_PATH}\n"


def test_a_sound_installation(tmp_path):
    shutil.copy(stock.LIBRARY, tmp_path)
    release = process.run(process.program("h5repack"), "--version").stdout.split()[-1]
    found = report("doctor", HDF5_PLUGIN_PATH=f"{h5zfp.PLUGIN_PATH}:{tmp_path}", H5ZFP_BACKEND="cpu", H5ZFP_THREADS=3)
    versions = {one["user"]: one["version"] for one in found["hdf5"]}
    assert (versions["h5py"], versions["h5repack"]) == (h5py.version.hdf5_version, release)
    assert (found["plugin_path"], found["on_plugin_path"], found["shadowed_by"]) == (h5zfp.PLUGIN_PATH, True, [])
    assert (found["threads"], found["gpu"], found["tests"]) == (
        3,
        None,
        dict.fromkeys(["cpu", "run", "h5repack"], "ok"),
    )
    assert "H5ZFP_BACKEND" in found["no_gpu_reason"]


def test_a_plugin_that_shadows_ours_and_no_h5repack(tmp_path):
    theirs, folders = shutil.copy(stock.LIBRARY, tmp_path), f"{tmp_path}:{h5zfp.PLUGIN_PATH}"
    text = command("doctor", HDF5_PLUGIN_PATH=folders, PATH=tmp_path, H5ZFP_BACKEND="cpu", status=1).stdout
    for part in [f"shadowed by {theirs}", "export HDF5_PLUGIN_PATH=", "apt install hdf5-tools", "test of cpu ok"]:
        assert part in " ".join(text.split())


def test_a_forced_gpu_that_is_absent_fails(tmp_path):
    found = report("doctor", H5ZFP_BACKEND="gpu", H5ZFP_DEVICE=1000, PATH=tmp_path, status=1)
    assert found["tests"]["cpu"] == "ok"
    assert found["no_gpu_reason"] in found["tests"]["gpu"]


@pytest.mark.gpu
@process.needs("tqdm")
def test_the_gpu_is_found_and_tested(gpu):
    found = json.loads(process.run(sys.executable, "-m", "h5zfp", "doctor", "--json").stdout)
    assert found["gpu"]["name"]
    assert (found["tests"]["cpu"], found["tests"]["gpu"]) == ("ok", "ok")
