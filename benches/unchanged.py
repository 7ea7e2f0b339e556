"""Times a program's own `H5Dread` and `H5Dwrite` under the preloaded library, beside the plugin alone and H5Z-ZFP.

Each figure comes from a process of its own, which calls HDF5 through h5py into an array that it has already touched.
The files are in the page cache, in accuracy mode. Speeds are GB/s of values, from the median of the runs after a first.
The plugin alone and H5Z-ZFP are timed on a part. All values read and chunks written are compared with H5Z-ZFP's.
"""

import argparse
import contextlib
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from types import SimpleNamespace

import h5py
import numpy as np

# These put the project's root on the path, for the tests' helpers.
from direct import gpu_problem, timed, timed_writes
from filter import ALL_CORES, MIB, byte_count, in_fresh_process, processes, show, size_text
from reference import Reference, value_digests

import h5zfp
from h5tests.support import cuda, fields, files, stock

Row = dict[str, str]
Result = tuple[float, bool]
"""A speed, and whether the bits were H5Z-ZFP's."""
STOCK, PLUGIN, PRELOADED = "H5Z-ZFP", "plugin", "h5zfp run"
RUNS = 3


@contextlib.contextmanager
def environment(contender: str, **variables: str) -> Iterator[None]:
    """For the processes that are started meanwhile."""
    before = dict(os.environ)
    os.environ |= variables | ({"LD_PRELOAD": h5zfp._plugin.PRELOAD} if contender == PRELOADED else {})
    try:
        yield
    finally:
        os.environ.clear()
        os.environ |= before


def speed(size: int, seconds: list[float]) -> float:
    return size / 1e9 / statistics.median(seconds[1:])


def box_for(contender: str, reference: Reference) -> tuple[slice, ...]:
    if contender == STOCK:
        stock.register()
    return tuple(map(slice, reference.shape)) if contender == PRELOADED else reference.part


def read(contender: str, reference: Reference) -> Result:
    box = box_for(contender, reference)
    array = np.ones([cut.stop for cut in box], reference.field.dtype)
    with h5py.File(reference.path, rdcc_nbytes=MIB) as file:
        seconds = timed(lambda: file["v"].read_direct(array, box), RUNS)[0]
    return speed(array.nbytes, seconds), contender != PRELOADED or value_digests(
        array, reference.slabs
    ) == reference.digests


def read_into_gpu(contender: str, reference: Reference) -> Result:
    if contender != PRELOADED:
        return read(contender, reference)
    array = cuda.Array(np.zeros(reference.shape, reference.field.dtype))
    # h5py only passes this array's address on.
    unseen = np.asarray(SimpleNamespace(__array_interface__=array.__cuda_array_interface__))
    with h5py.File(reference.path) as file:
        seconds = timed(lambda: file["v"].read_direct(unseen), 2 * RUNS)[0]
    return speed(reference.size, seconds), value_digests(array, reference.slabs) == reference.digests


def write(contender: str, reference: Reference) -> Result:
    values, path = reference.values(box_for(contender, reference)), reference.path.with_name("written.h5")
    seconds = timed_writes(lambda: files.write(path, values, reference.compression, reference.chunks), path, RUNS)
    return speed(values.nbytes, seconds), contender != PRELOADED or reference.has_chunks_of(path)


def planes(contender: str, reference: Reference) -> Result:
    """Four planes in turn across the first axis, of which the last two are timed. The peers take two chunks of each."""
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    box_for(contender, reference)
    across = () if contender == PRELOADED else (slice(reference.chunks[1]), slice(2 * reference.chunks[2]))
    last = reference.shape[0] // 3
    order = iter(range(last - 3, last + 1))
    with h5py.File(reference.path, rdcc_nbytes=MIB) as file:
        seconds, plane = timed(lambda: file["v"][(next(order), *across)], 3)
    print(
        f"planes under {contender}: {', '.join(f'{plane.nbytes / one / 1e9:.3g}' for one in seconds)}", file=sys.stderr
    )
    return speed(plane.nbytes, seconds[1:]), files.same_bits(plane, reference.planes[0][across])


