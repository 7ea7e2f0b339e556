#!/bin/sh
# Usage: system-packages.sh BUILD_FOLDER DEBIAN_PACKAGE...
# Gets the tools and libraries that the tests need: Debian's if they are there or we are root, and otherwise
# conda-forge's, in the build folder. Failing both, it names the command to run.
set -eu
mkdir -p "$1/pkgconfig"
build=$(cd "$1" && pwd)
shift

use_debians() {
    # Open MPI's HDF5 takes over the name `hdf5` in pkg-config. This folder gives it back to the serial one.
    ln -sf "$(pkg-config --variable pcfiledir hdf5-serial)/hdf5-serial.pc" "$build/pkgconfig/hdf5.pc"
}

# Usage: install_from_conda FOLDER PACKAGE...
install_from_conda() {
    prefix=$build/$1
    shift
    if [ ! -e "$prefix/ready.stamp" ]; then
        echo "Installing from conda-forge into $prefix: $*"
        micromamba create --quiet --yes --prefix "$prefix" --channel conda-forge "$@"
        touch "$prefix/ready.stamp"
    fi
}

use_condas() {
    # A serial and a parallel HDF5 cannot share a folder.
    install_from_conda system 'hdf5=1.14.*=nompi*' libnetcdf nco zlib gcc gxx gfortran cmake pkg-config
    install_from_conda system-mpi 'hdf5=1.14.*=mpi_openmpi*' zlib
    # conda-forge's HDF5 comes with no file for pkg-config.
    rm -f "$build/pkgconfig/hdf5.pc"
    cat > "$build/system/lib/pkgconfig/hdf5.pc" <<'END'
prefix=${pcfiledir}/../..

Name: hdf5
Description: HDF5
Version: 1.14
Cflags: -I${prefix}/include
Libs: -L${prefix}/lib -lhdf5
END
}

missing=
for package; do
    dpkg-query --show --showformat '${db:Status-Status}' "$package" 2> /dev/null | grep -qx installed ||
        missing="$missing $package"
done

# Once conda-forge's are there, the Makefile's PATH finds them first.
if [ -e "$build/system/ready.stamp" ]; then
    use_condas
elif [ -z "$missing" ]; then
    use_debians
elif command -v apt-get > /dev/null && [ "$(id -u)" = 0 ]; then
    echo "Installing with apt-get:$missing"
    apt-get update -qq
    # shellcheck disable=SC2086 # The list is meant to be split.
    DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends $missing > /dev/null
    use_debians
elif command -v micromamba > /dev/null; then
    use_condas
elif command -v apt-get > /dev/null; then
    echo "The tests need more packages. Put micromamba on PATH, or run: sudo apt-get install$missing" >&2
    exit 1
else
    echo "The tests use this system's equivalents of these Debian packages, or micromamba fetches them: $*"
fi
