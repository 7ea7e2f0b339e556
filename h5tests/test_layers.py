"""The library's modules, and the package's, import each other in one direction, as docs/architecture.md draws it."""

import ast
import re
from pathlib import Path

import pytest

import h5zfp
from h5tests.support import process

SOURCE = process.ROOT / "src"
# A module may use only those in later layers. Every module may use `error`.
LAYERS = [
    "metno",
    "access",
    "hdf5",
    "chunk stream",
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


PACKAGE = Path(h5zfp.__file__).parent
PYTHON_LAYERS = ["_command", "_bridges", "_advice", "_access", "_zfp", "_arrays", "_backend", "_plugin", "_library"]


def layers_imported_by(file):
    """The first name, within the package, of each of a module's relative imports."""
    folders = file.relative_to(PACKAGE).parts[:-1]
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.ImportFrom) and node.level > len(folders):
            yield node.module.split(".")[0] if node.module else "__init__"


@pytest.mark.parametrize("layer", PYTHON_LAYERS[1:])
def test_python_imports_point_down(layer):
    files = [*PACKAGE.glob(f"{layer}.py"), *PACKAGE.glob(f"{layer}/*.py")]
    used = {name for file in files for name in layers_imported_by(file)}
    assert files
    assert used <= {*PYTHON_LAYERS[PYTHON_LAYERS.index(layer) :], "h5zzfp"}


def test_every_python_module_is_in_a_layer():
    tops = {file.relative_to(PACKAGE).parts[0].removesuffix(".py") for file in PACKAGE.rglob("*.py")}
    assert tops == {*PYTHON_LAYERS, "__init__", "__main__", "h5zzfp"}
