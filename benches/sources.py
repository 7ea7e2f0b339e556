"""Times a `Reader` on lists of channels, file objects, virtual datasets and a server, and one that does not wait.

The files are in the page cache, in accuracy mode, and the server is a process on this machine that answers each request
after 30 ms. A figure is the median of the runs after a first. Every result is compared with what h5py reads.
"""

import argparse
import contextlib
import multiprocessing
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import fsspec
import h5py
import numpy as np

# These put the project's root on the path, for the tests' helpers.
from direct import gpu_problem, timed
from filter import MIB, byte_count, show

import h5zfp
from h5tests.support import fields, files, server, stock

Row = dict[str, str]
LATENCY = 0.03
CHUNK, CROP, CROPS, RUNS = (64, 64, 64), (64, 64, 64), 64, 9


def median(call: Callable[[], Any], runs: int = RUNS) -> tuple[float, Any]:
    seconds, result = timed(call, runs)
    return statistics.median(seconds[1:]), result


def row(work: str, seconds: float, peer: str, peer_seconds: float, same: bool) -> Row:
    times = {"ms": f"{1e3 * seconds:.2f}", "beside": peer, "its ms": f"{1e3 * peer_seconds:.2f}"}
    return {"": work, **times, "ratio": f"{seconds / peer_seconds:.3g}", "bits": "same" if same else "DIFFER"}


def write(path: Path, field: np.ndarray, shape: tuple[int, ...], chunks: tuple[int, ...]) -> np.ndarray:
    """Stores the field, tiled to this shape, and gives what h5py reads."""
    with h5py.File(path, "w") as file:
        compression = h5zfp.Zfp(**fields.zfp_arguments(field, "accuracy"))
        dataset = file.create_dataset("v", shape, field.dtype, chunks=chunks, compression=compression)
        h5zfp.write(dataset, fields.mirror_tiled(field, shape))
    return files.read(path)


class Crops:
    def __init__(self, values: np.ndarray, shape: tuple[int, ...] = CROP) -> None:
        self.starts = np.random.default_rng(0).integers(0, np.subtract(values.shape, shape) + 1, (CROPS, values.ndim))
        self.expected = np.stack([values[tuple(map(slice, start, start + shape))] for start in self.starts])
        self.shape, self.batch = shape, np.ones_like(self.expected)

    def read(self, reader: h5zfp.Reader) -> None:
        reader.crops(self.starts, self.shape, out=self.batch)

    def are_right(self) -> bool:
        """Asks for the next read to prove itself again."""
        same = files.same_bits(self.batch, self.expected)
        self.batch[...] = 1
        return same


def local_rows(path: Path, values: np.ndarray) -> Iterator[Row]:
    layout, half = h5py.VirtualLayout(values.shape, values.dtype), len(values) // 2
    source = h5py.VirtualSource(path.name, "v", values.shape)
    layout[:half], layout[half:] = source[:half], source[half:]
    with h5py.File(path.with_name("virtual.h5"), "w") as file:
        file.create_virtual_dataset("v", layout)
    crops, by_path = Crops(values), h5zfp.Reader.open(path, "v")
    with fsspec.open(path) as stream:
        others = {"a file object": h5zfp.Reader(h5py.File(stream)["v"])}
    others["a virtual dataset"] = h5zfp.Reader.open(path.with_name("virtual.h5"), "v")
    for name, reader in others.items():
        peer = median(lambda: crops.read(by_path))[0]
        crops.are_right()
        seconds = median(lambda reader=reader: crops.read(reader))[0]
        yield row(f"{CROPS} crops from {name}", seconds, "from a path", peer, crops.are_right())


def serve(folder: Path, urls: Any) -> None:
    with server.Server(folder) as own:
        own.latency = LATENCY
        urls.put(own.url)
        own.serve_forever()


