"""Runs programs and Python snippets in fresh processes, as users do."""

import importlib.util
import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import h5zfp

ROOT = Path(__file__).resolve().parents[2]
LIBRARY = Path(h5zfp._plugin.LIBRARY)
PRELOAD = Path(h5zfp._plugin.PRELOAD)
# By the version of their HDF5.
OTHER_PYTHONS = {"1.10": "/usr/bin/python3", "1.14": ROOT / "build" / "conda" / "bin" / "python"}

# How a snippet's h5py comes by a ZFP filter.
_PREAMBLES = {
    "plugin": "",
    "import": "import h5zfp",
    "stock": "from h5tests.support import stock; stock.register()",
}


def run(*command, status=0, timeout=300, **variables):
    """Runs a command with our plugin on its path and none of our settings, but for the backend under test.

    `variables` change its environment, and None removes one. It must exit with `status`, unless that is None.
    """
    kept = ("H5ZFP_BACKEND", "H5ZFP_DEVICE", "H5ZFP_TEST_DATA")
    environment = {name: text for name, text in os.environ.items() if name in kept or not name.startswith("H5ZFP_")}
    search_path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    environment |= {"HDF5_PLUGIN_PATH": h5zfp.PLUGIN_PATH, "PYTHONPATH": search_path, "OPENBLAS_NUM_THREADS": 1}
    environment = {name: str(text) for name, text in (environment | variables).items() if text is not None}
    done = subprocess.run(list(map(str, command)), env=environment, capture_output=True, text=True, timeout=timeout)
    assert status in (None, done.returncode), f"exit status {done.returncode}\n{done.stdout}\n{done.stderr}"
    return done


def python(code, *arguments, using="import", launch=(), **options):
    """Runs a snippet that has `sys`, `h5py`, `np`, `fields` and `files`, and its arguments as strings in `args`.

    Its filter comes from `import h5zfp`, from our "plugin" on `HDF5_PLUGIN_PATH` alone, or from "stock" H5Z-ZFP.
    `launch` is a command to start it through.
    """
    if using != "plugin":
        options.setdefault("HDF5_PLUGIN_PATH", None)
    imports = "import sys, h5py, numpy as np; from h5tests.support import fields, files; args = sys.argv[1:]"
    source = "\n".join([imports, _PREAMBLES[using], textwrap.dedent(code)])
    return run(*launch, sys.executable, "-c", source, *arguments, **options)


def program(name):
    """The path of a program; the test is skipped if there is none."""
    return shutil.which(name) or pytest.skip(f"{name} is not installed; `make test` sets it up")


def needs(package):
    """A mark that skips a test unless its snippets can import `package`."""
    found = importlib.util.find_spec(package)
    return pytest.mark.skipif(not (found and found.origin), reason=f"{package} is not installed")


def python_with_h5py(name):
    """The path of a Python; the test is skipped unless it has h5py, and what h5zfp and the tests need."""
    if run(program(name), "-c", "import h5py, cffi, pytest, tqdm", status=None, PYTHONPATH=None).returncode:
        pytest.skip(f"{name} has no h5py; `make test` sets it up")
    return program(name)
