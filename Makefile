# Every target sets up what it needs. docs/contributing.md describes them.

PYTHON ?= python3
FUZZ_SECONDS ?= 60

BIN := $(CURDIR)/.venv/bin
PY := .venv/bin/python
# Under `make -j`, one pip at a time writes to .venv. macOS has no flock.
PIP := $(if $(shell command -v flock),flock .venv) $(PY) -m pip install --quiet
PYTEST := -m pytest -q -p no:cacheprovider $(ARGS)
WITH_HELPERS := PYTHONPATH=tests/helpers $(PY)
KERNEL_TESTS := tests/ops tests/graph/test_pointwise_kernels.py tests/graph/test_chains.py
MODEL_TESTS := $(PYTEST) -m model tests/examples/test_model.py

sources = $(shell find src -name '$1' ! -path src/armkernels/_core.c)
C_SOURCES := $(call sources,*.[ch])
BUILD_INPUTS := $(C_SOURCES) $(call sources,*.pyx) $(call sources,*.px[di]) setup.py pyproject.toml
# Python 3.10 can't use the stable ABI, so its extension has another name.
EXTENSION := src/armkernels/_core$(shell $(if $(wildcard $(PY)),$(PY),$(PYTHON)) -c \
    'import sys, sysconfig as s; print(".abi3.so" if sys.hexversion >= 0x30B0000 else s.get_config_var("EXT_SUFFIX"))')
LINUX_BUILDS := cp310-manylinux_aarch64 cp310-manylinux_x86_64 cp311-manylinux_x86_64
MODEL := build/resnet18.npz
export ARMKERNELS_TEST_MODEL := $(CURDIR)/$(MODEL)

.PHONY: test test-large test-peers test-model demo docs lint lint-workflows bench bench-arm clean
.DELETE_ON_ERROR:
.SECONDARY:
.SUFFIXES:

test: $(EXTENSION) .venv/group-test
	$(PY) $(PYTEST)
	tools/each-backend --others $(PY) $(PYTEST) $(KERNEL_TESTS)

test-large: $(EXTENSION) .venv/group-test
	$(PY) $(PYTEST) -m large

test-peers: $(EXTENSION) .venv/group-test .venv/group-peers
	$(PY) $(PYTEST) -m peers

test-model: $(EXTENSION) .venv/group-test $(MODEL)
	tools/each-backend $(PY) $(MODEL_TESTS)

demo: $(EXTENSION) .venv/group-model
	$(PY) examples/resnet18.py $(if $(IMAGE),"$(IMAGE)") $(if $(WEIGHTS),--weights "$(WEIGHTS)")

docs: $(EXTENSION)
	$(PY) docs/write_api.py
	$(PY) docs/write_operators.py

lint: .venv/group-lint .venv/group-build .venv/group-model
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	@$(BIN)/clang-format --dry-run --Werror $(C_SOURCES)
	$(BIN)/cibuildwheel --platform linux --print-build-identifiers | sort | xargs | \
	    grep -x '$(LINUX_BUILDS)'
	$(BIN)/cibuildwheel --platform macos --print-build-identifiers | xargs | grep -x cp311-macosx_arm64

lint-workflows: build/linters
	$</bin/actionlint -shellcheck $</bin/shellcheck
	$</bin/shellcheck -x .ci/run $(filter-out %.mk,$(wildcard tools/*))

bench: $(EXTENSION)
	$(PY) -m bench race --install $(ARGS)

bench-arm: $(EXTENSION) build/site-aarch64 build/site-armv7l
	tools/apt-install llvm-19 mmdebstrap
	$(PY) -m bench race $(addprefix --board ,pi3 pi4-harsh pi5-harsh pi4-32) --path 'build/site-{machine}' $(ARGS)

clean:
	rm -rf build dist wheelhouse src/*.egg-info src/armkernels/_core.c $(EXTENSION)

# Set-up

.venv/created:
	$(PYTHON) -m venv .venv
	$(PIP) 'pip>=25.1'
	@touch $@

.venv/group-%: pyproject.toml .venv/created
	$(PIP) --group $*
	@touch $@

$(EXTENSION): $(BUILD_INPUTS) .venv/group-build
	$(PIP) --no-build-isolation --editable .
	@touch $@

$(MODEL): tests/examples/export_model.py examples/resnet18.py | $(EXTENSION) .venv/group-model
	@mkdir -p build
	$(WITH_HELPERS) $< $@

build/linters:
	micromamba create --quiet --yes --prefix $(CURDIR)/$@ --channel conda-forge actionlint shellcheck

include tools/matrix.mk
include tools/models.mk
