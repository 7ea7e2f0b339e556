"""Times masked data against the same field with zeros for land, and against H5Z-ZFP.

The ocean is a stack of pop_temp_fill with its land mask, or a generated one if `H5ZFP_TEST_DATA` is not set. Each
figure is the best of several runs, in which the contenders take turns. Land must read back exactly, and the sea within
the tolerance. Speeds are GB/s of values, by CPU time on one core.
"""

import argparse
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import h5py
import numpy as np

# This puts the project's root on the path, for the tests' helpers.
from filter import ALL_CORES, in_fresh_process, positive, show

import h5zfp
from h5tests.support import cuda, fields, files, stock

Row = dict[str, str]
TOLERANCE = 0.01
MODES = {
    "accuracy": h5zfp.Zfp(accuracy=TOLERANCE),
    "quantized": h5zfp.Zfp(accuracy=TOLERANCE, quantize=True),
    "transform": h5zfp.Zfp(accuracy=TOLERANCE, quantize=False),
    "rate": h5zfp.Zfp(rate=16),
}
LANDS = {"zeros": 0.0, "fill": fields.NETCDF_FILL, "NaN": np.nan}
LEVELS = 16
OCEAN_CHUNKS = {"2-D": (1, 1, 384, 320), "3-D": (1, LEVELS, 128, 160), "4-D": (4, 4, 128, 160)}
# Shapes of about 4 MiB, and chunks that leave a ragged edge along every axis.
RAGGED = [
    ((1_000_001,), (250_002,)),
    ((1001, 1002), (256, 256)),
    ((101, 102, 103), (32, 32, 32)),
    ((10, 17, 73, 81), (4, 8, 32, 48)),
]


def ocean(steps: int) -> np.ndarray:
    """Steps by levels of a surface that cools with depth, and drifts with time. Land is NaN."""
    if fields.DATA:
        surface = fields.real("pop_temp_fill_2d_f32")
        surface = np.where(surface == surface.max(), np.nan, surface)
    else:
        relief = fields.smooth((384, 320), seed=1)
        surface = np.where(relief > np.quantile(relief, 0.7), np.nan, fields.smooth((384, 320)) / 4)
    step, level, y, x = np.indices((steps, LEVELS, *surface.shape), "f4", sparse=True)
    return (surface * np.exp(-level / 20) + np.sin(x / 30 + step / 3) * np.cos(y / 40 + level / 5)).astype("f4")


def seconds(call: Callable[[], object]) -> float:
    clock = time.process_time if os.environ["H5ZFP_THREADS"] == "1" else time.perf_counter
    start = clock()
    call()
    return clock() - start


def best_in_turn(runs: int, contenders: dict[str, Callable[[], float]]) -> dict[str, float]:
    rounds = [{name: run() for name, run in contenders.items()} for _ in range(runs)]
    return {name: min(times[name] for times in rounds) for name in contenders}


class Case:
    """The ocean with one kind of land, in a file of its own. Each method gives the seconds that it took."""

    def __init__(self, path: Path, sea: np.ndarray, land: float, mode: str, on_gpu: bool) -> None:
        self.path, self.mode, self.is_land = path, mode, np.isnan(sea)
        self.values = np.where(self.is_land, np.float32(land), sea)
        self.land = land
        self.source = cuda.Array(self.values) if on_gpu else self.values
        self.out = cuda.Array(np.ones_like(sea)) if on_gpu else np.ones_like(sea)

    def write(self, chunks: tuple[int, ...], is_direct: bool) -> float:
        self.path.unlink(missing_ok=True)
        with h5py.File(self.path, "w") as file:
            options = {"chunks": chunks, "fillvalue": self.land, "compression": MODES[self.mode]}
            dataset = file.create_dataset("v", self.values.shape, "f4", **options)
            store = partial(h5zfp.write, dataset) if is_direct else dataset.write_direct
            return seconds(lambda: store(self.source)) + seconds(file.flush)

    def read(self, is_direct: bool) -> float:
        with h5py.File(self.path) as file:
            if is_direct:
                return seconds(lambda: h5zfp.read(file["v"], out=self.out))
            return seconds(lambda: file["v"].read_direct(self.out))

    def check(self) -> None:
        found = self.out if isinstance(self.out, np.ndarray) else cuda.download(self.out)
        assert self.land == 0 or files.same_bits(found[self.is_land], self.values[self.is_land])
        assert np.abs(found - self.values)[~self.is_land].max() <= (0.5 if self.mode == "rate" else TOLERANCE)


