"""Packs the tests and benchmarks for a machine that has only Python, with h5py, NumPy and pytest."""

import argparse
import json
import shutil
import subprocess
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1]))
from h5tests.support import fields, stock

ROOT = Path(__file__).resolve().parents[1]
MOST_BYTES = 60 << 20


def copy(source: Path, target: Path) -> None:
    """Copies a file without its permissions, so that a read-only source leaves a pack that can be deleted."""
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, target)


def add_rust_executables(pack: Path) -> None:
    """Puts them in `bin/test` and `bin/bench`, under their targets' names."""
    command = ["cargo", "test", "--release", "--locked", "--no-run", "--tests", "--benches"]
    messages = subprocess.check_output([*command, "--message-format=json-render-diagnostics"], cwd=ROOT, text=True)
    for message in map(json.loads, messages.splitlines()):
        if not (message.get("executable") and message["profile"]["test"]):
            continue
        target = message["target"]
        if target["test"] or "bench" in target["kind"]:
            folder = pack / "bin" / ("bench" if "bench" in target["kind"] else "test")
            folder.mkdir(parents=True, exist_ok=True)
            subprocess.run(["strip", "-o", folder / target["name"], message["executable"]], check=True)


def add_python_packages(pack: Path, wheel: Path, version: str) -> None:
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-compile", "--only-binary=:all:", "--no-deps"]
    # Bindings that maturin has generated need only cffi's compiled module, and not its C parser.
    packages = [str(wheel), "cffi", "tqdm"]
    subprocess.run([*install, "--python-version", version, "--target", pack / "site", *packages], check=True)
    copy(stock.LIBRARY, pack / "site" / stock.LIBRARY.relative_to(stock.LIBRARY.parents[2]))


def compress(folder: Path) -> None:
    """Swaps it for an archive that `run` unpacks."""
    shutil.make_archive(str(folder), "gztar", folder.parent, folder.name)
    shutil.rmtree(folder)


def add_sources(pack: Path) -> None:
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    wanted = [
        "h5tests",
        ":!h5tests/native",
        "benches/*.py",
        "examples",
        "include",
        "docs",
        "pyproject.toml",
        "README.md",
        "LICENSE",
    ]
    names = subprocess.check_output([*listing, *wanted], cwd=ROOT, text=True).split("\0")
    for name in [*names, "build/libceiling.so", "build/libcuzfp.so"]:
        if (ROOT / name).is_file():
            copy(ROOT / name, pack / name)
    shutil.copy(ROOT / "scripts" / "gpu-run.sh", pack / "run")
    if fields.DATA:
        for path in filter(Path.is_file, fields.DATA.rglob("*")):
            copy(path, pack / "data" / path.relative_to(fields.DATA))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python-version", required=True, help="that of the other machine")
    parser.add_argument("wheel", type=Path)
    parser.add_argument("pack", type=Path, help="a folder that does not exist yet")
    options = parser.parse_args()
    options.pack.mkdir()
    add_rust_executables(options.pack)
    add_python_packages(options.pack, options.wheel, options.python_version)
    compress(options.pack / "bin")
    compress(options.pack / "site")
    add_sources(options.pack)

    size = sum(path.stat().st_size for path in options.pack.rglob("*") if path.is_file())
    print(f"{options.pack} has {size / 2**20:.1f} MiB, {'with' if fields.DATA else 'without'} the real fields")
    if size > MOST_BYTES:
        sys.exit(f"That is more than {MOST_BYTES >> 20} MiB")


if __name__ == "__main__":
    main()
