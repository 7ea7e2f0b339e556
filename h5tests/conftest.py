import os

import pytest

from h5tests.support import fields, process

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

    run.release = request.param
    return run
