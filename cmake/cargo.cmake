# Builds the Rust library: the target `core` makes the files ${plugin} and ${core_object}.

if(NOT CMAKE_SYSTEM_NAME STREQUAL Linux)
  message(FATAL_ERROR "The C and Fortran libraries are for Linux. For the plugin alone, run: cargo build --release")
endif()

option(H5ZFP_GPU "Build the GPU kernels" ON)
set(H5ZFP_NVRTC "$ENV{H5ZFP_NVRTC}" CACHE PATH "The folder of libnvrtc, which compiles the GPU kernels")
option(H5ZFP_FETCH_NVRTC "Fetch libnvrtc with pip unless H5ZFP_NVRTC is given" ON)
set(CARGO_TARGET_DIR "${PROJECT_BINARY_DIR}/cargo" CACHE PATH "Where cargo builds")
find_program(CARGO cargo REQUIRED)

set(nvrtc "${H5ZFP_NVRTC}")
if(H5ZFP_GPU AND NOT nvrtc AND H5ZFP_FETCH_NVRTC)
  find_package(Python3 REQUIRED COMPONENTS Interpreter)
  set(nvrtc "${PROJECT_BINARY_DIR}/nvrtc/nvidia/cuda_nvrtc/lib")
  set(fetched "${nvrtc}/libnvrtc.so.12")
  # The oldest release for CUDA 12 on each processor, whose code the most drivers can load.
  set(package nvidia-cuda-nvrtc-cu12==12.0.140)
  if(CMAKE_HOST_SYSTEM_PROCESSOR STREQUAL aarch64)
    set(package nvidia-cuda-nvrtc-cu12==12.3.107)
  endif()
  add_custom_command(
    OUTPUT "${fetched}"
    COMMAND Python3::Interpreter -m pip install --no-deps --upgrade --target nvrtc ${package}
    VERBATIM)
endif()

set(plugin "${CARGO_TARGET_DIR}/release/libh5zzfp.so")
set(rust_archive "${CARGO_TARGET_DIR}/release/libh5zzfp.a")
set(core_object "${PROJECT_BINARY_DIR}/core.o")

# Cargo's archive holds Rust's runtime, whose names would clash with those of any other Rust library in a program.
# So it becomes one object, in which only our own names are global.
add_custom_target(core
  COMMAND "${CMAKE_COMMAND}" -E env $<$<BOOL:${nvrtc}>:H5ZFP_NVRTC=${nvrtc}>
          "${CARGO}" build --release --locked --package h5zfp-capi --target-dir "${CARGO_TARGET_DIR}"
          $<$<NOT:$<BOOL:${H5ZFP_GPU}>>:--no-default-features>
  COMMAND "${CMAKE_LINKER}" -r --force-group-allocation --strip-debug --whole-archive "${rust_archive}"
          -o "${core_object}"
  COMMAND "${CMAKE_OBJCOPY}" --wildcard --keep-global-symbol=h5zfp_* --remove-section=.llvm* "${core_object}"
  DEPENDS ${fetched}
  BYPRODUCTS "${core_object}"
  WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}"
  COMMAND_EXPAND_LISTS VERBATIM USES_TERMINAL)
