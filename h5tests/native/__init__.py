"""The CMake installation, driven by C, C++, Fortran, MPI and netCDF programs."""
