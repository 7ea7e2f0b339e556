#!/bin/sh
# Usage: cross.sh TARGET COMMAND...
# Runs cargo, or a program that runs cargo, so that it builds for a Linux TARGET with the tools in build/cross.
# Those link against glibc 2.28, and run Arm programs under qemu.
set -eu
root=$(cd "$(dirname "$0")/.." && pwd)
tools=$root/build/cross
export CARGO_BUILD_TARGET="$1" PATH="$tools/bin:$PATH"
shift

case $CARGO_BUILD_TARGET in
x86_64-*)
    export CARGO_TARGET_DIR="$root/target/manylinux"
    export CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_LINKER=x86_64-conda-linux-gnu-gcc
    export CC_x86_64_unknown_linux_gnu=x86_64-conda-linux-gnu-gcc
    ;;
aarch64-*)
    # conda-forge has no standard library for this target at our Rust version, so cargo builds it.
    export CARGO_TARGET_DIR="$root/target/cross" RUSTC_BOOTSTRAP=1 CARGO_UNSTABLE_BUILD_STD=std
    export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-conda-linux-gnu-gcc
    export CC_aarch64_unknown_linux_gnu=aarch64-conda-linux-gnu-gcc
    export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER=qemu-execve-aarch64
    export QEMU_LD_PREFIX="$tools/aarch64-conda-linux-gnu/sysroot" QEMU_SET_ENV="LD_LIBRARY_PATH=$root/build/arm/lib"
    ;;
esac
exec "$@"
