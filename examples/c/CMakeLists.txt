cmake_minimum_required(VERSION 3.20)
project(wave LANGUAGES C)

find_package(H5Z_ZFP 1.0.1 CONFIG REQUIRED)

add_executable(wave wave.c)
target_link_libraries(wave h5z_zfp::h5z_zfp m)
