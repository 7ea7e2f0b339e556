"""Times random crops through `h5zfp.Reader`, beside H5Z-ZFP and an uncompressed memory map.

The files are in the page cache, starts are unaligned, and block indices are warm. H5Z-ZFP wrote the chunks, and the
last batch of each row is compared with what it reads. A figure is crops a second, from the median batch.
"""

import argparse
import ctypes
import functools
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import h5py
import numpy as np

# These put the project's root on the path, for the tests' helpers.
from direct import gpu_problem
from filter import ALL_CORES, LOSSY, MIB, byte_count, in_fresh_process, processes, show, size_text
from reference import Reference, value_digests

import h5zfp
from h5tests.support import fields, files, stock

Row = dict[str, str]
Crop = Callable[[np.ndarray], Any]
"""Reads a batch, given its starts."""
SECONDS = 0.5
CHECKED_CROPS = 3
THREADS = 8


def median_seconds(crop: Crop, shape: tuple[int, ...], side: int, count: int) -> tuple[float, np.ndarray, Any]:
    """The time of a batch; and the last one's starts and result."""
    random, seconds, deadline = np.random.default_rng(0), [], time.monotonic() + SECONDS
    while len(seconds) < 3 or time.monotonic() < deadline:
        starts = random.integers(0, np.subtract(shape, side - 1), (count, len(shape)))
        begun = time.perf_counter()
        result = crop(starts)
        seconds.append(time.perf_counter() - begun)
    return statistics.median(seconds[1:]), starts, result


def boxes(starts: np.ndarray, side: int) -> list[tuple[slice, ...]]:
    return [tuple(slice(at, at + side) for at in start) for start in starts.tolist()]


def same_as_stock(path: Path, starts: np.ndarray, side: int, batch: Any) -> str:
    with stock.registered(), h5py.File(path) as file:
        expected = np.stack([file["v"][box] for box in boxes(starts[-CHECKED_CROPS:], side)])
    found = batch[-CHECKED_CROPS:]
    return (
        "same" if files.same_bits(np.asarray(found.cpu() if hasattr(found, "cpu") else found), expected) else "DIFFER"
    )


def warm_reader(path: Path, keep: str | None = None) -> h5zfp.Reader:
    with h5py.File(path) as file:
        reader = h5zfp.Reader(file["v"], keep=keep)
    reader[tuple(slice(None, None, side) for side in reader.chunks)]
    return reader


def batch_row(reference: Reference, raw: Path, side: int, count: int, keep: str | None, device: str) -> Row:
    """Each contender fills the same batch, a tensor if it is on the GPU. The peers use one thread."""
    h5zfp.set_backend("auto" if device == "cuda" else "cpu")
    shape = (side,) * len(reference.shape)
    batch = staged = np.zeros((count, *shape), reference.field.dtype)
    if device == "cuda":
        import torch

        pinned = torch.from_numpy(staged).pin_memory()
        batch, staged = pinned.cuda(), pinned.numpy()

    def peer(source: Any, count: int) -> float:
        def crop(starts: np.ndarray) -> None:
            for place, box in zip(staged, boxes(starts, side), strict=False):
                place[...] = source[box]
            if device == "cuda":
                batch[:count].copy_(pinned[:count])

        return count / median_seconds(crop, reference.shape, side, count)[0]

    with h5py.File(raw) as file:
        offset = file["v"].id.get_offset()
    mapped = peer(np.memmap(raw, reference.field.dtype, "r", offset, reference.shape), count)
    with stock.registered(), h5py.File(reference.path) as file:
        theirs = peer(file["v"], 1)
    with warm_reader(reference.path, keep) as reader:
        seconds, starts, _ = median_seconds(lambda at: reader.crops(at, shape, out=batch), reader.shape, side, count)
    cells = {"": f"{count} crops of {side}, keep={keep}, to {device}", "mode": reference.mode}
    cells |= {"h5zfp": f"{count / seconds:.0f}", "H5Z-ZFP": f"{theirs:.0f}", "memory map": f"{mapped:.0f}"}
    cells["bits"] = same_as_stock(reference.path, starts, side, batch)
    print(*cells.values(), sep="  ", file=sys.stderr)
    return cells


