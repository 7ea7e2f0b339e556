cmake_minimum_required(VERSION 3.20)
project(wave LANGUAGES C Fortran)

find_package(HDF5 REQUIRED COMPONENTS C Fortran)
find_package(H5Z_ZFP 1.0.1 CONFIG REQUIRED)

add_executable(wave wave.f90)
target_link_libraries(wave hdf5::hdf5_fortran h5z_zfp::h5z_zfp)
