"""Show what h5zfp finds on this machine, and test it.

The exit status is 1 if a test fails, or if programs other than Python would load another ZFP plugin in place of ours.

examples:
  h5zfp doctor
  h5zfp doctor --json
"""

import argparse
import contextlib
import filecmp
import importlib.util
import os
import re
import shlex
import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path
from typing import Any

import h5py

from .. import _INHERITED
from .._library import GpuError, check, ffi, lib
from .._plugin import LIBRARY, PLUGIN_PATH
from . import self_test
from .output import add_json_option, print_json, print_table

# The names that HDF5 takes for plugins.
_PLUGIN_NAME = re.compile(r"lib.*\.(so|dylib)")
_HOW_TO_GET_TOOLS = "install HDF5's tools with `apt install hdf5-tools`, `dnf install hdf5` or `conda install hdf5`"


def add_options(parser: argparse.ArgumentParser) -> None:
    add_json_option(parser)


def run(options: argparse.Namespace) -> int:
    report: dict[str, Any] = {"version": version("h5zfp"), "plugin_path": PLUGIN_PATH, **_plugins(), "hdf5": _hdf5s()}
    report |= _processors()
    report["tests"] = self_test.run(has_gpu=report["gpu"] is not None)
    report["ok"] = not report["shadowed_by"] and all(outcome == "ok" for outcome in report["tests"].values())
    if options.json:
        print_json(report)
    else:
        print_table(_rows(report))
    return 0 if report["ok"] else 1


def _plugins() -> dict[str, Any]:
    """Searches as the HDF5 of a program that is started from the user's shell would."""
    named = _INHERITED.get("HDF5_PLUGIN_PATH")
    # Where the variable was unset, importing h5zfp has put the default folders after ours.
    folders = named.split(os.pathsep) if named else os.environ["HDF5_PLUGIN_PATH"].split(os.pathsep)[1:]
    others: list[str] = []
    for folder in filter(None, folders):
        plugins = sorted(path for path in Path(folder).glob("*") if _PLUGIN_NAME.match(path.name))
        found = {str(path): filecmp.cmp(path, LIBRARY) for path in plugins if _is_zfp(path)}
        # Within one folder, the order is the file system's.
        others += [path for path, is_ours in found.items() if not is_ours]
        if any(found.values()):
            return {"on_plugin_path": True, "shadowed_by": others}
    return {"on_plugin_path": False, "shadowed_by": others}


def _is_zfp(path: Path) -> bool:
    """Goes by the filter's name, since loading a stranger's library would run its code."""
    with contextlib.suppress(OSError):
        content = path.read_bytes()
        return b"H5PLget_plugin_info" in content and b"H5Z-ZFP" in content
    return False


def _hdf5s() -> list[dict[str, Any]]:
    found = [{"user": "h5py", "version": h5py.version.hdf5_version, "path": os.path.dirname(h5py.__file__)}]
    asked = {name: [path, "--version"] for name in ("h5repack", "h5dump") if (path := shutil.which(name))}
    paths = {name: command[0] for name, command in asked.items()}
    if netcdf := importlib.util.find_spec("netCDF4"):
        asked["netCDF4"] = [sys.executable, "-c", "import netCDF4; print(netCDF4.__hdf5libversion__)"]
        paths["netCDF4"] = os.path.dirname(netcdf.origin or "")
    for name, command in asked.items():
        said = subprocess.run(command, capture_output=True, text=True, errors="replace").stdout
        number = re.search(r"\d+\.\d+\.\d+", said)
        found.append({"user": name, "version": number and number[0], "path": paths[name]})
    return found


def _processors() -> dict[str, Any]:
    found = ffi.new("h5zfp_processor *")
    check(lib.h5zfp_get_cpu(found))
    report = {"simd": str(ffi.string(found.name), "ascii"), "threads": found.number}
    try:
        check(lib.h5zfp_get_gpu(found))
    except GpuError:
        return report | {"gpu": None, "no_gpu_reason": str(ffi.string(found.name), errors="replace")}
    name = str(ffi.string(found.name), errors="replace")
    return report | {"gpu": {"device": found.number, "name": name}, "no_gpu_reason": None}


def _rows(report: dict[str, Any]) -> list[list[str]]:
    rows = [["h5zfp", report["version"]], ["plugin folder", report["plugin_path"]]]
    rows += [["shadowed by", path] for path in report["shadowed_by"]]
    if report["on_plugin_path"] and not report["shadowed_by"]:
        rows.append(["HDF5_PLUGIN_PATH", "leads to h5zfp"])
    else:
        # Before 1.14, HDF5 gives up at a folder that does not exist, so the user's own come last.
        folders = os.pathsep.join(filter(None, [PLUGIN_PATH, _INHERITED.get("HDF5_PLUGIN_PATH")]))
        cure = f"for programs other than Python, run: export HDF5_PLUGIN_PATH={shlex.quote(folders)}"
        rows.append(["HDF5_PLUGIN_PATH", f"does not lead to h5zfp; {cure}"])
    rows += [[f"HDF5 of {one['user']}", f"{one['version'] or 'unknown'}, {one['path']}"] for one in report["hdf5"]]
    if all(one["user"] != "h5repack" for one in report["hdf5"]):
        rows.append(["h5repack", f"not on PATH, so it is not tested; to use it, {_HOW_TO_GET_TOOLS}"])
    rows.append(["CPU", f"SIMD level {report['simd']}, threads {report['threads']}"])
    gpu = report["gpu"]
    rows.append(["GPU", f"{gpu['name']}, device {gpu['device']}" if gpu else f"none: {report['no_gpu_reason']}"])
    return rows + [[f"test of {name}", outcome] for name, outcome in report["tests"].items()]
