PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test test-oldest lint bench

demo: $(VENV)/installed
	$(BIN)/python examples/demo.py

test: $(VENV)/installed
	OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest -n 2 --dist loadgroup

# The tests with each dependency at its lower bound, in an environment of their own.
test-oldest:
	mkdir -p $(VENV)/oldest
	grep -oE '[a-z-]+>=[0-9.]+' pyproject.toml | grep -v setuptools | sed 's/>=/==/' > $(VENV)/oldest/pins.txt
	$(MAKE) test VENV=$(VENV)/oldest PINS="--constraint $(VENV)/oldest/pins.txt"

lint: $(VENV)/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# BENCH passes arguments on, as in: make bench BENCH="simulate sweep --data path/to/libsvm/files"
bench: $(VENV)/peers
	$(BIN)/python -m benchmarks $(BENCH)

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable ".[dev]" $(PINS)
	touch $@

$(VENV)/peers: $(VENV)/installed
	$(BIN)/python -m pip install --quiet --editable ".[bench]"
	touch $@
