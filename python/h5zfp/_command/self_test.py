"""The tests that `doctor` runs."""

import io
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from typing import Any, Literal

import h5py
import numpy as np

from .. import read
from .._backend import set_backend, stats
from .._zfp import FILTER_ID, Zfp
from . import h5repack, launch
from .output import FAILURES, cause_of
from .plan import plan_for
from .request import Request
from .rules import Rule
from .tree import open_tree
from .verify import verify

# Each with the error that it must stay within on `_field`.
_MODES = [(Zfp(accuracy=1e-3), 1e-3), (Zfp(rate=16), 1e-2), (Zfp(precision=24), 1e-3), (Zfp(reversible=True), 0)]

# A program that knows nothing of h5zfp, and whose two calls are large enough to go direct.
_UNCHANGED_PROGRAM = f"""
import sys, h5py, numpy
values = numpy.arange(64.0**3).reshape(64, 64, 64)
with h5py.File(sys.argv[1], "w") as file:
    file.create_dataset("field", data=values, compression={FILTER_ID})
sys.exit(None if numpy.array_equal(h5py.File(sys.argv[1])["field"][...], values) else "it read wrong values")
"""


def run(has_gpu: bool) -> dict[str, str]:
    """Gives "ok" or the cause of the failure, for each backend, for `h5zfp run`, and for h5repack."""
    first_results: dict[str, bytes] = {}
    outcomes = {"cpu": _outcome(lambda: _test_backend("cpu", first_results))}
    if sys.platform == "linux":
        outcomes["run"] = _outcome(_test_preload)
    if program := shutil.which("h5repack"):
        outcomes["h5repack"] = _outcome(lambda: _test_h5repack(program))
    if has_gpu or os.environ.get("H5ZFP_BACKEND", "").strip().lower() == "gpu":
        outcomes["gpu"] = _outcome(lambda: _test_backend("gpu", first_results))
    return outcomes


def _outcome(test: Callable[[], None]) -> str:
    try:
        test()
    except FAILURES as error:
        return f"failed: {cause_of(error)}"
    return "ok"


def _field(dtype: str) -> Any:
    """The first chunk is clean, and the second needs a trailer."""
    z, y, x = np.indices((16, 18, 21))
    values = (np.sin(x / 5) * np.cos(y / 7) + z / 16).astype(dtype)
    values[12, 3, 4] = np.nan
    return values


def _test_backend(backend: Literal["cpu", "gpu"], first_results: dict[str, bytes]) -> None:
    set_backend(backend)
    for dtype in ("float32", "float64"):
        for compression, bound in _MODES:
            case, values, memory, before = f"{dtype} with {compression}", _field(dtype), io.BytesIO(), stats()[backend]
            with h5py.File(memory, "w") as file:
                file.create_dataset("field", data=values, chunks=(8, 18, 21), compression=compression)
            with h5py.File(memory, "r") as file:
                found = read(file["field"])
                stored = file["field"].id.read_direct_chunk((0, 0, 0))[1]
            if not np.allclose(found, values, rtol=0, atol=bound, equal_nan=True):
                raise ValueError(f"{case} gave wrong values")
            if first_results.setdefault(case, stored + found.tobytes()) != stored + found.tobytes():
                raise ValueError(f"{case} gave other bits than on the CPU")
            if any(stats()[backend][count] == before[count] for count in ("encoded_chunks", "decoded_chunks")):
                raise ValueError(f"{case} did not run there")


def _test_preload() -> None:
    with tempfile.TemporaryDirectory(prefix="h5zfp-") as folder:
        command = [sys.executable, "-c", _UNCHANGED_PROGRAM, os.path.join(folder, "field.h5")]
        variables = launch.environment() | {"H5ZFP_LOG": "info", "H5ZFP_BACKEND": "cpu"}
        done = subprocess.run(command, env=variables, cwd=folder, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise OSError(f"a program exited with {done.returncode}: {done.stderr.strip()}")
    for call in ("H5Dwrite", "H5Dread"):
        if f"1 of 1 calls of {call} went direct" not in done.stderr:
            raise OSError(f"{call} did not go direct, as when h5py's HDF5 is linked statically: {done.stderr.strip()}")


def _test_h5repack(program: str) -> None:
    with tempfile.TemporaryDirectory(prefix="h5zfp-") as folder:
        plain, packed = os.path.join(folder, "plain.h5"), os.path.join(folder, "packed.h5")
        with h5py.File(plain, "w") as file:
            file["field"] = _field("float32")
        with open_tree(plain) as source:
            plan = plan_for(source, Request(["/"], [Rule(None, {"accuracy": 1e-3}, "")]))
            h5repack.repack(program, source, plan, packed)
            with open_tree(packed) as result:
                verify(source, result, plan)
