# Builds and installs h5zfp under H5Z-ZFP's names. docs/c-and-fortran.md describes the options and the files.
cmake_minimum_required(VERSION 3.20)
# The version is that of H5Z-ZFP's interface, which programs ask find_package for.
project(H5Z_ZFP VERSION 1.1.1 LANGUAGES C)

option(FORTRAN_INTERFACE "Build the Fortran modules" ON)

set(languages C)
if(FORTRAN_INTERFACE)
  enable_language(Fortran)
  list(APPEND languages Fortran)
endif()
find_package(HDF5 MODULE REQUIRED COMPONENTS ${languages})

include(cmake/cargo.cmake)

# The part of the library that refers to HDF5, and so is always linked into the program.
add_library(shim OBJECT src/capi/shim/calls.c src/capi/shim/cdata.c src/capi/shim/reader.c src/capi/shim/symbols.c)
target_compile_features(shim PRIVATE c_std_99)
target_include_directories(shim PRIVATE include ${HDF5_INCLUDE_DIRS})
set_target_properties(shim PROPERTIES POSITION_INDEPENDENT_CODE ON Fortran_MODULE_DIRECTORY modules)
if(HDF5_IS_PARALLEL)
  find_package(MPI REQUIRED COMPONENTS C)
  target_include_directories(shim PRIVATE ${MPI_C_INCLUDE_DIRS})
endif()
if(FORTRAN_INTERFACE)
  target_sources(shim PRIVATE include/h5zfp_direct_f.f90 include/h5zfp_f.f90 include/h5zzfp_props_f.f90)
  install(DIRECTORY "${PROJECT_BINARY_DIR}/modules/" DESTINATION include FILES_MATCHING PATTERN "*.mod")
endif()

add_library(h5zzfp STATIC $<TARGET_OBJECTS:shim> "${core_object}")
add_library(h5zzfp_shim STATIC $<TARGET_OBJECTS:shim>)
add_dependencies(h5zzfp core)

# The H5Dread and H5Dwrite for LD_PRELOAD. They find the plugin in their own folder.
add_library(h5zfp_run SHARED src/capi/preload/preload.c)
target_link_libraries(h5zfp_run PRIVATE ${CMAKE_DL_LIBS})

include(CMakePackageConfigHelpers)
write_basic_package_version_file(h5z_zfp-config-version.cmake COMPATIBILITY SameMajorVersion)
configure_file(cmake/h5zzfp.pc.in h5zzfp.pc @ONLY)

# lib/ holds no shared library, so that -lh5zzfp gives a program that runs without a library path, as H5Z-ZFP's does.
install(TARGETS h5zzfp h5zzfp_shim DESTINATION lib)
install(TARGETS h5zfp_run DESTINATION plugin)
install(PROGRAMS "${plugin}" DESTINATION plugin)
install(DIRECTORY include/ DESTINATION include FILES_MATCHING PATTERN "*.h")
install(FILES cmake/h5z_zfp-config.cmake "${PROJECT_BINARY_DIR}/h5z_zfp-config-version.cmake"
        DESTINATION lib/cmake/h5z_zfp)
install(FILES "${PROJECT_BINARY_DIR}/h5zzfp.pc" DESTINATION lib/pkgconfig)
