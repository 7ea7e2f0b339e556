"""Measures the three ways to spend a tolerance beside H5Z-ZFP and other compressors, through h5py on one core.

Each float field of rank 2 to 4 is one chunk, in a file in memory, and each bound is a share of its range. Sizes are
over H5Z-ZFP's, errors over the bound, and speeds are how many times as fast as H5Z-ZFP, by the best CPU time. H5Z-ZFP
reads the quantized and the clean tight files for their errors. "deflate" stores the quantized values with shuffle and
gzip, and the other compressors have hdf5plugin's defaults. Masked fields are measured against h5zfp's transform, since
H5Z-ZFP, SZ3 and SPERR do not keep their masks.
"""

import argparse
import contextlib
import io
import itertools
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

STOCK, PLAIN, QUANTIZED, TIGHT, DEFLATE = "H5Z-ZFP", "transform", "quantized", "tight", "deflate"
COMPRESSIONS: dict[str, Callable[[float], Any]] = {
    STOCK: lambda bound: h5zfp.Zfp(accuracy=bound),
    PLAIN: lambda bound: h5zfp.Zfp(accuracy=bound, quantize=False),
    QUANTIZED: lambda bound: h5zfp.Zfp(accuracy=bound, quantize=True),
    TIGHT: lambda bound: h5zfp.Zfp(accuracy=bound, tight=True),
    DEFLATE: lambda bound: {"compression": "gzip", "shuffle": True},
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


def masked_fields() -> Iterator[tuple[str, np.ma.MaskedArray]]:
    """The real field with land, and each other field under a coast that covers a third of it."""
    for name in (name for name in fields.real_names() if "fill" in name):
        yield name, np.ma.masked_equal(fields.real(name), fields.real(name).max())
    for (name, field), fill in zip(float_fields(), itertools.cycle([np.nan, -9999, fields.NETCDF_FILL])):
        relief = fields.smooth(field.shape[-2:], seed=1)
        land = np.broadcast_to(relief > np.quantile(relief, 2 / 3), field.shape)
        yield name, np.ma.array(np.where(land, field.dtype.type(fill), field), mask=land, fill_value=fill)


def filter_of(contender: str) -> contextlib.AbstractContextManager[None]:
    return stock.registered() if contender == STOCK else contextlib.nullcontext()


def run(contender: str, field: np.ndarray, bound: float, result: Result) -> io.BytesIO:
    """Writes and reads the field once, keeps the times if they are the best, and returns the file."""
    fill = field.fill_value if np.ma.isMaskedArray(field) else None
    field = np.ma.getdata(field)
    # SPERR takes no fourth axis, so it gets the first two as one.
    values = field.reshape(-1, *field.shape[2:]) if contender == "SPERR" and field.ndim == 4 else field
    image = io.BytesIO()
    with filter_of(contender):
        with h5py.File(image, "w", rdcc_nbytes=0) as file:
            options = {"chunks": values.shape, "fillvalue": fill, **COMPRESSIONS[contender](bound)}
            dataset = file.create_dataset("v", values.shape, values.dtype, **options)
            start = time.process_time()
            dataset[...] = h5zfp.quantize(values, accuracy=bound, missing=fill) if contender == DEFLATE else values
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
        is_masked = np.ma.isMaskedArray(field)
        by_stock = contender == QUANTIZED or (contender in (STOCK, TIGHT) and not is_masked)
        read = (stock.read(image) if by_stock else files.read(image)).reshape(field.shape)
        land = np.ma.getmaskarray(field)
        assert files.same_bits(read[land], np.ma.getdata(field)[land])
        errors = (read[~land].astype("f8") - np.ma.getdata(field)[~land]) / bound
        result.size = sum(map(len, files.whole_chunks(image)))
        result.max_error, result.rms_error = float(np.abs(errors).max()), float(np.sqrt(np.mean(errors**2)))
    return case


def print_case(name: str, share: float, case: Case) -> None:
    first, *others = case.values()
    sizes = "".join(f"{result.size / first.size:10.3f}" for result in others)
    plain, quantized = case[PLAIN], case[QUANTIZED]
    writing, reading = plain.write_seconds / quantized.write_seconds, plain.read_seconds / quantized.read_seconds
    print(f"{name:22}{share:7.0e}{sizes}{writing:13.2f} {reading:.2f}", flush=True)


def print_summary(cases: list[Case]) -> None:
    def spread(ratios: list[float]) -> str:
        return f"{statistics.geometric_mean(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"

    print(f"\nGeometric means of {len(cases)} cases, with the least and the most\n")
    print("| | Size | Largest error | RMS error | Writing | Reading |\n|---|---|---|---|---|---|")
    for contender in cases[0]:
        pairs = [(case[contender], next(iter(case.values()))) for case in cases]
        columns = [
            spread([own.size / theirs.size for own, theirs in pairs]),
            f"{max(own.max_error for own, _ in pairs):.5f}",
            spread([own.rms_error for own, _ in pairs]),
            spread([theirs.write_seconds / own.write_seconds for own, theirs in pairs]),
            spread([theirs.read_seconds / own.read_seconds for own, theirs in pairs]),
        ]
        print("|", " | ".join([contender, *columns]), "|")


def compare(named_fields: Iterator[tuple[str, np.ndarray]], contenders: list[str], runs: int) -> None:
    """Prints each case and their means, over the first contender."""
    titles = "".join(f"{contender:>10}" for contender in contenders[1:])
    print(f"\n{'field':22}{'bound':>7}{titles}   quantized over the transform: speed of writing, of reading")
    cases = []
    for name, field in named_fields:
        for share in SHARES:
            cases.append(measure(field, share * (float(field.max()) - float(field.min())), contenders, runs))
            print_case(name, share, cases[-1])
    print_summary(cases)
    if any(case[contender].max_error > 1 for case in cases for contender in (PLAIN, QUANTIZED, TIGHT)):
        sys.exit("a ZFP file was read outside its bound")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--runs", type=int, default=3, choices=range(1, 100), metavar="N", help="times to run each")
    parser.add_argument("--zfp-only", action="store_true", help="leave out deflate, SZ3 and SPERR")
    options = parser.parse_args()
    os.environ["H5ZFP_LOG"] = "off"
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    h5zfp.set_backend("cpu")

    ours = [PLAIN, QUANTIZED, TIGHT]
    compare(float_fields(), [STOCK, *ours] if options.zfp_only else list(COMPRESSIONS), options.runs)
    compare(masked_fields(), ours if options.zfp_only else [*ours, DEFLATE], options.runs)


if __name__ == "__main__":
    main()
