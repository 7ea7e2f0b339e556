"""Builds and runs programs against the installation, and checks the files that they write."""

import shlex
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest

from h5tests.support import files, process, stock

ROOT = process.ROOT
EXAMPLES = ROOT / "examples"
PROGRAMS = Path(__file__).parent / "programs"

# The programs check with `assert`, which conda-forge's h5cc would turn off.
STRICT_C = ["-UNDEBUG", "-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Wcast-align=strict", "-Werror"]
STRICT_FORTRAN = ["-std=f2018", "-Wall", "-Werror", "-fcheck=all"]
# These paths are relative, through the link that `workspace` makes, because HDF5's wrappers split a path at its spaces.
HEADERS = ["-Iprefix/include"]
STATIC = [*HEADERS, "-Lprefix/lib", "-lh5zzfp"]
SHARED = [*HEADERS, "-Lprefix/plugin", "-Lprefix/lib", "-lh5zzfp_shim", "-lh5zzfp", "-Wl,-rpath,prefix/plugin"]
PLUGIN = {"HDF5_PLUGIN_PATH": "prefix/plugin"}


def run(name, *arguments, cwd=".", **options):
    """`process.run` in a folder, on the CPU, and with no plugin for HDF5 to find unless `options` say where."""
    program = name if "/" in name else process.program(name)
    options = {"HDF5_PLUGIN_PATH": PROGRAMS, "H5ZFP_BACKEND": "cpu"} | options
    return process.run("env", "--chdir", cwd, program, *arguments, **options)


def run_also_preloaded(*command, cwd, **options):
    """`run`, after a run under the preloaded library, which must print the same and store the same chunks."""
    results = []
    for more in ({"LD_PRELOAD": cwd / "prefix/plugin/libh5zfp_run.so"}, {}):
        before = set(cwd.iterdir())
        done = run(*command, cwd=cwd, **options, **more)
        written = sorted(path for path in cwd.iterdir() if path.suffix in (".h5", ".nc"))
        results.append((sorted(done.stdout.splitlines()), list(map(stored_chunks_by_name, written))))
        assert "LD_PRELOAD" not in done.stderr
        for path in set(written) - before if more else ():
            path.unlink()
    assert results[0] == results[1]
    return done


def stored_chunks_by_name(path):
    with h5py.File(path) as file:
        chunked = {name: item.id for name, item in file.items() if item.chunks}
        return {
            (name, corner): dataset.read_direct_chunk(corner)
            for name, dataset in chunked.items()
            for corner in (dataset.get_chunk_info(at).chunk_offset for at in range(dataset.get_num_chunks()))
        }


def workspace(folder, prefix):
    (folder / "prefix").symlink_to(prefix)
    return folder


def need_static_hdf5():
    folders = shlex.split(run("pkg-config", "--libs-only-L", "hdf5").stdout)
    if not any(Path(folder.removeprefix("-L"), "libhdf5.a").exists() for folder in folders):
        pytest.skip("this HDF5, like conda-forge's, has no static library")


def build(folder, compiler, source, *flags):
    """Makes `folder`/program."""
    if "-noshlib" in flags:
        need_static_hdf5()
    shutil.copy(source, folder)
    run(compiler, "-o", "program", source.name, *flags, cwd=folder)


def build_project(source, folder, prefix, *options):
    run("cmake", "-S", source, "-B", folder, f"-DCMAKE_PREFIX_PATH={prefix}", *options)
    run("cmake", "--build", folder)


def needed_libraries(path):
    return [line.split()[1] for line in run("objdump", "-p", path).stdout.splitlines() if "NEEDED" in line]


def assert_ours(path, name="v"):
    """The dataset was created by h5zfp, and every chunk went through the filter."""
    with h5py.File(path) as file:
        dataset, chunks = file[name], []
        assert b"h5zfp" in dataset.id.get_create_plist().get_filter_by_id(files.ZFP)[2]
        dataset.id.chunk_iter(chunks.append)
        assert chunks and not any(chunk.filter_mask for chunk in chunks)


def read_with_stock(path, name="v"):
    assert_ours(path, name)
    with stock.registered():
        return files.read(path, name)


def assert_wave(path, shape):
    """The file holds the field that the examples write."""
    z, y, x = np.indices(shape, sparse=True)
    error = np.abs(read_with_stock(path, "wave") - np.sin(0.1 * x + 0.05 * y + 0.02 * z)).max()
    assert 1e-6 < error <= 1e-3
