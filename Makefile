# make build      build the library and its wheel, and install that in .venv
# make demo       compress a field and read it back, beside H5Z-ZFP; FILE=x.npy takes yours
# make lint       run every linter; this and `quick` need no system packages
# make quick      the codec's and the package's main tests, in under 3 minutes once built
# make test       set up, then run every linter and test
# make bench      time the codec, the filter through h5py, and direct calls; ARGS goes to benches/filter.py
# make cuzfp      build LLNL's CUDA back end, the peer in benches/gpu.rs
# make gpu-pack   pack the tests and benchmarks for a GPU machine that has no Rust and no network
# make test-pip   check `pip install git+file://...` from scratch

PYTHON ?= python3
# The Python of the machine that will run the pack.
PACK_PYTHON ?= 3.12
# The GPU that cuZFP is built for.
CUZFP_ARCH ?= sm_90

BIN := .venv/bin
PYTEST := $(BIN)/pytest --numprocesses 2 --dist loadfile
DEBIAN_PACKAGES := hdf5-tools libhdf5-dev netcdf-bin libnetcdf-dev gfortran cmake pkg-config \
                   libhdf5-openmpi-dev openmpi-bin python3-h5py python3-cffi python3-tqdm python3-pytest
CONDA_HDF5 := build/hdf5-1.14/bin/h5repack build/hdf5-2/bin/h5repack
CONDA_TORCH := build/torch/bin/python
CONDA_H5PY := build/conda/bin/python
# These run a second time, under conda-forge's h5py.
MAIN_TESTS := $(patsubst %,h5tests/test_%.py,compatibility datasets host package read read_files refusals values write)
C_SOURCES = $(wildcard $(shell git ls-files --cached --others --exclude-standard '*.c' '*.h' '*.cpp' '*.cu' '*.cuh'))
PYTHON_NAME := $(shell $(PYTHON) -c 'import sys; print("python%d.%d" % sys.version_info[:2])')
NVCC_HOME := $(CURDIR)/build/nvcc/nvidia/cu13
ZFP_SOURCE = $(shell cargo metadata --locked --format-version 1 | grep -o '[^"]*/zfp-sys-[^/"]*/Cargo.toml' | xargs dirname)/zfp
# pytest's exit status when ARGS leaves it nothing to run.
NO_TESTS_CHOSEN := 5

# Every target builds with the same environment, so that cargo compiles the library once for all.
export H5ZFP_NVRTC ?= $(CURDIR)/.venv/lib/$(PYTHON_NAME)/site-packages/nvidia/cuda_nvrtc/lib
export PKG_CONFIG_PATH := $(CURDIR)/build/pkgconfig$(PKG_CONFIG_PATH:%=:%)
# The name reaches the demo through the environment, where neither make nor the shell reads it.
unexport FILE
export DEMO_FILE := $(value FILE)

.PHONY: build demo test quick lint test-rust test-python test-pip bench cuzfp gpu-pack format setup fake-cuda system-packages clean
.NOTPARALLEL:

