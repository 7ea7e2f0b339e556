"""Times whole-dataset reads and writes through h5py, beside H5Z-ZFP and a filter that does nothing (the ceiling).

Speeds are GB/s of values, with the files in the page cache, and include HDF5 and any transfer to and from the GPU.
Each contender has a fresh process for each number of cores, and they take turns so that they meet the same machine.
Reads are of H5Z-ZFP's file; the values read and the chunks written are compared with H5Z-ZFP's, bit for bit. H5Z-ZFP is
timed on 16 MiB, or on one chunk if that is more.
"""

import argparse
import contextlib
import itertools
import multiprocessing
import os
import re
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import timing
from timing import CEILING, STOCK, Case, Result, fields

KIB, MIB = 1 << 10, 1 << 20
ALL_CORES = len(os.sched_getaffinity(0))
# Small chunks are slow, and this many show their speed as well as more would.
MOST_CHUNKS = 512
BACKENDS, OPERATIONS, LOSSY = ["cpu", "gpu", "auto"], ["read", "write"], ["rate", "accuracy"]


@dataclass(frozen=True)
class Table:
    title: str
    backends: list[str]
    cores: list[int]
    chunks: list[int]
    operations: list[str]
    modes: list[str]
    size: int = 256 * MIB
    goal: tuple[list[str], dict[str, float]] | None = None
    """The contenders whose best the last backend is held against, and the least ratio for each mode."""
    peers: tuple[str, ...] = (STOCK, CEILING)

    def cases(self, folder: Path) -> list[Case]:
        pairs = itertools.product(sorted(self.chunks), self.modes)
        return [Case(folder, mode, max(chunk, min(self.size, MOST_CHUNKS * chunk)), chunk) for chunk, mode in pairs]


TARGETS = {
    "gpu": Table(
        "The GPU on two cores", ["gpu"], [2], [MIB], ["read"], LOSSY, goal=([STOCK], {"rate": 6, "accuracy": 3.5})
    ),
    "core": Table("One core", ["cpu"], [1], [MIB], ["read"], LOSSY, goal=([STOCK], dict.fromkeys(LOSSY, 3.5))),
    "cores": Table(
        "All cores",
        ["cpu"],
        [ALL_CORES],
        [MIB, 8 * MIB],
        OPERATIONS,
        LOSSY,
        128 * MIB,
        goal=([CEILING], dict.fromkeys(LOSSY, 0.75)),
    ),
    "auto": Table(
        "The router",
        BACKENDS,
        [1, ALL_CORES],
        [16 * KIB, 128 * KIB, MIB, 8 * MIB, 64 * MIB],
        OPERATIONS,
        LOSSY,
        32 * MIB,
        (["cpu", "gpu"], dict.fromkeys(LOSSY, 0.9)),
        peers=(),
    ),
}


def processes(count: int) -> ProcessPoolExecutor:
    return ProcessPoolExecutor(count, multiprocessing.get_context("spawn"))


def in_fresh_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with processes(1) as process:
        return process.submit(function, *arguments).result()


def size_text(size: int) -> str:
    return f"{size // MIB} MiB" if size >= MIB else f"{size // KIB} KiB"


def row(table: Table, case: Case, results: dict[str, Result]) -> dict[str, str]:
    speeds = {name: result.speed for name, result in results.items()}
    cells = {name: f"{speeds[name]:.2f}" for name in speeds}
    for name in table.backends if table.peers else []:
        cells[name] += f" ({speeds[name] / speeds[STOCK]:.1f}x, {speeds[name] / speeds[CEILING]:.0%})"
    # Even a forced GPU leaves some chunks to the CPU's encoder.
    cells["on GPU"] = ", ".join(f"{results[name].gpu_share:.0%}" for name in table.backends)
    cells["bits"] = (
        ", ".join(f"{name} DIFFERS" for name, result in results.items() if not result.same_as_stock) or "same"
    )
    if table.goal:
        rivals, least = table.goal[0], table.goal[1][case.mode]
        ratio = speeds[table.backends[-1]] / max(speeds[name] for name in rivals if name in speeds)
        cells["target"] = f"{ratio:.2f} of {least}: {'met' if ratio >= least else 'MISSED'}"
    return cells


def race(table: Table, folder: Path, cores: int, runs: int, has_gpu: bool) -> Iterator[dict[str, str]]:
    with contextlib.ExitStack() as stack:
        contenders = {name: stack.enter_context(processes(1)) for name in [*table.peers, *table.backends]}

        def together(step: str, argument: Case | str) -> dict[str, Any]:
            futures = {name: process.submit(timing.step, step, argument) for name, process in contenders.items()}
            return {name: future.result() for name, future in futures.items()}

        for future in [process.submit(timing.become, name, cores, has_gpu) for name, process in contenders.items()]:
            future.result()
        for case in table.cases(folder):
            together("load", case)
            for operation in table.operations:
                for step, process in itertools.product(["warm_up"] + ["run"] * runs, contenders.values()):
                    process.submit(timing.step, step, operation).result()
                conditions = {"cores": str(cores), "": operation, "mode": case.mode}
                conditions |= {"chunk": size_text(case.chunk), "data": size_text(case.size)}
                yield conditions | row(table, case, together("result", operation))