def row(title: str, work: Callable[[str, Reference], Result], reference: Reference, backend: str = "cpu") -> Row:
    results = {}
    for contender in (STOCK, PLUGIN, PRELOADED):
        with environment(contender, H5ZFP_BACKEND=backend, **({"H5ZFP_THREADS": "1"} if work is planes else {})):
            results[contender] = in_fresh_process(work, contender, reference)
    cells = {name: f"{speed:.3g} ({speed / results[STOCK][0]:.1f}x)" for name, (speed, _) in results.items()}
    print(title, *cells.values(), sep="  ", file=sys.stderr)
    return {"": title, **cells, "bits": "same" if all(same for _, same in results.values()) else "DIFFER"}


def repack_row(folder: Path, field: np.ndarray, size: int, is_chunked: bool) -> Row:
    """HDF5 maps h5repack's flat buffer to chunks a cell at a time, even with no filter. So one run is enough."""
    shape, chunks = (fields.box(part // field.itemsize, field.ndim) for part in (size, MIB))
    with h5py.File(folder / "plain.h5", "w") as file:
        file.create_dataset("v", data=fields.mirror_tiled(field, shape), chunks=chunks if is_chunked else None)
    words = h5zfp.Zfp(**fields.zfp_arguments(field, "accuracy")).filter_options
    zfp, layout = ",".join(map(str, ["UD=32013", 0, len(words), *words])), "CHUNK=" + "x".join(map(str, chunks))
    command = ["h5repack", "-f", zfp, "-l", layout, folder / "plain.h5"]
    cells, copies = {STOCK: ""}, [folder / "first.h5", folder / "second.h5"]
    for contender, copy in zip((PLUGIN, PRELOADED), copies, strict=True):
        with environment(contender, H5ZFP_BACKEND="cpu"):
            [seconds] = timed_writes(lambda copy=copy: subprocess.run([*command, copy], check=True), copy, 0)
        cells[contender] = f"{size / 1e9 / seconds:.3g}"
    same = files.whole_chunks(copies[0]) == files.whole_chunks(copies[1])
    title = f"h5repack of {size_text(size)}, {'chunked' if is_chunked else 'contiguous'}"
    return {"": title, **cells, "bits": "same" if same else "DIFFER"}


def cached_value_seconds(path: Path) -> float:
    with h5py.File(path) as file:
        dataset, value = file["v"].id, np.empty(1, file["v"].dtype)
        memory, space = h5py.h5s.create_simple((1,)), dataset.get_space()
        space.select_hyperslab((0,) * dataset.rank, (1,) * dataset.rank)
        arguments = (memory, space, value, dataset.get_type())
        return min(timed(lambda: [dataset.read(*arguments) for _ in range(1000)], 100)[0]) / 1000


def cached_value_row(folder: Path) -> Row:
    path, cells = files.write(folder / "small.h5", fields.smooth((32, 32, 32)), h5zfp.Zfp(accuracy=0.1)), {STOCK: ""}
    for contender in (PLUGIN, PRELOADED):
        with environment(contender):
            cells[contender] = f"{1e6 * min(in_fresh_process(cached_value_seconds, path) for _ in range(2)):.2f}"
    return {"": "one cached value, in us", **cells, "bits": ""}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--size", type=byte_count, default=4096 * MIB, help="of the dataset (default: 4G)")
    options = parser.parse_args()
    name, field = fields.for_benchmark(None)
    with tempfile.TemporaryDirectory(prefix="h5zfp-bench-") as text, processes(ALL_CORES) as pool:
        folder = Path(text)
        reference = Reference.make(pool, folder / "reference.h5", field, "accuracy", options.size, MIB)
        rows = [row("H5Dread, CPU alone", read, reference), row("H5Dwrite, CPU alone", write, reference)]
        if problem := gpu_problem():
            print(f"The row that needs a GPU is left out: {problem}")
        else:
            rows.append(row("H5Dread into GPU memory", read_into_gpu, reference, "auto"))
        reference = Reference.make(pool, folder / "reference.h5", field, "accuracy", options.size, 8 * MIB)
        rows += [row("a plane of 128^3 chunks, one core", planes, reference), cached_value_row(folder)]
        if shutil.which("h5repack"):
            rows += [repack_row(folder, field, options.size // 4, is_chunked) for is_chunked in (False, True)]
    show(f"{name}, mirror-tiled to {size_text(options.size)}; {ALL_CORES} cores. GB/s, and times H5Z-ZFP.", rows)
    if any(cells["bits"] == "DIFFER" for cells in rows):
        sys.exit("Some results differ from H5Z-ZFP's")


if __name__ == "__main__":
    main()
