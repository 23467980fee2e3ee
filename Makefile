# The only entry point. `make help` lists the targets.
BUILD ?= build
PREFIX ?= /usr/local
JOBS ?= $(shell nproc)
# The distribution's interpreter, which sees the packages in tools/packages.txt.
PYTHON ?= /usr/bin/python3
CMAKE_FLAGS ?=
FUZZ_SECONDS ?= 120
KDIR ?= /lib/modules/$(shell uname -r)/build
WERROR ?= $(if $(CI),ON,OFF)

export GPUDIAG_BUILD := $(abspath $(BUILD))
ninja = @ninja -C $(BUILD) -j $(JOBS) $(1)
pytest = $(PYTHON) -m pytest $(1) $(PYTEST_FLAGS)

.NOTPARALLEL:
.PHONY: compat compat-cuda compat-archive compat-kernels sanitize-kmod
.PHONY: all demo gpu-test bench kmod help test lint format fuzz sanitize dist deb install uninstall clean

all: $(BUILD)/build.ninja ## Build build/bin/gpudiag
	$(call ninja,all)

help: ## List the targets
	@sed -n 's/^\([a-z%-]*\):.*## \(.*\)/\1\t\2/p' Makefile | expand -t 14

$(BUILD)/build.ninja:
	@tools/install_deps.sh build
	cmake -S . -B $(BUILD) -G Ninja -DGPUDIAG_WERROR=$(WERROR) $(CMAKE_FLAGS)

# Reconfigures, so that CMake sees what was just installed.
deps-%:
	@tools/install_deps.sh build $*
	@cmake -S . -B $(BUILD) -G Ninja -DGPUDIAG_WERROR=$(WERROR) $(CMAKE_FLAGS) --log-level=NOTICE >/dev/null

demo: all ## Record a workload that suffers PCIe contention, or take a bundled capture, and report on it
	@GPUDIAG_DEMO_FOLDER=$${GPUDIAG_DEMO_FOLDER:-$(BUILD)} $(BUILD)/libexec/gpudiag/demo.sh

gpu-test: deps-test ## Run the tests that need an NVIDIA GPU, the scored attribution benchmark among them
	$(call ninja,all)
	$(call pytest,tests/gpu -rfsxP)

bench: deps-test ## Measure the figures of docs/performance.md
	$(call ninja,all benchmarks)
	$(PYTHON) tests/bench/run.py $(BENCH_FLAGS)

test: deps-test ## Run every test that needs no GPU
	$(call ninja,all unit_tests)
	$(call pytest,-n 4 --dist loadgroup tests/unit tests/cli tests/vm)

unit-%: $(BUILD)/build.ninja ## Run one folder's unit tests, as in `make unit-store`
	$(call ninja,unit_$*)
	$(BUILD)/tests/unit_$* --gtest_brief=1

fuzz: all ## Run each fuzz target for FUZZ_SECONDS under ASan and UBSan, or those in FUZZ_TARGETS
	@tools/install_deps.sh build fuzz
	@CC=clang CXX=clang++ cmake -S . -B $(BUILD)-fuzz -G Ninja --log-level=ERROR -DGPUDIAG_CUDA=OFF \
		-DGPUDIAG_SANITIZE=fuzzer-no-link,address,undefined -DCMAKE_CXX_FLAGS=-D_GLIBCXX_ASSERTIONS
	@ninja -C $(BUILD)-fuzz -j $(JOBS) fuzzers
	@PYTHONPATH=tests $(PYTHON) tests/fuzz/run.py --seconds $(FUZZ_SECONDS) $(BUILD)-fuzz $(FUZZ_TARGETS)

sanitize: ## Run the tests under ASan and UBSan, and those that have threads under TSan
	@tools/install_deps.sh build fuzz test
	@PYTHON=$(PYTHON) tools/sanitize.sh $(BUILD) $(JOBS)

lint: deps-lint ## Check formatting and run every linter
	@PYTHON=$(PYTHON) JOBS=$(JOBS) tools/lint.sh $(BUILD)

tidy-%: $(BUILD)/build.ninja ## Run clang-tidy on one folder and its tests, as in `make tidy-store`
	$(call ninja,build.ninja)
	@$(PYTHON) tools/tidy.py --jobs 1 $(BUILD) $*

format: ## Format the C++ files that differ from HEAD
	@{ git diff --name-only --diff-filter=d HEAD; git ls-files --others --exclude-standard; } \
		| grep -E '^(userspace|tools|tests/(unit|bench|cli|gpu|fuzz|fake_[a-z]*))/.*\.(cpp|h|c|cu)$$' | xargs -r clang-format -i

kmod: ## Build build/kmod/gpudiag.ko for the running kernel, or for the headers in KDIR
	@tools/build_kmod.sh $(KDIR) kmod $(BUILD)/kmod/host
	@cp $(BUILD)/kmod/host/gpudiag.ko $(BUILD)/kmod/

bench-kmod: deps-test ## Count the instructions that the module adds to a DMA mapping, in QEMU
	$(call pytest,-s tests/vm/bench_dma_cost.py)

compat-kernels: deps-test ## Build the module for every Debian kernel, and run the VM tests on the oldest and the newest
	@tools/install_deps.sh kernels
	$(call ninja,all)
	$(call pytest,tests/vm/check_builds.py)
	GPUDIAG_KERNEL=extremes $(call pytest,-n 2 --dist loadgroup tests/vm)

sanitize-kmod: deps-test ## Run the VM tests and 1,000 rounds of load, unload and removal under KASAN and lockdep
	@tools/install_deps.sh kernels
	$(call ninja,all)
	kernel=$$(tools/build_debug_kernel.sh $(JOBS)) && GPUDIAG_KERNEL=$$kernel \
		$(call pytest,tests/vm/check_debug_kernel.py tests/vm/test_*.py)

dist: deps-dist ## Pack build/gpudiag-VERSION-linux-ARCH.tar.gz, which runs wherever it is unpacked
	$(call ninja,all benchmarks)
	@tools/make_dist.sh $(BUILD)

deb: deps-dist ## Pack the Debian packages gpudiag and gpudiag-dkms into build/
	$(call ninja,all)
	@tools/make_deb.sh $(BUILD)

compat: compat-cuda compat-archive compat-kernels ## Check against other CUDA versions, distributions and kernels

compat-cuda: deps-test ## Hold our declarations against the headers and libraries of CUDA 11.8 to 13; needs micromamba
	$(call ninja,all)
	$(call pytest,tests/compat/test_cuda_versions.py)

compat-archive: deps-compat ## Install in every way into clean roots, and run the main job; needs root and micromamba
	$(call ninja,all fake_nvml)
	$(call pytest,tests/compat/test_clean_roots.py)

install: all ## Install under PREFIX, inside DESTDIR if that is set
	DESTDIR="$(DESTDIR)" cmake --install $(BUILD) --prefix "$(PREFIX)"

uninstall: all ## Remove what `make install` put there
	@tools/uninstall.sh $(BUILD) "$(DESTDIR)$(PREFIX)"

clean: ## Remove the build folder
	rm -rf $(BUILD)
