# make build      build the library and its wheel, and install that in .venv
# make demo       compress a field and read it back, beside H5Z-ZFP; FILE=x.npy takes yours
# make lint       run every linter; this and `quick` need no system packages
# make quick      the codec's and the package's main tests, in under 3 minutes once built
# make test       set up, then run every linter and test
# make docs       build the manual as a site, in build/site
# make wheels     put the source package, and wheels for x86-64 and Arm Linux, in dist; `wheel-x86_64` makes one
# make bench      time the codec, the filter through h5py, and direct calls; ARGS goes to benches/filter.py
# make cuzfp      build LLNL's CUDA back end, the peer in benches/gpu.rs
# make gpu-pack   pack the tests and benchmarks for a GPU machine that has no Rust and no network
# CONTRIBUTING.md lists the other test-* targets.

PYTHON ?= python3
# The Python of the machine that will run the pack.
PACK_PYTHON ?= 3.12
# The GPU that cuZFP is built for.
CUZFP_ARCH ?= sm_90

BIN := .venv/bin
PYTEST := $(BIN)/pytest --numprocesses 2 --dist loadfile
DEBIAN_PACKAGES := hdf5-tools libhdf5-dev netcdf-bin nco libnetcdf-dev gfortran cmake pkg-config \
                   libhdf5-openmpi-dev openmpi-bin python3-h5py python3-cffi python3-tqdm python3-pytest
