"""How `make test` comes by its system packages, with stand-ins for the programs that would install them."""

import shutil

import pytest

from h5tests.support import process

SCRIPT = process.ROOT / "scripts" / "system-packages.sh"
pytestmark = pytest.mark.skipif(not SCRIPT.exists(), reason="the GPU pack has no scripts")
STAND_INS = {
    "dpkg-query": 'case "$*" in *present) echo installed ;; esac',
    "pkg-config": "echo /serial",
    "apt-get": 'echo "ran apt-get $*" >&2',
    "micromamba": 'echo "ran micromamba $*" >&2; mkdir -p "$5/lib/pkgconfig"',
}


@pytest.fixture
def set_up(tmp_path):
    folder = tmp_path / "bin"
    folder.mkdir()
    for name in ["mkdir", "grep", "ln", "rm", "cat", "touch"]:
        (folder / name).symlink_to(shutil.which(name))

    def run(user, *programs, status=0):
        for name, code in {"id": f"echo {user}", **{name: STAND_INS[name] for name in programs}}.items():
            (folder / name).write_text(f"#!/bin/sh\n{code}\n")
            (folder / name).chmod(0o755)
        return process.run(SCRIPT, tmp_path / "the build", "present", "absent", PATH=folder, status=status)

    return run


def test_root_installs_debians_missing_packages(set_up):
    done = set_up(0, *STAND_INS)
    assert done.stdout == "Installing with apt-get: absent\n"
    assert done.stderr.endswith("--no-install-recommends absent\n")


@pytest.mark.parametrize("programs", [STAND_INS, ["micromamba"]], ids=["Debian", "another system"])
def test_others_get_conda_forges_once(set_up, tmp_path, programs):
    done = set_up(1000, *programs)
    assert f"Installing from conda-forge into {tmp_path}/the build/system: hdf5" in done.stdout
    assert "ran micromamba create" in done.stderr
    assert "apt-get" not in done.stderr
    assert "-lhdf5" in (tmp_path / "the build/system/lib/pkgconfig/hdf5.pc").read_text()
    again = set_up(1000, *programs)
    assert again.stdout == again.stderr == ""


def test_without_micromamba_others_are_told_the_command(set_up):
    [message] = set_up(1000, "dpkg-query", "apt-get", status=1).stderr.splitlines()
    assert message.endswith("run: sudo apt-get install absent")