def one_core_rows(reference: Reference, raw: Path) -> list[Row]:
    """To be run in a fresh process."""
    os.environ["H5ZFP_THREADS"] = "1"
    h5zfp.set_backend("cpu")
    reader, dataset, plain = warm_reader(reference.path), h5py.File(reference.path)["v"], h5py.File(raw)["v"]

    def microseconds(read: Callable[[tuple[slice, ...]], Any], side: int) -> float:
        batch = median_seconds(lambda starts: list(map(read, boxes(starts, side))), reader.shape, side, 100)
        return batch[0] * 1e6 / 100

    def on_threads(threads: int, side: int) -> float:
        wanted = boxes(np.random.default_rng(0).integers(0, np.subtract(reader.shape, side), (400, reader.ndim)), side)
        with ThreadPoolExecutor(threads) as pool:
            read_all = functools.partial(pool.map, lambda _: [reader.read(box).size for box in wanted], range(threads))
            return threads / median_seconds(lambda _: list(read_all()), (1,), 1, 1)[0]

    rows = [
        ("a crop of 8, us", microseconds(reader.read, 8), microseconds(plain.__getitem__, 8)),
        ("a point, us", microseconds(reader.read, 1), microseconds(plain.__getitem__, 1)),
        ("a point by h5zfp.read, us", microseconds(lambda box: h5zfp.read(dataset, box), 1), None),
        *(
            (f"{THREADS} threads over one, crops of {side}", on_threads(THREADS, side) / on_threads(1, side), None)
            for side in (32, 64)
        ),
    ]
    return [
        {"": name, "mode": reference.mode, "h5zfp": f"{ours:.1f}", "h5py, contiguous": f"{peer:.1f}" if peer else ""}
        for name, ours, peer in rows
    ]


def whole_row(reference: Reference) -> Row:
    """cuZFP decodes an eighth of the field, at a fixed rate of the same bits per value."""
    import torch

    def speed(call: Callable[[], Any], size: int) -> float:
        return size / 1e9 / median_seconds(lambda _: call(), (1,), 1, 1)[0]

    h5zfp.set_backend("auto")
    values = torch.empty(reference.shape, dtype=getattr(torch, reference.field.dtype.name), device="cuda")
    with warm_reader(reference.path, "cuda") as reader:
        ours = speed(lambda: reader.read(out=values), reference.size)
    same = value_digests(values, reference.slabs[-1:]) == reference.digests[-1:]

    corner = values[tuple(slice(size // 2) for size in values.shape)].contiguous()
    stream, sizes = torch.empty_like(corner), (ctypes.c_uint * 3)(*reversed(corner.shape))
    block_bits = 8 * reference.path.stat().st_size * 4**corner.ndim // values.numel()
    arguments = [
        8 * corner.element_size(),
        sizes,
        block_bits,
        *(ctypes.c_void_p(one.data_ptr()) for one in (corner, stream)),
    ]
    cuzfp = ctypes.CDLL(os.environ["CUZFP"]).cuzfp
    cuzfp(0, *arguments)
    peer = speed(lambda: cuzfp(1, *arguments), corner.numel() * corner.element_size())
    speeds = {"h5zfp": f"{ours:.0f}", "cuZFP": f"{peer:.0f}", "ratio": f"{ours / peer:.2f}"}
    return {"mode": reference.mode, **speeds, "bits": "same" if same else "DIFFER"}


def write_raw(reference: Reference, path: Path) -> Path:
    h5zfp.set_backend("cpu")
    with h5py.File(reference.path) as source, h5py.File(path, "w") as file:
        file["v"] = h5zfp.read(source["v"])
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--modes", nargs="+", choices=LOSSY, default=LOSSY, help="rate 8; accuracy 1e-3 of the range")
    parser.add_argument("--size", type=byte_count, default=4096 * MIB, help="of the dataset (default: 4G)")
    options = parser.parse_args()
    name, field = fields.for_benchmark(None)
    print(f"{name}, mirror-tiled to {size_text(options.size)} in chunks of 1 MiB; {ALL_CORES} cores")
    cases = [(64, 64, None, "cpu"), (64, 64, "cpu", "cpu")]
    if problem := gpu_problem():
        print(f"The rows that need a GPU are left out: {problem}")
    else:
        cases += [(64, 64, None, "cuda"), (64, 64, "cuda", "cuda"), (32, 256, "cuda", "cuda")]

    batches, singles, wholes, raw = [], [], [], None
    with tempfile.TemporaryDirectory(prefix="h5zfp-bench-") as folder, processes(ALL_CORES) as pool:
        for mode in options.modes:
            reference = Reference.make(pool, Path(folder, "reference.h5"), field, mode, options.size, MIB)
            raw = raw or write_raw(reference, Path(folder, "raw.h5"))
            batches += [batch_row(reference, raw, *case) for case in cases]
            singles += in_fresh_process(one_core_rows, reference, raw)
            wholes += [] if problem else [whole_row(reference)]
    show("Crops a second.", batches)
    show("Single crops, with H5ZFP_THREADS=1.", singles)
    if wholes:
        show('The whole dataset with keep="cuda", in GB/s.', wholes)
    if any(cells["bits"] == "DIFFER" for cells in batches + wholes):
        sys.exit("Some results differ from H5Z-ZFP's")


if __name__ == "__main__":
    main()