@contextlib.contextmanager
def served(path: Path) -> Iterator[str]:
    context = multiprocessing.get_context("spawn")
    urls = context.SimpleQueue()
    process = context.Process(target=serve, args=(path.parent, urls), daemon=True)
    process.start()
    try:
        yield f"{urls.get()}/{path.name}"
    finally:
        process.terminate()


def remote_rows(url: str, values: np.ndarray) -> Iterator[Row]:
    def crop_row(side: int, state: str, readers: list[h5zfp.Reader]) -> Row:
        crops, in_turn = Crops(values, (side,) * 3), iter(readers)
        seconds = median(lambda: crops.read(next(in_turn)), len(readers) - 1)[0]
        return row(f"{CROPS} crops of {side} over HTTP, {state}", seconds, "a round trip", LATENCY, crops.are_right())

    for side in (32, 64):
        yield crop_row(side, "listed", [h5zfp.Reader.open(url, "v") for _ in range(4)])
        yield crop_row(side, "checked", [h5zfp.Reader.open(url, "v")] * 4)

    def by_stock() -> np.ndarray:
        with stock.registered(), fsspec.open(url) as stream:
            return files.read(stream)

    seconds, found = median(lambda: h5zfp.Reader.open(url, "v")[...], 3)
    peer = median(by_stock, 1)[0]
    yield row("all of it over HTTP, from opening", seconds, "H5Z-ZFP on fsspec", peer, files.same_bits(found, values))


def gpu_rows(path: Path, field: np.ndarray, values: np.ndarray) -> Iterator[Row]:
    import torch

    weather = write(path.with_name("weather.h5"), field[None], (2, 24, 721, 1440), (1, 1, 721, 1440))
    reader, channels = h5zfp.Reader.open(path.with_name("weather.h5"), "v"), [0, 2, 3, 7, 11, 12, 17, 23]
    sample = torch.empty((8, 721, 1440), device="cuda")
    peer = median(lambda: reader.read(np.s_[1, :8], out=sample), 50)[0]
    seconds = median(lambda: reader.read((1, channels), out=sample), 50)[0]
    same = files.same_bits(sample.cpu().numpy(), weather[1, channels])
    yield row("8 of 24 channels to the GPU, by a list", seconds, "by a slice", peer, same)

    crops, reader = Crops(values), h5zfp.Reader.open(path, "v", keep="cuda")
    batch = torch.empty(crops.expected.shape, device="cuda")

    def behind_a_busy_stream(wait: bool) -> float:
        batch.zero_()
        torch.cuda._sleep(10**8)
        start = time.perf_counter()
        reader.crops(crops.starts, CROP, out=batch, wait=wait)
        return time.perf_counter() - start

    peer, seconds = (statistics.median(behind_a_busy_stream(wait) for _ in range(RUNS)) for wait in (True, False))
    same = files.same_bits(batch.cpu().numpy(), crops.expected)
    yield row("the host's time behind a busy stream, wait=False", seconds, "wait=True", peer, same)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--size", type=byte_count, default=256 * MIB, help="of the dataset (default: 256M)")
    options = parser.parse_args()
    name, field = fields.for_benchmark(None)
    with tempfile.TemporaryDirectory(prefix="h5zfp-bench-") as folder:
        path = Path(folder, "field.h5")
        h5zfp.set_backend("cpu")
        values = write(path, field, fields.box(options.size // field.itemsize, 3), CHUNK)
        rows = list(local_rows(path, values))
        with served(path) as url:
            rows += remote_rows(url, values)
        h5zfp.set_backend("auto")
        if problem := gpu_problem():
            print(f"The rows that need a GPU are left out: {problem}")
        else:
            rows += gpu_rows(path, field, values)
    show(f"{name}, mirror-tiled to {options.size // MIB} MiB.", rows)
    if any(cells["bits"] == "DIFFER" for cells in rows):
        sys.exit("Some results differ from h5py's")


if __name__ == "__main__":
    main()
