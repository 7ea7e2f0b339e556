"""The Python and Rust programs in `examples`."""

import importlib.util
import os
import sys
import sysconfig

import pytest

from h5tests.support import fields, files, process, stock
from h5zfp import Zfp

EXAMPLES = process.ROOT / "examples" / "python"
CONDA_PYTHON = process.ROOT / "build" / "torch" / "bin" / "python"


@pytest.fixture
def with_torch():
    """Runs a Python that has PyTorch. `make test` takes conda-forge's CPU build, which is a tenth of PyPI's."""
    has_torch = importlib.util.find_spec("torch")
    if not has_torch and not CONDA_PYTHON.exists():
        pytest.skip("PyTorch is not installed; `make test` sets it up")
    folders = [EXAMPLES, process.ROOT, os.environ.get("PYTHONPATH"), sysconfig.get_path("platlib")]
    variables = {"PYTHONPATH": os.pathsep.join(map(str, filter(None, folders))), "OMP_NUM_THREADS": 1}
    return lambda *arguments, **more: process.run(
        sys.executable if has_torch else CONDA_PYTHON, *arguments, **variables, **more
    )


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_pytorch_trains_on_random_crops(request, with_torch, path, device):
    if device == "cuda":
        request.getfixturevalue("real_gpu")
    stock.write(path, fields.smooth((40, 30, 50), "f8"), Zfp(accuracy=0.01), (16, 16, 16))
    code = f"""if True:
        import sys, h5py, h5zfp, torch, torch_crops
        from h5tests.support import stock
        values = torch.from_numpy(stock.read(sys.argv[1])).float()
        reader = h5zfp.Reader(h5py.File(sys.argv[1])["v"], keep="{device}")
        starts = torch_crops.random_starts(reader.shape, 9, 11)
        found = torch.cat(list(torch_crops.batches(reader, starts, 9, 4))).cpu()
        assert torch.equal(found, torch.stack([values[z : z + 9, y : y + 9, x : x + 9] for z, y, x in starts]))
        torch_crops.main()
    """
    hidden = {"CUDA_VISIBLE_DEVICES": ""} if device == "cpu" else {}
    lines = with_torch("-c", code, path, "v", "--size=12", "--steps=20", **hidden).stdout.splitlines()
    assert lines[-1].startswith(f"step 19 on {device}: loss ")
    assert float(lines[-1].split()[-1]) < float(lines[0].split()[-1]) / 3


@process.needs("distributed")
def test_dask_reduces_many_files_on_a_cluster(tmp_path):
    paths = [tmp_path / f"step {step}.h5" for step in range(3)]
    for seed, path in enumerate(paths):
        files.write(path, fields.smooth((40, 30, 50), seed=seed), Zfp(accuracy=0.01), (16, 16, 16))
    done = process.run(sys.executable, EXAMPLES / "dask_files.py", "v", *paths, DASK_ARRAY__CHUNK_SIZE="64KiB")
    for path, line in zip(paths, done.stdout.splitlines(), strict=True):
        values, (name, figures) = stock.read(path), line.split(": mean ")
        assert name == str(path)
        assert list(map(float, figures.split(", maximum "))) == pytest.approx([values.mean(dtype="f8"), values.max()])


def test_the_rust_page_shows_the_example_that_make_test_runs():
    _, code = (process.ROOT / "examples" / "rust" / "wave.rs").read_text().split("\n\n", 1)
    assert f"```rust\n{code}```" in (process.ROOT / "docs" / "rust.md").read_text()
