import io
import os

import h5py
import pytest

import h5zfp
from h5tests.support import cuda, fields, process
from h5tests.support.routes import ROUTES

# Importing h5zfp has set this, and each test decides what the programs that it starts may find.
del os.environ["HDF5_PLUGIN_PATH"]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "file.h5"


@pytest.fixture
def other(tmp_path):
    return tmp_path / "other.h5"


@pytest.fixture
def data_folder():
    return fields.DATA or pytest.skip(fields.NO_DATA)


@pytest.fixture(params=fields.real_names() or ["none"])
def real_field(request, data_folder):
    return fields.real(request.param)


@pytest.fixture(params=["system", "1.14", "2"])
def tool(request):
    """Runs one of HDF5's tools, such as `tool("h5dump", path)`, from each release in turn."""
    folder = "" if request.param == "system" else process.ROOT / "build" / f"hdf5-{request.param}" / "bin"

    def run(name, *arguments, **options):
        return process.run(process.program(os.path.join(folder, name)), *arguments, **options)

    run.release, run.folder = request.param, folder
    return run


@pytest.fixture
def set_backend(monkeypatch):
    """Sets the backend for one test, and for the programs that it starts."""
    before = h5zfp.get_backend()
    yield lambda backend: (h5zfp.set_backend(backend), monkeypatch.setenv("H5ZFP_BACKEND", backend))
    h5zfp.set_backend(before)


@pytest.fixture
def gpu(set_backend):
    """Forces the GPU, or skips the test. Mark the test `gpu` too: `make test` runs those again on a simulated one."""
    set_backend("gpu")
    with h5py.File(io.BytesIO(), "w") as file:
        try:
            h5zfp.read(file.create_dataset("v", (0,), "f4"), device="cuda")
        except h5zfp.GpuError as error:
            if cuda.IS_SIMULATED:
                raise
            pytest.skip(str(error))


@pytest.fixture
def simulated_gpu(gpu):
    """For what a real GPU cannot be made to do."""
    if not cuda.IS_SIMULATED:
        pytest.skip("this needs the simulated GPU")


@pytest.fixture
def real_gpu(gpu):
    if cuda.IS_SIMULATED:
        pytest.skip("this needs a real GPU")


@pytest.fixture(params=[pytest.param(name, marks=[pytest.mark.gpu] * (name != "cpu")) for name in ROUTES])
def route(request, set_backend):
    route = ROUTES[request.param]
    set_backend("cpu") if route.backend == "cpu" else request.getfixturevalue("gpu")
    return route


@pytest.fixture(params=[None, "cpu", "cuda"])
def keep(request, route):
    """Where a reader holds its chunks."""
    if request.param == "cuda" and route.backend == "cpu":
        pytest.skip("the other routes keep chunks on the GPU")
    return request.param