def against_zeros(options: argparse.Namespace, cores: int, on_gpu: bool) -> list[Row]:
    os.environ |= {"H5ZFP_THREADS": str(cores), "H5ZFP_LOG": "off"}
    h5zfp.set_backend("auto" if on_gpu else "cpu")
    sea = ocean(options.steps * (4 if cores > 2 else 1))
    routes = {"direct": True} if on_gpu else {"filter": False, "direct": True}
    targets = {"write": 1.6, "read": 1.4 if on_gpu else 1.25}
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        cases = {name: Case(Path(folder, name), sea, land, options.mode, on_gpu) for name, land in LANDS.items()}
        for rank, chunks in OCEAN_CHUNKS.items():
            for route, is_direct in routes.items():
                for operation, arguments in {"write": (chunks, is_direct), "read": (is_direct,)}.items():
                    calls = {name: partial(getattr(case, operation), *arguments) for name, case in cases.items()}
                    times = best_in_turn(options.runs, calls)
                    ratios = {name: times[name] / times["zeros"] for name in ("fill", "NaN")}
                    verdict = "met" if max(ratios.values()) <= targets[operation] else "MISSED"
                    rows.append(
                        {"": f"{operation}, {route}", "chunks": rank}
                        | {"zeros": f"{sea.nbytes / times['zeros'] / 1e9:.3g}"}
                        | {f"time, {name}": f"{ratio:.2f}x" for name, ratio in ratios.items()}
                        | {"target": f"{targets[operation]}x: {verdict}"}
                    )
                for case in cases.values():
                    case.check()
    return rows


def masks(shape: tuple[int, ...]) -> Iterator[tuple[str, np.ndarray]]:
    random = np.random.default_rng(0).random(shape)
    yield "edges alone", np.zeros(shape, bool)
    yield "1% NaN", random < 0.01
    yield "50% NaN", random < 0.5
    yield "ragged coast", sum(np.sin(axis / 3) for axis in np.indices(shape, sparse=True)) > 0.6


def against_stock(options: argparse.Namespace) -> list[Row]:
    os.environ |= {"H5ZFP_THREADS": "1", "H5ZFP_LOG": "off"}
    h5zfp.set_backend("cpu")
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for shape, chunks in RAGGED:
            row = {"rank": str(len(shape))}
            for name, mask in masks(shape):
                values = np.where(mask, np.nan, fields.smooth(shape))

                def write(
                    tool: Callable[..., Path], path: Path, values: np.ndarray = values, chunks: tuple[int, ...] = chunks
                ) -> float:
                    path.unlink(missing_ok=True)
                    return seconds(
                        lambda: tool(path, values, MODES[options.mode], chunks, fillvalue=fields.NETCDF_FILL)
                    )

                ours, theirs = Path(folder, "ours"), Path(folder, "theirs")
                writes = {"ours": partial(write, files.write, ours), "theirs": partial(write, stock.write, theirs)}
                reads = {
                    "ours": partial(seconds, partial(files.read, ours)),
                    "theirs": partial(seconds, partial(stock.read, theirs)),
                }
                times = [best_in_turn(options.runs, calls) for calls in (writes, reads)]
                assert np.array_equal(np.isnan(files.read(ours)), mask)
                row[name] = " / ".join(f"{pair['ours'] / pair['theirs']:.2f}" for pair in times)
            rows.append(row)
    return rows


def main() -> None:
    tables = ["core", "cores", "stock", "gpu"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--tables", nargs="+", choices=tables, default=tables[:-1], help="all but gpu by default")
    parser.add_argument("--mode", choices=MODES, default="accuracy")
    parser.add_argument("--steps", type=positive, default=4, help="of 7.5 MiB each; 4 times as many on over 2 cores")
    parser.add_argument("--runs", type=positive, default=5)
    options = parser.parse_args()
    places = {"core": ("One core", 1), "cores": (f"{ALL_CORES} cores", ALL_CORES), "gpu": ("GPU memory", ALL_CORES)}
    for table in options.tables:
        if table == "stock":
            show("Time over H5Z-ZFP's on one core: write / read", in_fresh_process(against_stock, options))
        else:
            title, cores = places[table]
            show(f"{title}, {options.mode}", in_fresh_process(against_zeros, options, cores, table == "gpu"))
        sys.stdout.flush()


if __name__ == "__main__":
    main()
