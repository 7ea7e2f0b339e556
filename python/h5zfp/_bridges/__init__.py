"""h5zfp under other libraries' own interfaces: h5py's, xarray's and Zarr's."""
