"""Times one contender's reads and writes through h5py. `filter.py` runs each in a process of its own."""

import ctypes
import math
import os
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np

import h5zfp
from h5zfp._library import last_error

sys.path.append(str(Path(__file__).resolve().parents[1]))
from h5tests.support import fields, files, stock

STOCK, CEILING = "H5Z-ZFP", "ceiling"
CEILING_LIBRARY = Path(__file__).resolve().parents[1] / "build" / "libceiling.so"
CEILING_ID = 400
STOCK_PART_BYTES = 16 << 20
# `auto` starts CUDA in the background, loads kernels for each mode and direction, then tries each route.
CUDA_START_SECONDS, KERNEL_LOAD_SECONDS, TRIAL_CHUNKS = 3.0, 0.5, 10


@dataclass(frozen=True)
class Case:
    """A dataset to read and write."""

    folder: Path
    mode: str
    size: int
    chunk: int

    def path(self, ending: str) -> Path:
        return self.folder / f"{self.mode}-{self.size}-{self.chunk}-{ending}"

    def arguments(self, size: int) -> tuple[np.ndarray, h5zfp.Zfp, tuple[int, ...]]:
        """The field tiled to `size` bytes, its compression, and its chunks."""
        field = np.load(self.folder / "field.npy")
        compression = h5zfp.Zfp(**fields.zfp_arguments(field, self.mode))
        shape, chunks = (fields.box(part // field.itemsize, field.ndim) for part in (size, self.chunk))
        tiled = np.load(self.folder / "tiled.npy", mmap_mode="r")
        return np.array(tiled[tuple(map(slice, shape))]), compression, chunks


@dataclass(frozen=True)
class Result:
    speed: float
    """GB/s of values."""
    gpu_share: float
    same_as_stock: bool


def make_reference(case: Case) -> None:
    """Leaves the file that H5Z-ZFP writes, and the values that it reads from that."""
    stock.register()
    np.save(case.path("stock.npy"), files.read(files.write(case.path("stock.h5"), *case.arguments(case.size))))


def gpu_problem(folder: Path) -> str | None:
    """Why the GPU cannot be used, if it cannot."""
    os.environ["H5ZFP_LOG"] = "off"
    path = files.write(folder / "probe.h5", fields.smooth((16, 16, 16)), h5zfp.Zfp(rate=8))
    h5zfp.set_backend("gpu")
    try:
        files.read(path)
    except OSError:
        return last_error()
    return None


class Job:
    """One contender's reads and writes of one case."""

    def __init__(self, contender: str, case: Case) -> None:
        self.case, self.is_ours = case, contender not in (STOCK, CEILING)
        size = min(case.size, max(STOCK_PART_BYTES, case.chunk)) if contender == STOCK else case.size
        self.values, self.compression, self.chunks = case.arguments(size)
        self.input, self.output = case.path("stock.h5"), case.folder / f"{contender}-output.h5"
        self.options: dict[str, object] = {}
        if contender == CEILING:
            kept = self.input.stat().st_size * case.chunk // case.size
            self.compression, self.options = CEILING_ID, {"compression_opts": (case.chunk, kept)}
            self.write()
            self.input = self.output.replace(case.folder / "ceiling.h5")

    def read(self) -> float:
        self.decoded = None
        with h5py.File(self.input) as file:
            dataset = file["v"]
            part = ... if self.values.shape == dataset.shape else tuple(map(slice, self.values.shape))
            start = time.perf_counter()
            self.decoded = dataset[part]
            return time.perf_counter() - start

    def write(self) -> float:
        self.output.unlink(missing_ok=True)
        start = time.perf_counter()
        files.write(self.output, self.values, self.compression, self.chunks, **self.options)
        return time.perf_counter() - start

    def is_same_as_stock(self, operation: str) -> bool:
        if operation == "read":
            return files.same_bits(self.decoded, np.load(self.case.path("stock.npy"), mmap_mode="r"))
        return files.stored_chunks(self.output) == files.stored_chunks(self.input)


def gpu_bytes() -> int:
    counts = h5zfp.stats()["gpu"]
    return counts["decoded_bytes"] + counts["encoded_bytes"]


class Contender:
    """The one contender of a process, whose steps `filter.py` calls through `step`."""

    def __init__(self, name: str, cores: int, has_gpu: bool) -> None:
        self.name, self.has_gpu = name, has_gpu
        self.warmed: set[tuple[str, str]] = set()
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])
        if name == STOCK:
            stock.register()
        elif name == CEILING:
            stock.register_plugin(ctypes.CDLL(str(CEILING_LIBRARY)))
        else:
            h5zfp.set_backend(name)

    def load(self, case: Case) -> None:
        self.job = Job(self.name, case)

    def warm_up(self, operation: str) -> None:
        case, run = self.job.case, getattr(self.job, operation)
        if self.name == "auto" and self.has_gpu and (case.mode, operation) not in self.warmed:
            deadline = time.monotonic() + (KERNEL_LOAD_SECONDS if self.warmed else CUDA_START_SECONDS)
            while time.monotonic() < deadline:
                run()
            self.warmed.add((case.mode, operation))
        for _ in range({STOCK: 0, "auto": math.ceil(TRIAL_CHUNKS * case.chunk / case.size)}.get(self.name, 1)):
            run()
        self.seconds: list[float] = []
        self.gpu_bytes = gpu_bytes()

    def run(self, operation: str) -> None:
        self.seconds.append(getattr(self.job, operation)())

    def result(self, operation: str) -> Result:
        size = self.job.values.nbytes
        gpu_share = (gpu_bytes() - self.gpu_bytes) / (len(self.seconds) * size)
        same = not self.job.is_ours or self.job.is_same_as_stock(operation)
        return Result(size / min(self.seconds) / 1e9, gpu_share, same)


def become(name: str, cores: int, has_gpu: bool) -> None:
    global contender
    contender = Contender(name, cores, has_gpu)


def step(name: str, argument: Case | str) -> Result | None:
    result: Result | None = getattr(contender, name)(argument)
    return result


contender: Contender