def show(title: str, rows: list[dict[str, str]]) -> None:
    print(f"\n{title}\n")
    widths = {name: max(len(name), *(len(cells[name]) for cells in rows)) for name in rows[0]}
    for cells in [{name: name for name in widths}, {name: "-" * width for name, width in widths.items()}, *rows]:
        print("|", " | ".join(cells[name].ljust(width) for name, width in widths.items()), "|", flush=True)


def run_table(table: Table, folder: Path, runs: int, has_gpu: bool) -> bool:
    """Prints the table, and says whether all results were H5Z-ZFP's."""
    counts = sorted({min(cores, ALL_CORES) for cores in table.cores})
    rows = [cells for cores in counts for cells in race(table, folder, cores, runs, has_gpu)]
    ratios = " (times H5Z-ZFP, share of the ceiling)" if table.peers else ""
    against = f"; target: {table.backends[-1]} / {' or '.join(table.goal[0])}" if table.goal else ""
    show(f"{table.title}: GB/s{ratios}{against}", sorted(rows, key=lambda cells: (int(cells["cores"]), cells[""])))
    return all(cells["bits"] == "same" for cells in rows)


def byte_count(text: str) -> int:
    found = re.fullmatch(r"(\d+) ?([KMG])(IB)?", text.upper())
    size = int(found[1]) << {"K": 10, "M": 20, "G": 30}[found[2]] if found else 0
    if size.bit_count() != 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a power of two such as 16K, 8M or 1G")
    return size


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is not 1 or more")
    return int(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("--targets", nargs="*", choices=list(TARGETS), help="run these tables, or all, in place of the options below")
    add("--backends", nargs="+", choices=BACKENDS, default=BACKENDS)
    add("--cores", nargs="+", type=positive, default=[ALL_CORES], help="numbers of cores to pin to (default: all)")
    add("--chunks", nargs="+", type=byte_count, default=[MIB], help="chunk sizes, such as 16K 1M 64M (default: 1M)")
    add("--operations", nargs="+", choices=OPERATIONS, default=OPERATIONS)
    add("--modes", nargs="+", choices=[*LOSSY, "reversible"], default=LOSSY, help="rate 8; accuracy 1e-3 of the range")
    add("--size", type=byte_count, default=256 * MIB, help=f"of a dataset, up to {MOST_CHUNKS} chunks (default: 256M)")
    add("--field", choices=fields.real_names(), help="one in $H5ZFP_TEST_DATA/fields (default: turb_wmag_3d_f32)")
    add("--runs", type=positive, default=5, help="timed runs, of which the best counts (default: 5)")
    return parser.parse_args()


def main() -> None:
    options, start = parse_arguments(), time.monotonic()
    if not timing.CEILING_LIBRARY.exists():
        sys.exit(f"{timing.CEILING_LIBRARY} is missing; `make build` builds it")
    if options.targets is None:
        chosen = ("backends", "cores", "chunks", "operations", "modes", "size")
        tables = [Table("h5py", **{name: getattr(options, name) for name in chosen})]
    else:
        tables = [TARGETS[name] for name in options.targets or TARGETS]
    name, field = fields.for_benchmark(options.field)
    print(f"{name}, mirror-tiled; h5py {h5py.__version__}, HDF5 {h5py.version.hdf5_version}; best of {options.runs}")

    with tempfile.TemporaryDirectory(prefix="h5zfp-bench-") as temporary:
        folder = Path(temporary)
        if problem := in_fresh_process(timing.gpu_problem, folder):
            print(f"The backend gpu is left out: {problem}")
            tables = [replace(table, backends=[name for name in table.backends if name != "gpu"]) for table in tables]
            tables = [table for table in tables if table.backends] or sys.exit("No backend is left to time")
        cases = {case for table in tables for case in table.cases(folder)}
        shape = fields.box(max(case.size for case in cases) // field.itemsize, field.ndim)
        np.save(folder / "field.npy", field)
        np.save(folder / "tiled.npy", fields.mirror_tiled(field, shape))
        with processes(min(ALL_CORES, len(cases))) as pool:
            list(pool.map(timing.make_reference, cases))
        all_same = [run_table(table, folder, options.runs, not problem) for table in tables]
    print(f"\nThat took {time.monotonic() - start:.0f} s.")
    if not all(all_same):
        sys.exit("Some results differ from H5Z-ZFP's")


if __name__ == "__main__":
    main()
