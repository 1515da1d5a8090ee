# Each target makes .venv if need be. To use an interpreter as it is, and install
# nothing, name it on the command line: make gpu-check PYTHON=python3
BASE_PYTHON ?= python3
PYTHON := .venv/bin/python
SHELL := bash
OLDEST_PIP := .venv-oldest/bin/python -m uv pip
OLDEST_TOOLS := albumentations==2.0.8 'datasets>=3' kornia matplotlib onnxruntime pandas polars pytest pytest-xdist \
	scikit-learn scipy tensorboard webdataset

ifeq ($(origin PYTHON),file)
RUNTIME := .venv/runtime.stamp
DEV := .venv/dev.stamp
BENCH := .venv/bench.stamp
endif

.PHONY: demo test test-slow test-oldest lint docs bench gpu gpu-check gpu-check-tests gpu-check-quick gpu-check-bench

demo: $(RUNTIME)
	$(PYTHON) -m tvdata fit

test: $(DEV)
	OMP_NUM_THREADS=1 $(PYTHON) -m pytest -n 2 -m "not slow"

test-slow: $(DEV)
	OMP_NUM_THREADS=1 $(PYTHON) -m pytest -n 2 -m slow

test-oldest: .venv-oldest/stamp
	$(MAKE) test PYTHON=.venv-oldest/bin/python

lint: $(DEV)
	$(PYTHON) -m ruff check .
	$(PYTHON) -m ruff format --check .
	$(PYTHON) -m mypy
	$(PYTHON) -c "from importlinter.cli import lint_imports_command as lint; lint()" --no-cache --no-logo

docs: $(DEV)
	NO_MKDOCS_2_WARNING=1 $(PYTHON) -m mkdocs build --strict

bench: $(BENCH)
	$(PYTHON) -m benchmarks

# The GPU check runs from a bare checkout. Beside the library's own needs it takes pytest and
# torchvision, and it skips the tests that need any other package.
RESULTS ?= outputs
JOBS ?= $(shell env -u OMP_NUM_THREADS nproc)
GPU_TESTS := $(wildcard $(patsubst %,tests/%/test_*.py,cuda render transforms fields)) \
	tests/packing/test_regions.py tests/test_frames.py
QUICK_GPU_TESTS := $(wildcard tests/cuda/test_*.py) tests/render/test_triton.py tests/render/test_primitives.py \
	tests/test_frames.py

# The benchmarks run even if a test fails, and never beside the tests.
gpu-check: gpu
	$(MAKE) --jobs=1 --keep-going gpu-check-tests gpu-check-bench

gpu-check-tests: gpu
	$(call on-cuda,$(GPU_TESTS))

gpu-check-quick: $(DEV)
	$(call on-cuda,$(QUICK_GPU_TESTS))

gpu-check-bench: gpu
	mkdir -p "$(RESULTS)"
	$(PYTHON) -m benchmarks --device cuda --json "$(RESULTS)/bench-cuda.json"

gpu: $(DEV)
	@$(PYTHON) -c 'import sys, torch; torch.cuda.is_available() or sys.exit( \
	f"gpu-check FAILED: torch {torch.__version__} in {sys.executable} sees no CUDA GPU. Nothing was checked.")'

# Runs test files on CUDA, each in a process of its own and one process per core.
on-cuda = @mkdir -p "$(RESULTS)" && set -o pipefail && \
	$(MAKE) --jobs=$(JOBS) --keep-going --output-sync --no-print-directory $(1:%=on-cuda/%) 2>&1 | \
	tee "$(RESULTS)/tests-cuda.log"

# pytest ends with 5 if it has skipped the whole file.
on-cuda/%:
	@echo "== $*"
	@TVDATA_TEST_DEVICE=cuda OMP_NUM_THREADS=1 PYTHONPATH="$(CURDIR)$${PYTHONPATH:+:$$PYTHONPATH}" \
	$(PYTHON) -m pytest -q --disable-warnings -p no:cacheprovider $* || test $$? = 5

.venv/bin/pip:
	$(BASE_PYTHON) -m venv .venv

.venv/runtime.stamp: pyproject.toml | .venv/bin/pip
	.venv/bin/python -m pip install -e .
	touch $@

.venv/dev.stamp: pyproject.toml | .venv/bin/pip
	.venv/bin/python -m pip install -e '.[dev]'
	touch $@ .venv/runtime.stamp

# tvdata's own requirements at their lower bounds, and beside them the newest test tools that fit.
.venv-oldest/stamp: pyproject.toml
	$(BASE_PYTHON) -m venv --clear .venv-oldest
	.venv-oldest/bin/python -m pip install uv
	$(OLDEST_PIP) install --resolution lowest-direct -e '.[coco,export,parquet,s3,tiff,timm,video]'
	$(OLDEST_PIP) freeze --exclude-editable > .venv-oldest/pinned.txt
	$(OLDEST_PIP) install -c .venv-oldest/pinned.txt $(OLDEST_TOOLS)
	touch $@

.venv/bench.stamp: pyproject.toml | .venv/bin/pip
	.venv/bin/python -m pip install -e '.[dev,bench]'
	touch $@ .venv/dev.stamp .venv/runtime.stamp
