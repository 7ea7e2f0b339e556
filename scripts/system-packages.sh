#!/bin/sh
# Usage: system-packages.sh PKGCONFIG_FOLDER PACKAGE...
# Installs the Debian packages that the tests need, or says which are missing.
set -eu
pkgconfig=$1
shift

if ! command -v dpkg-query > /dev/null; then
    echo "The tests need this system's equivalents of these Debian packages: $*"
    exit
fi
missing=
for package; do
    dpkg-query --show --showformat '${db:Status-Status}' "$package" 2> /dev/null | grep -qx installed ||
        missing="$missing $package"
done
if [ -n "$missing" ]; then
    if [ "$(id -u)" != 0 ]; then
        echo "The tests need more packages. Install them with: sudo apt-get install$missing" >&2
        exit 1
    fi
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends $missing > /dev/null
fi

# Open MPI's HDF5 takes over the name `hdf5` in pkg-config. This folder gives it back to the serial one.
mkdir -p "$pkgconfig"
ln -sf "$(pkg-config --variable pcfiledir hdf5-serial)/hdf5-serial.pc" "$pkgconfig/hdf5.pc"
