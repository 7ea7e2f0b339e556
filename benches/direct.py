"""Times `h5zfp.read` and `h5zfp.write` beside h5py with H5Z-ZFP, and measures their extra memory.

Speeds are GB/s of values, with the files in the page cache: the median of the runs after a first, which is given too.
They include allocating the result, and closing a written file. Every chunk that is read was written by H5Z-ZFP, and all
values read and chunks written are compared with H5Z-ZFP's. H5Z-ZFP is timed on a part, since its speed is constant.
Rows also go to stderr as they are measured.
"""

import argparse
import contextlib
import io
import os
import statistics
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import h5py
import numpy as np

# These put the project's root on the path, for the tests' helpers.
from filter import ALL_CORES, LOSSY, MIB, byte_count, in_fresh_process, positive, processes, show, size_text
from reference import Reference, value_digests

import h5zfp
from h5tests.support import cuda, fields, files, stock
from h5zfp._arrays import device_array, elements

Row = dict[str, str]
ROWS = ["device", "automatic", "host", "cpu", "write", "plane", "memory"]
MODES = [*LOSSY, "quantized", "reversible"]
GPU_ROWS = ["device", "automatic", "write"]


def timed(call: Callable[[], Any], runs: int) -> tuple[list[float], Any]:
    """The seconds of a first run and of `runs` more, and the last one's result."""
    seconds = []
    for _ in range(1 + runs):
        result = None
        start = time.perf_counter()
        result = call()
        seconds.append(time.perf_counter() - start)
    return seconds, result


def timed_writes(write: Callable[[], Any], path: Path, runs: int) -> list[float]:
    """Each makes a new file, since ext4 starts sending an overwritten one to the disk when it is closed."""
    seconds = []
    for _ in range(1 + runs):
        path.unlink(missing_ok=True)
        seconds += timed(write, 0)[0]
    return seconds


def row(title: str, reference: Reference, size: int, seconds: list[float], peer: float, target: int, same: bool) -> Row:
    first, *speeds = (size / 1e9 / one for one in seconds)
    speed = statistics.median(speeds)
    cells = {
        "": title,
        "mode": f"{reference.mode} ({reference.size / reference.path.stat().st_size:.1f}:1)",
        "chunks": "x".join(map(str, reference.chunks)),
        "h5zfp": f"{speed:.3g} ({min(speeds):.3g} to {max(speeds):.3g}; first {first:.3g})",
        "H5Z-ZFP": f"{peer:.3g}",
        "ratio": f"{speed / peer:.0f}x",
        "target": f"{target}x: {'met' if speed / peer >= target else 'MISSED'}",
        "bits": "same" if same else "DIFFER",
        "limit": "",
    }
    print(*cells.values(), sep="  ", file=sys.stderr)
    return cells


def stock_speeds(reference: Reference) -> tuple[float, float]:
    """Reading and writing."""
    with stock.registered():
        values, path = reference.values(reference.part), reference.path.with_name("part.h5")
        writes = timed_writes(lambda: files.write(path, values, reference.compression, reference.chunks), path, 1)
        reads = timed(lambda: files.read(path), 1)[0]
    return values.nbytes / 1e9 / min(reads), values.nbytes / 1e9 / min(writes)


def file_speed(path: Path) -> float:
    """GB/s at which all cores copy the file from the page cache."""
    buffers = [np.ones(8 * MIB, "u1") for _ in range(ALL_CORES)]

    def copy(thread: int) -> None:
        for offset in range(thread * 8 * MIB, path.stat().st_size, ALL_CORES * 8 * MIB):
            os.preadv(file.fileno(), [buffers[thread]], offset)

    with path.open("rb") as file, ThreadPoolExecutor(ALL_CORES) as threads:
        return path.stat().st_size / 1e9 / min(timed(lambda: list(threads.map(copy, range(ALL_CORES))), 3)[0])


def read_row(title: str, reference: Reference, runs: int, target: int, backend: str, device: str) -> Row:
    h5zfp.set_backend(backend)
    with h5py.File(reference.path) as file:
        seconds, array = timed(lambda: h5zfp.read(file["v"], device=device), runs)
    same = value_digests(array, reference.slabs) == reference.digests
    cells = row(title, reference, reference.size, seconds, stock_speeds(reference)[0], target, same)
    if device == "cuda":
        limit = file_speed(reference.path) * reference.size / reference.path.stat().st_size
        cells["limit"] = f"{reference.size / 1e9 / statistics.median(seconds[1:]) / limit:.0%} of {limit:.0f}"
    return cells


def write_row(reference: Reference, runs: int) -> Row:
    h5zfp.set_backend("auto")
    array, path = cuda.Array(reference.values()), reference.path.with_name("written.h5")
    seconds = timed_writes(lambda: reference.write(path, array), path, runs)
    same = reference.has_chunks_of(path)
    path.unlink()
    return row("write from the GPU", reference, reference.size, seconds, stock_speeds(reference)[1], 30, same)


