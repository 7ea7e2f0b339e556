"""Times `h5zfp repack`, checks included, beside h5repack with H5Z-ZFP, which checks nothing. Then shows how it scales.

The input is a field tiled to one contiguous dataset, in the page cache, and the bound is 1e-3 of its range. h5repack
gets the same chunks, and a buffer that holds the whole dataset, without which it is many times slower. The two take
turns, and the best time of each counts. The field has one sign, so `repack` quantizes it, while H5Z-ZFP
uses the transform. Both copies are held to the bound.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import h5py
import numpy as np

import h5zfp
from h5zfp._advice.chunk_shapes import shape_text
from h5zfp._command.h5repack import zfp_filter

sys.path.append(str(Path(__file__).resolve().parents[1]))
from h5tests.support import fields, files

MIB = 1 << 20
# A small process starts the command, since a child's peak memory counts that of its parent.
MEASURE = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""


def measure(command: list[str | Path], output: Path, **variables: str) -> tuple[float, float]:
    """The seconds and the peak MiB of a command."""
    output.unlink(missing_ok=True)
    os.sync()
    printed = subprocess.check_output([sys.executable, "-c", MEASURE, *command], env=os.environ | variables)
    seconds, memory = map(float, printed.split())
    return seconds, memory


def ours(source: Path, tolerance: float) -> tuple[float, float]:
    target = source.with_name("ours.h5")
    command = [sys.executable, "-m", "h5zfp", "repack", source, target, f"--accuracy={tolerance}"]
    return measure(command, target, H5ZFP_BACKEND="cpu")


def theirs(source: Path, tolerance: float, plugins: str) -> tuple[float, float]:
    target = source.with_name("theirs.h5")
    with h5py.File(source.with_name("ours.h5")) as file:
        layout = f"--layout=CHUNK={shape_text(file['v'].chunks)}"
    command = ["h5repack", f"--filter={zfp_filter(h5zfp.Zfp(accuracy=tolerance).filter_options)}", layout]
    buffer = str(source.stat().st_size // MIB + 1)
    return measure([*command, source, target], target, HDF5_PLUGIN_PATH=plugins, H5TOOLS_BUFSIZE=buffer)


def write_large(path: Path, field: np.ndarray, size: int) -> Path:
    """Stacks copies of the field, tiled to 64 MiB, to `size` bytes."""
    block = fields.mirror_tiled(field, fields.box(64 * MIB // field.itemsize, field.ndim))
    with h5py.File(path, "w") as file:
        dataset = file.create_dataset("v", (size // block.nbytes * len(block), *block.shape[1:]), field.dtype)
        for start in range(0, len(dataset), len(block)):
            dataset[start : start + len(block)] = block
    return path


def write_many(path: Path, field: np.ndarray, count: int) -> Path:
    part = fields.mirror_tiled(field, fields.box((32 << 10) // field.itemsize, field.ndim))
    with h5py.File(path, "w") as file:
        for number in range(count):
            file.create_dataset(f"v{number}", data=part).attrs["units"] = "m"
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("plugins", help="the folder of an H5Z-ZFP plugin that the h5repack on PATH can load")
    parser.add_argument("--field", help="a field of H5ZFP_TEST_DATA; by default, the turbulence")
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    label, field = fields.for_benchmark(options.field)
    tolerance = fields.zfp_arguments(field, "accuracy")["accuracy"]
    print(f"{label}, {len(os.sched_getaffinity(0))} cores")

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        source = write_large(folder / "in.h5", field, 1024 * MIB)
        runs = [(ours(source, tolerance), theirs(source, tolerance, options.plugins)) for _ in range(options.runs)]
        for copy in folder / "ours.h5", folder / "theirs.h5":
            if not (h5zfp.compare(source, copy, accuracy=tolerance)["within_tolerance"] and files.filters(copy)):
                sys.exit(f"{copy.name} is not compressed to within the bound")
        best = [min(column) for column in zip(*runs, strict=True)]
        for contender, (seconds, memory) in zip(["h5zfp repack", "h5repack"], best, strict=True):
            print(f"1 GiB, {contender}: {seconds:.2f} s, {memory:.0f} MiB")
        print(f"{best[1][0] / best[0][0]:.2f} times as fast", flush=True)

        for size in (256, 2560):
            seconds, memory = ours(write_large(source, field, size * MIB), tolerance)
            print(f"{size} MiB: {seconds:.2f} s, {memory:.0f} MiB", flush=True)
        for count in (1_500, 15_000):
            seconds, memory = ours(write_many(source, field, count), tolerance)
            print(f"{count} datasets of 32 KiB: {seconds:.2f} s, {memory:.0f} MiB", flush=True)


if __name__ == "__main__":
    main()
