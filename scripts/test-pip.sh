#!/bin/sh
# Usage: test-pip.sh PYTHON
# Installs the latest commit as a user would, into a new environment, and uses it away from the checkout.
set -eu
checkout=$(git rev-parse --show-toplevel)
commit=$(git rev-parse HEAD)
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
cd "$folder"
unset H5ZFP_NVRTC

"$1" -m venv venv
start=$(date +%s)
venv/bin/pip install --verbose --no-cache-dir "git+file://$checkout@$commit" > log 2>&1 || { cat log; exit 1; }
echo "pip install took $(($(date +%s) - start)) s"
if grep -i "CPU-only" log; then exit 1; fi

venv/bin/python - <<'PYTHON'
import h5py, h5zfp, numpy

values = numpy.sin(numpy.arange(1e5) / 100)
with h5py.File("field.h5", "w") as file:
    file.create_dataset("v", data=values, compression=h5zfp.Zfp(accuracy=1e-3))
with h5py.File("field.h5") as file:
    assert file["v"].id.get_storage_size() < values.nbytes / 4
    assert abs(file["v"][...] - values).max() <= 1e-3
print("h5zfp works:", h5zfp.stats())
PYTHON
