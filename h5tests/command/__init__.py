"""The installed `h5zfp` command, with the real h5repack, nccopy, ncdump and xarray."""