def plane_rows(reference: Reference, runs: int) -> list[Row]:
    """To be run in a fresh process. H5Z-ZFP is timed on the part of each plane that lies in 2 x 2 chunks."""
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    h5zfp.set_backend("cpu")

    def plane_row(axis: int) -> Row:
        plane = (slice(None),) * axis + (reference.shape[axis] // 3,)
        corner = [slice(2 * size) for size in reference.chunks]
        corner[axis] = plane[axis]
        with h5py.File(reference.path) as file:
            seconds, values = timed(lambda: h5zfp.read(file["v"], plane), runs)
        with stock.registered(), h5py.File(reference.path, rdcc_nbytes=0) as file:
            peer_seconds, part = timed(lambda: file["v"][tuple(corner)], 1)
        same = files.same_bits(values, reference.planes[axis])
        peer = part.nbytes / 1e9 / min(peer_seconds)
        return row(f"a plane across axis {axis}, one core", reference, values.nbytes, seconds, peer, 30, same)

    return [plane_row(axis) for axis in range(len(reference.shape))]


@contextlib.contextmanager
def extra_memory(has_gpu: bool) -> Iterator[list[int]]:
    """Gives a list that ends up with the most MiB that the host, and the device, held beyond what they did at first."""

    def held() -> np.ndarray:
        pages = int(Path("/proc/self/statm").read_text().split()[1])
        return np.array([pages * os.sysconf("SC_PAGE_SIZE"), -cuda.free_bytes() if has_gpu else 0])

    def watch() -> None:
        while not done.wait(0.002):
            samples.append(held())

    samples, done, peaks = [held()], threading.Event(), []
    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield peaks
    finally:
        done.set()
        watcher.join()
    peaks += ((np.max([*samples, held()], 0) - samples[0]) // MIB).tolist()


def memory_rows(reference: Reference, path: Path, device: str) -> list[Row]:
    """To be run in a fresh process, on the reference's file or one that repeats it. Cached buffers count."""
    h5zfp.set_backend("auto" if device == "cuda" else "cpu")
    rows = []
    with h5py.File(path) as file:
        dataset, size = file["v"], file["v"].nbytes
        if device == "cuda":
            array = device_array.allocate(dataset.shape, elements.element_named(dataset.dtype), None)
        else:
            array = np.ones(dataset.shape, dataset.dtype)
        h5zfp.read(dataset, (slice(1),) * dataset.ndim, device=device)
        with extra_memory(device == "cuda") as peaks:
            h5zfp.read(dataset, out=array)
        last = [slice(slab.start + dataset.shape[0] - reference.shape[0], None) for slab in reference.slabs[-1:]]
        rows.append(("read", peaks, value_digests(array, last) == reference.digests[-1:]))
    with extra_memory(device == "cuda") as peaks:
        reference.write(path.with_name("written.h5"), array)
    rows.append(("then write, beyond that", peaks, None))
    path.with_name("written.h5").unlink()
    conditions = {"array on": device, "mode": reference.mode, "data": size_text(size)}
    return [
        {"": name, **conditions, "host": str(host), "device": str(on_device)}
        | {"bits": {True: "same", False: "DIFFER", None: ""}[same]}
        for name, (host, on_device), same in rows
    ]


def gpu_problem() -> str | None:
    with h5py.File(io.BytesIO(), "w") as file:
        try:
            h5zfp.read(file.create_dataset("v", (0,), "f4"), device="cuda")
        except h5zfp.GpuError as error:
            return str(error)
    return None


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("--rows", nargs="+", choices=ROWS, default=ROWS, help="`memory` also reads and writes 10 times --size")
    add(
        "--modes",
        nargs="+",
        choices=MODES,
        default=LOSSY,
        help="rate 8; accuracy 1e-3 of the range",
    )
    add("--size", type=byte_count, default=4096 * MIB, help="of the dataset (default: 4G)")
    add("--chunk", type=byte_count, default=MIB, help="the size of a chunk (default: 1M)")
    add("--field", choices=fields.real_names(), help="one in $H5ZFP_TEST_DATA/fields (default: turb_wmag_3d_f32)")
    add("--runs", type=positive, default=5, help="timed runs after the first (default: 5)")
    return parser.parse_args()


def main() -> None:
    options, start = parse_arguments(), time.monotonic()
    name, field = fields.for_benchmark(options.field)
    print(f"{name}, mirror-tiled to {size_text(options.size)}; {ALL_CORES} cores; HDF5 {h5py.version.hdf5_version}")
    if problem := gpu_problem():
        print(f"The rows that need a GPU are left out: {problem}")
    wanted = [name for name in options.rows if not (problem and name in GPU_ROWS)]

    speeds, memory, runs = [], [], options.runs
    with tempfile.TemporaryDirectory(prefix="h5zfp-bench-") as folder, processes(ALL_CORES) as pool:

        def made(mode: str, chunk: int | None) -> Reference:
            return Reference.make(pool, Path(folder, "reference.h5"), field, mode, options.size, chunk)

        for mode in options.modes:
            if set(wanted) - {"automatic", "plane"}:
                reference = made(mode, options.chunk)
            if "device" in wanted:
                speeds.append(read_row("read to the GPU", reference, runs, 300, "auto", "cuda"))
            if "host" in wanted:
                speeds.append(read_row("read to NumPy", reference, runs, 50, "auto", "cpu"))
            if "cpu" in wanted:
                speeds.append(read_row("read to NumPy, CPU alone", reference, runs, 35, "cpu", "cpu"))
            if "write" in wanted:
                speeds.append(write_row(reference, runs))
            if "memory" in wanted:
                paths = [reference.path, reference.repeated(10)]
                for device in ["cpu"] if problem else ["cpu", "cuda"]:
                    for path in paths:
                        memory += in_fresh_process(memory_rows, reference, path, device)
            if "automatic" in wanted:
                speeds.append(read_row("read to the GPU, h5py's chunks", made(mode, None), runs, 100, "auto", "cuda"))
            if "plane" in wanted and mode == "rate":
                speeds += in_fresh_process(plane_rows, made(mode, min(8 * MIB, options.size)), runs)

    if speeds:
        show("GB/s. The limit is the speed at which all cores read the file, times the compression ratio.", speeds)
    if memory:
        show("Extra memory at its peak, in MiB.", memory)
    print(f"\nThat took {time.monotonic() - start:.0f} s.")
    if any(cells["bits"] == "DIFFER" for cells in speeds + memory):
        sys.exit("Some results differ from H5Z-ZFP's")


if __name__ == "__main__":
    main()
