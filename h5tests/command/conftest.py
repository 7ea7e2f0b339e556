import pytest

import h5zfp


@pytest.fixture
def zfp_in_netcdf4(monkeypatch):
    """netCDF4 has an HDF5 of its own, which was loaded after h5zfp was imported."""
    monkeypatch.setenv("HDF5_PLUGIN_PATH", h5zfp.PLUGIN_PATH)
    h5zfp.register()