build: .venv/build.stamp build/libceiling.so
	rm -rf build/wheel
	$(BIN)/maturin build --release --interpreter $(BIN)/python --out build/wheel
	$(BIN)/pip install --quiet --force-reinstall --no-deps build/wheel/*.whl

demo: build
	@$(BIN)/python benches/demo.py $${DEMO_FILE:+-- "$$DEMO_FILE"}

test: lint test-rust test-python

quick: .venv/test.stamp build
	cargo test --release --locked
	$(PYTEST) -m 'not gpu' $(MAIN_TESTS)

lint: .venv/build.stamp .venv/test.stamp
	cargo fmt --all --check
	$(BIN)/clang-format --dry-run --Werror $(C_SOURCES)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	cargo clippy --release --locked --workspace --all-targets -- --deny warnings

format: .venv/test.stamp
	cargo fmt --all
	$(BIN)/clang-format -i $(C_SOURCES)
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format

# The feature `hdf5` needs HDF5 installed, so it is linted here.
test-rust: setup fake-cuda
	cargo clippy --release --locked --all-targets --features hdf5 -- --deny warnings
	cargo test --release --locked --features hdf5
	LD_LIBRARY_PATH="$(CURDIR)/build/fake_cuda" H5ZFP_BACKEND=gpu cargo test --release --locked --features hdf5 \
	    --test gpu_codec --test engine --test compare --test metno
	cd build && cargo run --release --locked --features hdf5 --example wave

test-python: setup fake-cuda $(CONDA_HDF5) $(CONDA_TORCH) $(CONDA_H5PY) build
	$(PYTEST) $(ARGS)
	LD_LIBRARY_PATH="$(CURDIR)/build/fake_cuda" $(PYTEST) -m gpu $(ARGS) || [ $$? = $(NO_TESTS_CHOSEN) ]
ifndef ARGS
	[ ! -e $(CONDA_H5PY) ] || $(CONDA_H5PY) -m $(PYTEST:$(BIN)/%=%) -m 'not gpu' $(MAIN_TESTS)
endif

test-pip:
	scripts/test-pip.sh $(PYTHON)

bench: system-packages build
	cargo bench --locked
	$(BIN)/python benches/filter.py $(ARGS)
	$(BIN)/python benches/direct.py --size 512M

gpu-pack: system-packages build cuzfp
	rm -rf build/gpu-pack
	$(BIN)/python scripts/gpu_pack.py --python-version $(PACK_PYTHON) build/wheel/*.whl build/gpu-pack

setup: system-packages .venv/build.stamp .venv/test.stamp

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/%.stamp: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet 'pip>=25.1'
	$(BIN)/pip install --quiet --group $*
	touch $@

build/libceiling.so: benches/ceiling.c
	mkdir -p build
	$(CC) -O2 -Wall -Wextra -shared -fPIC -o $@ $<

cuzfp: build/libcuzfp.so

build/libcuzfp.so: benches/cuzfp.cu | build/nvcc/nvidia/cu13/bin/nvcc
	zfp="$(ZFP_SOURCE)"; "$(NVCC_HOME)/bin/nvcc" -O3 -arch=$(CUZFP_ARCH) -shared -Xcompiler -fPIC -w \
	    -I"$$zfp/include" -I"$$zfp/src/cuda_zfp" -L"$(NVCC_HOME)/lib" -o $@ $<

build/nvcc/nvidia/cu13/bin/nvcc: | .venv/build.stamp
	$(BIN)/pip install --quiet --target build/nvcc --group nvcc

fake-cuda:
	$(MAKE) --silent -C tests/fake_cuda

system-packages:
	@scripts/system-packages.sh build/pkgconfig $(DEBIAN_PACKAGES)

build/hdf5-%/bin/h5repack:
	@if command -v micromamba > /dev/null; then \
	    micromamba create --quiet --yes --prefix "$(CURDIR)/build/hdf5-$*" --channel conda-forge 'hdf5=$*.*=nompi*'; \
	else echo "micromamba is not installed, so the tests under HDF5 $* will be skipped"; fi

# PyPI's PyTorch comes with gigabytes of CUDA libraries. This one borrows every other package from .venv.
$(CONDA_TORCH):
	@if command -v micromamba > /dev/null; then \
	    micromamba create --quiet --yes --no-pyc --prefix "$(CURDIR)/build/torch" --channel conda-forge \
	        'pytorch=*=cpu_generic*' $(PYTHON_NAME:python%=python=%); \
	else echo "micromamba is not installed, so the PyTorch example will be skipped"; fi

# This one has its own h5py and NumPy, and borrows the rest.
$(CONDA_H5PY):
	@if command -v micromamba > /dev/null; then \
	    micromamba create --quiet --yes --no-pyc --prefix "$(CURDIR)/build/conda" --channel conda-forge \
	        h5py 'hdf5=1.14.*=nompi*' $(PYTHON_NAME:python%=python=%) && \
	    echo "$(CURDIR)/.venv/lib/$(PYTHON_NAME)/site-packages" > build/conda/lib/$(PYTHON_NAME)/site-packages/venv.pth; \
	else echo "micromamba is not installed, so the tests under conda-forge's h5py will be skipped"; fi

clean:
	rm -rf .venv build target
