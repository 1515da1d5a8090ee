# Each target makes .venv if need be. To use an interpreter as it is, and install
# nothing, name it on the command line: make gpu-check PYTHON=python3
BASE_PYTHON ?= python3
PYTHON := .venv/bin/python

ifeq ($(origin PYTHON),file)
RUNTIME := .venv/runtime.stamp
DEV := .venv/dev.stamp
BENCH := .venv/bench.stamp
endif

.PHONY: demo test lint bench gpu-check

demo: $(RUNTIME)
	$(PYTHON) -m tvdata fit

test: $(DEV)
	OMP_NUM_THREADS=1 $(PYTHON) -m pytest -n 2

lint: $(DEV)
	$(PYTHON) -m ruff check .
	$(PYTHON) -m ruff format --check .
	$(PYTHON) -m mypy
	$(PYTHON) -c "from importlinter.cli import lint_imports_command as lint; lint()" --no-cache --no-logo

bench: $(BENCH)
	$(PYTHON) -m benchmarks

gpu-check: $(DEV)
	@$(PYTHON) -c 'import sys, torch; torch.cuda.is_available() or sys.exit( \
	f"gpu-check FAILED: torch {torch.__version__} in {sys.executable} sees no CUDA GPU. Nothing was checked.")'
	TVDATA_TEST_DEVICE=cuda $(PYTHON) -m pytest tests/render tests/fields tests/transforms
	$(PYTHON) -m benchmarks --device cuda

.venv/bin/pip:
	$(BASE_PYTHON) -m venv .venv

.venv/runtime.stamp: pyproject.toml | .venv/bin/pip
	.venv/bin/python -m pip install -e .
	touch $@

.venv/dev.stamp: pyproject.toml | .venv/bin/pip
	.venv/bin/python -m pip install -e '.[dev]'
	touch $@ .venv/runtime.stamp

.venv/bench.stamp: pyproject.toml | .venv/bin/pip
	.venv/bin/python -m pip install -e '.[dev,bench]'
	touch $@ .venv/dev.stamp .venv/runtime.stamp
