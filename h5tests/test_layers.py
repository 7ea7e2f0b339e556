"""The library's modules import each other in one direction, as docs/architecture.md draws it."""

import re

import pytest

from h5tests.support import process

SOURCE = process.ROOT / "src"
# A module may use only those in later layers. Every module may use `error`.
LAYERS = [
    "metno",
    "reader",
    "dataset",
    "hdf5",
    "chunk",
    "engine",
    "cpu gpu",
    "codec",
    "pool array",
    "format",
    "log",
    "settings",
    "platform",
]
DEPTHS = {module: depth for depth, layer in enumerate(LAYERS) for module in layer.split()}


@pytest.mark.skipif(not SOURCE.is_dir(), reason="the GPU pack has no sources")
@pytest.mark.parametrize("module", DEPTHS)
def test_imports_point_down(module):
    files = [*SOURCE.glob(f"{module}.rs"), *SOURCE.glob(f"{module}/**/*.rs")]
    paths = re.findall(r"crate::(\{[^;]*\}|\w+)", "".join(file.read_text() for file in files))
    used = set(re.findall(r"\w+", " ".join(paths))) & set(DEPTHS)
    assert files
    assert {other for other in used - {module} if DEPTHS[other] <= DEPTHS[module]} == set()
