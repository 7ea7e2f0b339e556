"""Measures what a speed alone hides: CPU time through the filter, a process's first GPU call, and checksums."""

import argparse
import os
import statistics
import tempfile
import time
from functools import partial
from pathlib import Path

import h5py
import numpy as np

# These put the project's root on the path, for the tests' helpers.
from direct import gpu_problem, timed
from filter import ALL_CORES, LOSSY, MIB, byte_count, in_fresh_process, show

import h5zfp
from h5tests.support import cuda, fields, files

Row = dict[str, str]
CHUNKS = (64, 64, 64)
FILTER_BYTES = 256 * MIB
# `auto` starts CUDA in the background, and then tries each route.
AUTO_WARM_UP_SECONDS = 2.5
CHECKSUM_ROUNDS = 11


def through_filter(paths: list[Path], threads: int, backend: str) -> list[tuple[float, float]]:
    """To be run in a fresh process. For each file, the seconds and the CPU seconds of the fastest `dataset[...]`."""
    os.environ.update(H5ZFP_THREADS=str(threads), H5ZFP_BACKEND=backend)

    def once(dataset: h5py.Dataset) -> tuple[float, float]:
        begun, cpu_begun = time.perf_counter(), time.process_time()
        dataset[...]
        return time.perf_counter() - begun, time.process_time() - cpu_begun

    best = []
    for path in paths:
        with h5py.File(path) as file:
            deadline = time.monotonic() + (AUTO_WARM_UP_SECONDS if backend == "auto" else 0)
            while time.monotonic() < deadline:
                once(file["v"])
            best.append(min(once(file["v"]) for _ in range(4)))
    return best


def filter_rows(paths: list[Path]) -> list[Row]:
    cases = [(1, "cpu"), (2, "cpu"), (ALL_CORES, "auto")]
    results = [in_fresh_process(through_filter, paths, *case) for case in cases]
    rows = []
    for (threads, backend), result in zip(cases, results, strict=True):
        for path, (seconds, cpu), (one_seconds, one_cpu) in zip(paths, result, results[0], strict=True):
            conditions = {"threads": str(threads), "backend": backend, "mode": path.stem}
            ratios = {"speed over one thread's": f"{one_seconds / seconds:.2f}", "CPU time": f"{cpu / one_cpu:.2f}"}
            rows.append(conditions | {"GB/s": f"{FILTER_BYTES / seconds / 1e9:.2f}"} | ratios)
    return rows


def first_call(path: Path) -> float:
    """To be run in a fresh process."""
    os.environ["CUDA_CACHE_DISABLE"] = "1"
    with h5py.File(path) as file:
        return timed(lambda: h5zfp.read(file["v"], tuple(map(slice, CHUNKS)), device="cuda"), 0)[0][0]


def checksum_files(folder: Path, values: np.ndarray, compression: h5zfp.Zfp) -> dict[str, Path]:
    paths = {name: folder / f"{name}.h5" for name in ("none", "seals", "fletcher32")}
    for name, path in paths.items():
        with h5py.File(path, "w") as file:
            options = {"chunks": CHUNKS, "fletcher32": name == "fletcher32", **compression}
            dataset = file.create_dataset("v", values.shape, "f4", **options)
            if name != "none":
                h5zfp.write(dataset, values)
    with h5py.File(paths["seals"]) as sealed, h5py.File(paths["none"], "r+") as unsealed:
        for box in sealed["v"].iter_chunks():
            corner = tuple(cut.start for cut in box)
            unsealed["v"].id.write_direct_chunk(corner, files.unsealed(sealed["v"].id.read_direct_chunk(corner)[1]))
    return paths


def checksum_row(title: str, paths: dict[str, Path], out: np.ndarray | cuda.Array) -> Row:
    """The files take turns."""
    datasets = {name: h5py.File(path)["v"] for name, path in paths.items()}
    rounds = [
        {name: timed(partial(h5zfp.read, dataset, out=out), 0)[0][0] for name, dataset in datasets.items()}
        for _ in range(CHECKSUM_ROUNDS)
    ]
    if len({h5zfp.read(dataset, slice(CHUNKS[0])).tobytes() for dataset in datasets.values()}) != 1:
        raise SystemExit("A checksum has changed the values")
    ratios = {name: statistics.median(times["none"] / times[name] for times in rounds) for name in paths}
    return {"": title, "seals": f"{ratios['seals']:.2f}", "seals and fletcher32": f"{ratios['fletcher32']:.2f}"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=byte_count, default=2048 * MIB, help="for checksums (default: 2G)")
    options = parser.parse_args()
    name, field = fields.for_benchmark(None)
    print(f"{name}, mirror-tiled in chunks of 1 MiB; {ALL_CORES} cores")
    modes = {mode: h5zfp.Zfp(**fields.zfp_arguments(field, mode)) for mode in LOSSY}
    with tempfile.TemporaryDirectory(prefix="h5zfp-bench-") as temporary:
        folder, values = Path(temporary), fields.mirror_tiled(field, fields.box(FILTER_BYTES // 4, 3))
        h5zfp.set_backend("cpu")
        paths = [files.write(folder / f"{mode}.h5", values, modes[mode], CHUNKS) for mode in modes]
        show("dataset[...] through the filter.", filter_rows(paths))
        values = fields.mirror_tiled(field, fields.box(options.size // 4, 3))
        checked = checksum_files(folder, values, modes["accuracy"])
        checksums = [checksum_row("to NumPy, CPU alone", checked, values)]
        h5zfp.set_backend("auto")
        if problem := gpu_problem():
            print(f"The rows that need a GPU are left out: {problem}")
        else:
            rows = [{"mode": path.stem, "seconds": f"{in_fresh_process(first_call, path):.2f}"} for path in paths]
            show("A process's first read into GPU memory, with no JIT cache.", rows)
            checksums.append(checksum_row("into GPU memory", checked, cuda.Array(values)))
        show("The speed of a read in accuracy mode, over that with no checksum.", checksums)


if __name__ == "__main__":
    main()
