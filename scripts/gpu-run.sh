#!/bin/sh
# The entry point of the folder that `make gpu-pack` makes.
set -eu
cd "$(dirname "$0")"
export PYTHONPATH="$PWD/site${PYTHONPATH:+:$PYTHONPATH}" PYTHONDONTWRITEBYTECODE=1 CUZFP="$PWD/build/libcuzfp.so"
[ -d bin ] || tar xzf bin.tar.gz
[ -d site ] || tar xzf site.tar.gz
if [ -d data ]; then export H5ZFP_TEST_DATA="$PWD/data"; fi

usage() {
    cat >&2 <<USAGE
run tests               every test in this folder
run test NAME [ARGS]    one of: $(cd bin/test && echo *)
run pytest [ARGS]       the Python tests
run bench NAME [ARGS]   one of: $(cd bin/bench && echo *) $(grep -l __main__ benches/*.py | xargs basename -s .py | xargs)
run python [ARGS]       Python, with h5zfp on its path
USAGE
    exit 2
}

command=${1-} name=${2-}
case $command in
tests)
    status=0
    for test in bin/test/*; do "$test" || status=1; done
    python3 -m pytest -p no:cacheprovider || status=1
    exit $status ;;
pytest) shift; exec python3 -m pytest -p no:cacheprovider "$@" ;;
python) shift; exec python3 "$@" ;;
test | bench)
    if [ -f "bin/$command/$name" ]; then shift 2; exec "bin/$command/$name" "$@"; fi
    if [ "$command" = bench ] && [ -f "benches/$name.py" ]; then shift 2; exec python3 "benches/$name.py" "$@"; fi ;;
esac
usage
