# Builds for other CPUs, compilers and flags, and the tests of each. Included by the Makefile.

# Builds. build/site-NAME is a wheel built from the sdist and installed; its objects stay in
# build/work-NAME. A NAME that starts with aarch64 or armv7l is cross-built for that machine.

SANITIZE := ARMKERNELS_WERROR=0 CFLAGS='-O1 -g1 -DUNSPECIALISED -fno-sanitize-recover=all' \
    CC_FLAGS=-fsanitize=address,undefined
NO_OPENMP := $(CURDIR)/tools/without-openmp

env.aarch64-scalar   := ARMKERNELS_BUILD_BACKENDS=scalar
env.aarch64-clang    := CC='$(NO_OPENMP) clang-19 --target=aarch64-linux-gnu -Qunused-arguments'
env.aarch64-sanitize := $(SANITIZE)
env.armv7l-armv6     := CC_FLAGS='-march=armv6 -mfpu=vfp -marm'
env.armv7l-sanitize  := $(SANITIZE) ARMKERNELS_BUILD_BACKENDS=neon
env.sanitize         := $(SANITIZE)
env.scalar           := ARMKERNELS_BUILD_BACKENDS=scalar
env.lanes16          := ARMKERNELS_BUILD_BACKENDS=scalar CFLAGS='-O1 -DUNSPECIALISED -DSCALAR_LANES=16'

MACHINES := aarch64 armv7l

