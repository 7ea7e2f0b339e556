"""Measures tight accuracy beside plain accuracy, H5Z-ZFP, SZ3 and SPERR, through h5py on one core.

Each float field of rank 2 to 4 is one chunk, in a file in memory, and each bound is a share of its range. Sizes are
over H5Z-ZFP's, errors over the bound, and speeds are how many times as fast as H5Z-ZFP, by the best CPU time. H5Z-ZFP
reads the tight files for their errors. The other compressors have hdf5plugin's defaults.
"""

import argparse
import contextlib
import io
import math
import os
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import hdf5plugin
import numpy as np

import h5zfp

sys.path.append(str(Path(__file__).resolve().parents[1]))
from h5tests.support import fields, files, stock

STOCK, PLAIN, TIGHT = "H5Z-ZFP", "plain", "tight"
COMPRESSIONS: dict[str, Callable[[float], Any]] = {
    STOCK: lambda bound: h5zfp.Zfp(accuracy=bound),
    PLAIN: lambda bound: h5zfp.Zfp(accuracy=bound),
    TIGHT: lambda bound: h5zfp.Zfp(accuracy=bound, tight=True),
    "SZ3": lambda bound: hdf5plugin.SZ3(absolute=bound),
    "SPERR": lambda bound: hdf5plugin.Sperr(absolute=bound),
}
SHARES = [1e-2, 1e-3, 1e-4]


@dataclass
class Result:
    size: int = 0
    max_error: float = 0.0
    rms_error: float = 0.0
    write_seconds: float = math.inf
    read_seconds: float = math.inf


Case = dict[str, Result]


def float_fields() -> Iterator[tuple[str, np.ndarray]]:
    """The fields that every contender can take, which leaves out any with fill values."""
    if not fields.DATA:
        yield "generated", fields.smooth((32, 48, 48))
    for name in fields.real_names():
        field = fields.real(name)
        if field.dtype.kind == "f" and 2 <= field.ndim <= 4 and "fill" not in name:
            yield name, field


def filter_of(contender: str) -> contextlib.AbstractContextManager[None]:
    return stock.registered() if contender == STOCK else contextlib.nullcontext()


def run(contender: str, field: np.ndarray, bound: float, result: Result) -> io.BytesIO:
    """Writes and reads the field once, keeps the times if they are the best, and returns the file."""
    # SPERR takes no fourth axis, so it gets the first two as one.
    values = field.reshape(-1, *field.shape[2:]) if contender == "SPERR" and field.ndim == 4 else field
    image = io.BytesIO()
    with filter_of(contender):
        with h5py.File(image, "w", rdcc_nbytes=0) as file:
            compression = COMPRESSIONS[contender](bound)
            dataset = file.create_dataset("v", values.shape, values.dtype, chunks=values.shape, **compression)
            start = time.process_time()
            dataset[...] = values
            file.flush()
            result.write_seconds = min(result.write_seconds, time.process_time() - start)
        with h5py.File(image) as file:
            dataset, read = file["v"], np.ones_like(values)
            start = time.process_time()
            dataset.read_direct(read)
            result.read_seconds = min(result.read_seconds, time.process_time() - start)
    return image


def measure(field: np.ndarray, bound: float, contenders: list[str], runs: int) -> Case:
    case = {contender: Result() for contender in contenders}
    # The contenders take turns, so that they meet the same machine.
    for _ in range(runs):
        images = {contender: run(contender, field, bound, result) for contender, result in case.items()}
    for contender, result in case.items():
        image = images[contender]
        read = stock.read(image) if contender in (STOCK, TIGHT) else files.read(image)
        errors = (read.reshape(field.shape).astype("f8") - field) / bound
        result.size = sum(map(len, files.stored_chunks(image)))
        result.max_error, result.rms_error = float(np.abs(errors).max()), float(np.sqrt(np.mean(errors**2)))
    return case


def print_case(name: str, share: float, case: Case) -> None:
    theirs, tight = case[STOCK], case[TIGHT]
    sizes = "".join(f"{result.size / theirs.size:8.3f}" for contender, result in case.items() if contender != STOCK)
    writing, reading = theirs.write_seconds / tight.write_seconds, case[PLAIN].read_seconds / tight.read_seconds
    print(f"{name:22}{share:7.0e}{sizes}{tight.max_error:13.5f}{writing:13.2f}{reading:15.2f}", flush=True)


def print_summary(cases: list[Case]) -> None:
    def spread(ratios: list[float]) -> str:
        return f"{statistics.geometric_mean(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"

    print(f"\nGeometric means of {len(cases)} cases, with the least and the most\n")
    print("| | Size | Largest error | RMS error | Writing | Reading |\n|---|---|---|---|---|---|")
    for contender in cases[0]:
        pairs = [(case[contender], case[STOCK]) for case in cases]
        columns = [
            spread([own.size / theirs.size for own, theirs in pairs]),
            f"{max(own.max_error for own, _ in pairs):.5f}",
            spread([own.rms_error for own, _ in pairs]),
            spread([theirs.write_seconds / own.write_seconds for own, theirs in pairs]),
            spread([theirs.read_seconds / own.read_seconds for own, theirs in pairs]),
        ]
        print("|", " | ".join([contender, *columns]), "|")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--runs", type=int, default=3, choices=range(1, 100), metavar="N", help="times to run each")
    parser.add_argument("--zfp-only", action="store_true", help="leave out SZ3 and SPERR")
    options = parser.parse_args()
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    h5zfp.set_backend("cpu")

    contenders = [STOCK, PLAIN, TIGHT] if options.zfp_only else list(COMPRESSIONS)
    titles = "".join(f"{contender:>8}" for contender in contenders[1:])
    print(f"{'field':22}{'bound':>7}{titles}{'tight error':>13}{'tight write':>13}{'read vs plain':>15}")
    cases = []
    for name, field in float_fields():
        for share in SHARES:
            cases.append(measure(field, share * (float(field.max()) - float(field.min())), contenders, options.runs))
            print_case(name, share, cases[-1])
    print_summary(cases)
    if any(case[TIGHT].max_error > 1 for case in cases):
        sys.exit("H5Z-ZFP read a tight file outside its bound")


if __name__ == "__main__":
    main()
