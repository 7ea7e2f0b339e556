"""NCO's operators give a filter to each variable that they define after a ZFP one, with just its last word."""

import h5py
import numpy as np
import pytest

from h5tests.support import fields, files, process
from h5zfp import Zfp

pytestmark = process.needs("h5netcdf")

VALUES = fields.smooth((8, 30, 33))
OTHERS = {"time": np.arange(8.0), "x": np.linspace(0, 1, 33), "zone": np.arange(30, dtype="i2")}
MODES = [
    {"accuracy": 0.01},
    {"accuracy": 0.01, "quantize": False},
    {"accuracy": 0.01, "tight": True},
    {"rate": 20},
    {"precision": 24},
    {"minbits": 1, "maxbits": 4000, "maxprec": 24, "minexp": -12},
    {"reversible": True},
]


@pytest.fixture(params=MODES, ids=str)
def source(request, path):
    import h5netcdf

    with h5netcdf.File(path, "w") as file:
        file.dimensions = {"time": None, "y": 30, "x": 33}
        file.resize_dimension("time", 8)
        options = {"chunks": (4, 16, 20), "fillvalue": np.float32(-9999), **Zfp(**request.param)}
        file.create_variable("tas", ("time", "y", "x"), data=VALUES, **options)
        for name, values in OTHERS.items():
            file.create_variable(name, (name.replace("zone", "y"),), data=values)
    return path


@pytest.mark.parametrize(
    ("command", "change"),
    [
        (["ncks"], lambda values: values),
        (["ncks", "-d", "y,3,20", "-d", "x,1,30,2"], lambda values: values[:, 3:21, 1:31:2]),
        (["ncra"], lambda values: values.mean(0, keepdims=True)),
        (["ncrcat", "IN"], lambda values: np.concatenate([values, values])),
    ],
    ids=["copy", "subset", "mean", "join"],
)
def test_operators(source, other, command, change):
    name, *words = [source if word == "IN" else word for word in command]
    assert "h5zfp: unknown" not in process.run(process.program(name), *words, source, other).stderr
    assert files.largest_error(files.read(other, "tas"), change(files.read(source, "tas"))) <= 0.01
    with h5py.File(other) as file:
        assert np.isin(file["x"], OTHERS["x"]).all()
        assert np.isin(file["zone"], OTHERS["zone"]).all()