build/sdist.tar.gz: $(BUILD_INPUTS) $(call sources,*.py) $(call sources,*.pyi) MANIFEST.in \
        .venv/group-build .venv/group-dist
	rm -rf dist src/*.egg-info
	$(PY) -m build --quiet --sdist --no-isolation
	mkdir -p build && cp dist/*.tar.gz $@

build/built-%: build/sdist.tar.gz tools/build-wheel
	$(env.$*) tools/build-wheel $*
	@touch $@

build/site-%: build/built-%
	tools/install-wheel build/work-$*/dist/*.whl $@

# The two wheels for users pass through auditwheel and wheelhouse/ on the way.

build/repaired-%: build/built-%
	rm -f wheelhouse/*-abi3-*_$*.whl
	tools/repair-wheel $* build/work-$*/dist/*.whl
	@touch $@

$(MACHINES:%=build/site-%): build/site-%: build/repaired-% .venv/group-dist | debian-arm
	tools/check-wheel wheelhouse/*-abi3-*_$*.whl
	tools/install-wheel wheelhouse/*-abi3-*_$*.whl $@

sdist: build/sdist.tar.gz

wheels: $(MACHINES:%=build/site-%)
	@ls -l wheelhouse

# Tests under QEMU. $(call emulate,DEBIAN,CPU,BACKEND) is the Python of that Debian release on that
# CPU, with the rule's first prerequisite installed; the tests assert that it picked BACKEND.
# bookworm has Python 3.11 and NumPy 1.24, trixie has Python 3.13 and NumPy 2.2.

emulate = ARMKERNELS_TEST_BACKEND=$3 timeout --foreground 15m tools/emulate $< $1 $2
QUICK := $(PYTEST) -m quick

WHEEL_ROWS := arm-a53 arm-a7 arm-model-a53 arm-model-a7 arm-a76 arm-precisions arm-no-neon
OTHER_ROWS := arm-scalar arm-clang arm-armv6

arm-a53:       build/site-aarch64          ; $(call emulate,bookworm,cortex-a53,neon) $(PYTEST) $(KERNEL_TESTS) tests/precisions tests/system
arm-a7:        build/site-armv7l           ; $(call emulate,bookworm,cortex-a7,neon) $(PYTEST)
arm-model-a53: build/site-aarch64 $(MODEL) ; $(call emulate,bookworm,cortex-a53,neon) $(MODEL_TESTS)
arm-model-a7:  build/site-armv7l $(MODEL)  ; $(call emulate,trixie,cortex-a7,neon) $(MODEL_TESTS)
arm-a76:       build/site-aarch64          ; $(call emulate,trixie,cortex-a76,neon) $(QUICK)
arm-precisions: build/site-aarch64         ; $(call emulate,bookworm,cortex-a76,neon) $(PYTEST) tests/precisions
arm-no-neon:   build/site-armv7l           ; $(call emulate,bookworm,cortex-r5f,scalar) $(QUICK)
arm-scalar:    build/site-aarch64-scalar   ; $(call emulate,bookworm,cortex-a53,scalar) $(QUICK)
arm-clang:     build/site-aarch64-clang    ; $(call emulate,trixie,cortex-a76,neon) $(QUICK)

# 32-bit Raspberry Pi OS's compiler targets armv6 on every board, and must still give both back ends.
arm-armv6: build/site-armv7l-armv6
	tools/check-objects build/work-armv7l-armv6
	ARMKERNELS_BACKEND=neon tools/emulate $< bookworm cortex-a7 -m armkernels check
	ARMKERNELS_BACKEND=scalar tools/emulate $< bookworm cortex-r5f -m armkernels check

arm-objects: build/built-armv7l
	tools/check-objects build/work-armv7l

test-arm: $(WHEEL_ROWS) $(OTHER_ROWS) arm-objects

# ASan and UBSan. Python itself is not instrumented, so the runtime is preloaded and leaks are not
# reported. pytest must leave file descriptor 2 alone, or a report would die with the process.
# Without libstdc++ from the start, ASan aborts on LiteRT's C++ exceptions.

export ASAN_OPTIONS := detect_leaks=0:allocator_may_return_null=1
export UBSAN_OPTIONS := print_stacktrace=1
SANITIZED := PYTHONPATH=$(CURDIR)/build/site-sanitize \
    LD_PRELOAD="$$(gcc -print-file-name=libasan.so) libstdc++.so.6"
PRELOAD := QPYTHON_PRELOAD=libasan.so.8

sanitize-native: build/site-sanitize .venv/group-test
	$(SANITIZED) $(PY) $(PYTEST) --capture=sys
	$(SANITIZED) tools/each-backend --others $(PY) $(QUICK) --capture=sys

sanitize-a53: build/site-aarch64-sanitize
	$(PRELOAD) $(call emulate,bookworm,cortex-a53,neon) $(QUICK) --capture=sys

sanitize-a76: build/site-aarch64-sanitize
	$(PRELOAD) $(call emulate,bookworm,cortex-a76,neon) $(QUICK) --capture=sys tests/precisions

sanitize-a7: build/site-armv7l-sanitize
	$(PRELOAD) $(call emulate,bookworm,cortex-a7,neon) $(QUICK) --capture=sys

test-sanitize: sanitize-native sanitize-a53 sanitize-a76 sanitize-a7

# ThreadSanitizer, on the runner and the team alone. With each ordering weakened in turn, it must report a race.

test-races:
	tools/check-races build/races

# The long forms of the fuzzers; models.mk has the readers'. tests/helpers/fuzzing.py caps their memory as a whole.

FUZZ = $(SANITIZED) ASAN_OPTIONS=$(ASAN_OPTIONS):max_allocation_size_mb=1024 \
    ARMKERNELS_FUZZ_SECONDS=$(FUZZ_SECONDS) $(PY) $(PYTEST) -s
FUZZERS := fuzz-calls fuzz-graphs fuzz-shapes fuzz-onnx fuzz-tflite

fuzz: $(FUZZERS)
$(FUZZERS): build/site-sanitize .venv/group-test

fuzz-calls:  ; $(FUZZ) tests/ops/test_fuzz.py::test_fuzz
fuzz-graphs: ; $(FUZZ) tests/graph/test_random_graphs.py::test_fuzz
fuzz-shapes: ; $(FUZZ) tests/graph/test_changing_shapes.py::test_fuzz

# No algorithm may assume four lanes.
test-lanes: build/site-lanes16 .venv/group-test
	PYTHONPATH=$(CURDIR)/$< $(PY) $(PYTEST) $(KERNEL_TESTS)

# Ubuntu 22.04's Python, from conda-forge. It has no stable ABI for buffers, so it gets its own build.

build/python310:
	micromamba create --quiet --yes --prefix $(CURDIR)/$@ --channel conda-forge python=3.10 'pip>=25.1'
	$@/bin/python -m pip install --quiet --group build --group test

test-python310: build/python310 build/sdist.tar.gz
	CC=gcc LDSHARED='gcc -shared' $(env.scalar) CFLAGS='-O1 -DUNSPECIALISED' $</bin/python -m pip install \
	    --quiet --no-build-isolation --no-deps --no-cache-dir --force-reinstall dist/*.tar.gz
	$</bin/python $(QUICK)

# Other packages' wheels bring libgomps as old as this.

build/old-libgomp:
	micromamba create --quiet --yes --prefix $(CURDIR)/$@ --channel conda-forge 'libgomp<9'

test-old-libgomp: build/old-libgomp $(EXTENSION) .venv/group-test
	ARMKERNELS_TEST_OLD_LIBGOMP=$(CURDIR)/$</lib/libgomp.so.1.0.0 $(PY) $(PYTEST) tests/system/test_openmp_neighbours.py -k older

# Each way to install, each with another compiler. The last argument says whether OpenMP is expected.

install-wheel: build/built-scalar
	tools/check-install build/work-scalar/dist/*.whl True

install-sdist: build/sdist.tar.gz | debian-clang
	CC=clang-19 tools/check-install dist/*.tar.gz True

install-git: .venv/created
	CC='$(NO_OPENMP) gcc' $(env.scalar) tools/check-install git+file://$(CURDIR) False

test-install: install-wheel install-sdist install-git

# Debian packages

$(foreach name,$(MACHINES) aarch64-scalar aarch64-clang aarch64-sanitize armv7l-armv6 armv7l-sanitize, \
    build/built-$(name)): | debian-arm
build/built-aarch64-clang: | debian-clang

debian-arm:
	@tools/apt-install qemu-user mmdebstrap debian-archive-keyring gcc-aarch64-linux-gnu gcc-arm-linux-gnueabihf

debian-clang:
	@tools/apt-install clang-19 libomp-19-dev

.PHONY: sdist wheels test-arm $(WHEEL_ROWS) $(OTHER_ROWS) arm-objects \
    test-sanitize sanitize-native sanitize-a53 sanitize-a76 sanitize-a7 test-races fuzz $(FUZZERS) test-lanes \
    test-python310 test-old-libgomp test-install install-wheel install-sdist install-git debian-arm debian-clang
