# The Makefile of the archive that `make dist` leaves. PYTHON needs pytest; the tests that use PyTorch, JAX or
# CuPy say that they were skipped if it lacks those.
PYTHON ?= python3

.PHONY: demo gpu-test bench
demo:
	@libexec/gpudiag/demo.sh
gpu-test:
	$(PYTHON) -m pytest tests/gpu -rfsxP $(PYTEST_FLAGS)
bench:
	$(PYTHON) tests/bench/run.py $(BENCH_FLAGS)