CONDA_HDF5 := build/hdf5-1.14/bin/h5repack build/hdf5-2/bin/h5repack
CONDA_TORCH := build/torch/bin/python
CONDA_H5PY := build/conda/bin/python
# h5py's next wheels carry HDF5 2.2.
CONDA_NEXT_H5PY := build/conda-hdf5-2/bin/python
CONDA_CROSS := build/cross/ready.stamp
CONDA_ARM := build/arm/bin/python
CONDA_MACOS := build/macos/bin/cargo
RUST_VERSION := $(shell sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
# The oldest glibc that the wheels run on, which is RHEL 8's.
GLIBC := 2.28
# These run a second time, under conda-forge's h5py.
MAIN_TESTS := $(patsubst %,h5tests/test_%.py,compatibility datasets host package read read_files refusals values write)
# These run a second time under HDF5 2.2, but for the one that is about values alone.
COMMAND_TESTS := h5tests/command --ignore h5tests/command/test_archives.py
# These need nothing that only Linux has.
PORTABLE_TESTS := $(patsubst %,h5tests/test_%.py,compatibility datasets read refusals regression values write)
C_SOURCES = $(wildcard $(shell git ls-files --cached --others --exclude-standard '*.c' '*.h' '*.cpp' '*.cu' '*.cuh'))
PYTHON_NAME := $(shell $(PYTHON) -c 'import sys; print("python%d.%d" % sys.version_info[:2])')
PTXAS := build/ptxas/nvidia/cuda_nvcc/bin/ptxas
NVCC_HOME := $(CURDIR)/build/nvcc/nvidia/cu13
ZFP_SOURCE = $(shell cargo metadata --locked --format-version 1 | grep -o '[^"]*/zfp-sys-[^/"]*/Cargo.toml' | xargs dirname)/zfp
# pytest's exit status when ARGS leaves it nothing to run.
NO_TESTS_CHOSEN := 5
# No Rust source depends on the feature `gpu`, so the linter is spared the kernels.
CLIPPY := cargo clippy --release --locked --no-default-features
# Cargo builds zfp-rs for every test, although only a benchmark calls it.
TEST_OPTIONS := --release --locked --config profile.release.package.zfp-rs.opt-level=0
# The feature `hdf5` needs a second build of the library, which is quicker without optimisation. Its vector code
# would overflow the stack.
HDF5_OPTIONS := $(TEST_OPTIONS) --package h5zfp --features hdf5 \
    $(patsubst %,--config profile.release.package.%.opt-level=0,h5zfp hdf5-metno ndarray matrixmultiply)
ARM := scripts/cross.sh aarch64-unknown-linux-gnu
ARM_OPTIONS := $(TEST_OPTIONS) --no-default-features --test cpu_codec --test guard --test quantize

# Every target builds with the same environment, so that cargo compiles the library once for all.
export H5ZFP_NVRTC ?= $(CURDIR)/.venv/lib/$(PYTHON_NAME)/site-packages/nvidia/cuda_nvrtc/lib
export PKG_CONFIG_PATH := $(CURDIR)/build/pkgconfig$(PKG_CONFIG_PATH:%=:%)
# Where scripts/system-packages.sh has put conda-forge's tools in the place of the system's.
export PATH := $(CURDIR)/build/system/bin:$(PATH):$(CURDIR)/build/system-mpi/bin
# Packages are installed without bytecode, and the tests start Python hundreds of times.
unexport PYTHONDONTWRITEBYTECODE
# The name reaches the demo through the environment, where neither make nor the shell reads it.
unexport FILE
export DEMO_FILE := $(value FILE)

.PHONY: build demo docs test quick lint test-rust test-python test-pip bench cuzfp gpu-pack format setup fake-cuda system-packages clean
.PHONY: test-portable test-platforms build-platforms test-arm build-arm lint-macos check-macos
.PHONY: lint-workflows wheels sdist test-wheels test-zarrs
.NOTPARALLEL:

# $(call conda,FOLDER,PACKAGES) makes an environment.
conda = echo "Installing from conda-forge into $(1): $(2)" && \
    micromamba create --quiet --yes --no-pyc --prefix "$(CURDIR)/$(1)" --channel conda-forge $(2)

build: .venv/build.stamp build/libceiling.so
	rm -rf build/wheel
	$(BIN)/maturin build --release --interpreter $(BIN)/python --out build/wheel
	$(BIN)/pip install --quiet --force-reinstall --no-deps build/wheel/*.whl

demo: build
	@$(BIN)/python benches/demo.py $${DEMO_FILE:+-- "$$DEMO_FILE"}

# The feature `hdf5` needs HDF5 installed, so only this target lints it.
# The builds for other platforms take up the time in which a core would be idle.
test: system-packages
	CARGO_TERM_QUIET=true nice $(MAKE) --silent build-platforms & \
	    $(MAKE) setup lint docs test-rust test-python LINT_FEATURES='--features hdf5'; status=$$?; wait; exit $$status
	$(MAKE) test-platforms

quick: .venv/test.stamp build
	cargo test $(TEST_OPTIONS)
	$(PYTEST) -m 'not gpu' $(MAIN_TESTS)

test-portable: .venv/test.stamp build
	cargo test $(TEST_OPTIONS)
	$(PYTEST) -m 'not gpu' $(PORTABLE_TESTS)

lint: .venv/build.stamp .venv/test.stamp
	cargo fmt --all --check
	rustfmt --edition 2024 --check tests/zarrs/src/main.rs
	$(BIN)/clang-format --dry-run --Werror $(C_SOURCES)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(CLIPPY) --workspace --all-targets $(LINT_FEATURES) -- --deny warnings

docs: .venv/docs.stamp
	rm -rf build/manual && mkdir -p build/manual
	git ls-files -z | xargs -0 cp --parents --target-directory build/manual
	$(BIN)/mkdocs build

format: .venv/test.stamp
	cargo fmt --all
	$(BIN)/clang-format -i $(C_SOURCES)
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format

test-rust: setup fake-cuda
	cargo test $(TEST_OPTIONS)
	LD_LIBRARY_PATH="$(CURDIR)/build/fake_cuda" H5ZFP_BACKEND=gpu cargo test $(TEST_OPTIONS) \
	    --test gpu_codec --test engine --test compare
	H5ZFP_SIMD=scalar cargo test $(HDF5_OPTIONS) --test metno
	H5ZFP_SIMD=scalar LD_LIBRARY_PATH="$(CURDIR)/build/fake_cuda" H5ZFP_BACKEND=gpu \
	    cargo test $(HDF5_OPTIONS) --test metno a_reader
	cd build && H5ZFP_SIMD=scalar cargo run $(HDF5_OPTIONS) --example wave

test-python: setup fake-cuda $(CONDA_HDF5) $(CONDA_TORCH) $(CONDA_H5PY) $(CONDA_NEXT_H5PY) build
	$(PYTEST) $(ARGS)
	LD_LIBRARY_PATH="$(CURDIR)/build/fake_cuda" $(PYTEST) -m gpu $(ARGS) || [ $$? = $(NO_TESTS_CHOSEN) ]
ifndef ARGS
	[ ! -e $(CONDA_H5PY) ] || $(CONDA_H5PY) -m $(PYTEST:$(BIN)/%=%) -m 'not gpu' $(MAIN_TESTS)
	[ ! -e $(CONDA_NEXT_H5PY) ] || $(CONDA_NEXT_H5PY) -m $(PYTEST:$(BIN)/%=%) -m 'not gpu' $(COMMAND_TESTS)
endif

ifeq ($(shell command -v micromamba > /dev/null && uname -sm),Linux x86_64)
build-platforms: $(CONDA_CROSS) $(CONDA_MACOS) $(CONDA_ARM) check-macos build-arm
test-platforms: lint-workflows lint-macos test-arm
else
build-platforms:
test-platforms:
	@echo "The checks for Arm, macOS and the workflows are skipped: they need micromamba, on x86-64 Linux"
endif

lint-workflows: $(CONDA_CROSS)
	PATH="$(CURDIR)/build/cross/bin:$$PATH"; actionlint .github/workflows/*.yml && shellcheck scripts/*.sh .ci/run

lint-macos: .venv/test.stamp check-macos
	$(BIN)/mypy --platform darwin

check-macos: $(CONDA_MACOS)
	PATH="$(CURDIR)/build/macos/bin:$$PATH" RUSTFLAGS='--deny warnings' \
	    build/macos/bin/cargo check --locked --target aarch64-apple-darwin --target-dir target/macos

# One build makes the library and the tests, so that they share the codec.
build-arm: $(CONDA_CROSS)
	$(ARM) cargo build --lib $(ARM_OPTIONS)

test-arm: .venv/test.stamp build build-arm $(CONDA_ARM)
	env -u H5ZFP_TEST_DATA H5ZFP_TEST_FEWER=6 $(ARM) cargo test $(ARM_OPTIONS)
	$(BIN)/pytest --numprocesses 2 h5tests/platforms/test_arm.py

wheels: sdist wheel-x86_64 wheel-aarch64

sdist: .venv/build.stamp
	rm -f dist/h5zfp-*.tar.gz
	$(BIN)/maturin sdist --out dist

wheel-%: export H5ZFP_PTXAS := $(CURDIR)/$(PTXAS)
wheel-%: $(PTXAS) .venv/build.stamp $(CONDA_CROSS)
	rm -f dist/h5zfp-*_$*.whl
	scripts/cross.sh $*-unknown-linux-gnu $(BIN)/maturin build --release --interpreter $(BIN)/python --out dist \
	    --target $*-unknown-linux-gnu --compatibility manylinux_$(subst .,_,$(GLIBC)) --auditwheel check

test-wheels: .venv/test.stamp .venv/release.stamp build wheels $(CONDA_H5PY) $(CONDA_ARM)
	$(BIN)/pytest h5tests/platforms/test_wheels.py

test-zarrs: .venv/test.stamp build
	cargo build --locked --manifest-path tests/zarrs/Cargo.toml --target-dir target/zarrs
	$(BIN)/pytest h5tests/platforms/test_zarrs.py

test-pip:
	scripts/test-pip.sh $(PYTHON)

bench: system-packages build
	cargo bench --locked
	$(BIN)/python benches/filter.py $(ARGS)
	$(BIN)/python benches/direct.py --size 512M
	$(BIN)/python benches/masks.py
	$(BIN)/python benches/tight.py
	$(BIN)/python benches/sources.py
	$(BIN)/python benches/stores.py --size 512M
	$(BIN)/python benches/unchanged.py --size 512M

gpu-pack: system-packages build wheel-x86_64 cuzfp
	rm -rf build/gpu-pack
	$(BIN)/python scripts/gpu_pack.py --python-version $(PACK_PYTHON) dist/h5zfp-*_x86_64.whl build/gpu-pack

setup: system-packages .venv/build.stamp .venv/test.stamp

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/%.stamp: pyproject.toml | $(BIN)/pip
	@echo "Installing pyproject.toml's group '$*' into .venv"
	$(BIN)/pip install --quiet 'pip>=25.1'
	$(BIN)/pip install --quiet --no-compile --group $*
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

$(PTXAS): | .venv/build.stamp
	$(BIN)/pip install --quiet --target build/ptxas --group ptxas

fake-cuda:
	$(MAKE) --silent -C tests/fake_cuda

system-packages:
	@scripts/system-packages.sh build $(DEBIAN_PACKAGES)

build/hdf5-%/bin/h5repack:
	@if command -v micromamba > /dev/null; then \
	    $(call conda,build/hdf5-$*,'hdf5=$*.*=nompi*'); \
	else echo "micromamba is not installed, so the tests under HDF5 $* will be skipped"; fi

# PyPI's PyTorch comes with gigabytes of CUDA libraries. This one borrows every other package from .venv.
$(CONDA_TORCH):
	@if command -v micromamba > /dev/null; then \
	    $(call conda,build/torch,'pytorch=*=cpu_generic*' $(PYTHON_NAME:python%=python=%)); \
	else echo "micromamba is not installed, so the PyTorch example will be skipped"; fi

# These have their own h5py and NumPy, and borrow the rest.
$(CONDA_H5PY): HDF5_RELEASE := 1.14
$(CONDA_NEXT_H5PY): HDF5_RELEASE := 2.2
$(CONDA_H5PY) $(CONDA_NEXT_H5PY): %/bin/python:
	@if command -v micromamba > /dev/null; then \
	    $(call conda,$*,h5py 'hdf5=$(HDF5_RELEASE).*=nompi*' $(PYTHON_NAME:python%=python=%)) && \
	    echo "$(CURDIR)/.venv/lib/$(PYTHON_NAME)/site-packages" > $*/lib/$(PYTHON_NAME)/site-packages/venv.pth && \
	    printf '#!/bin/sh\nexec "%s" -m h5zfp "$$@"\n' "$(CURDIR)/$@" > $*/bin/h5zfp && chmod +x $*/bin/h5zfp; \
	else echo "micromamba is not installed, so the tests under h5py with HDF5 $(HDF5_RELEASE) will be skipped"; fi

# conda-forge's compilers would write this folder's path into all that they link, and so into the wheels.
$(CONDA_CROSS):
	@$(call conda,build/cross,rust=$(RUST_VERSION) rust-src=$(RUST_VERSION) sysroot_linux-64=$(GLIBC) \
	    gcc_impl_linux-aarch64 sysroot_linux-aarch64=$(GLIBC) qemu-execve-aarch64 actionlint shellcheck)
	sed -i 's/ %{!static:-rpath [^}]*}//' build/cross/lib/gcc/*/*/specs
	touch $@

$(CONDA_ARM):
	@$(call conda,build/arm,--platform linux-aarch64 h5py cffi tqdm)

# This is the nearest Rust for which conda-forge has macOS's standard library.
$(CONDA_MACOS):
	@$(call conda,build/macos,rust=1.96 rust-std-aarch64-apple-darwin=1.96)

clean:
	rm -rf .venv build dist target
