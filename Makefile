PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
LOWEST := build/lowest
NUMERICAL := $(wildcard $(addprefix tests/,edg engine geometry model network tracking))
# The kernels are compiled once, before the workers start.
WARM_UP := $(BIN)/python -c 'from localizer.engine.warmup import warm_up; warm_up()'
PYTEST := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n 2

.PHONY: demo test test-bounds test-delivery test-home-assistant test-lowest pytest lint clean

demo: $(VENV)/.demo  ## simulated nodes, a broker and the daemon; ARGS="--duration 30" ends it
	$(BIN)/localizer demo $(ARGS)

test: lint  ## ARGS are passed to pytest
	$(MAKE) pytest

test-bounds: $(VENV)/.dev  ## the numerical tests, with every index in a kernel checked
	NUMBA_BOUNDSCHECK=1 $(WARM_UP)
	NUMBA_BOUNDSCHECK=1 $(PYTEST) $(NUMERICAL) $(ARGS)

test-delivery: $(VENV)/.dev  ## zone events through kills of a real daemon and outages of its broker
	$(BIN)/pytest tests/delivery $(ARGS)

test-home-assistant: $(VENV)/.dev  ## a real Home Assistant, kept in ~/.cache/localizer-tests
	$(BIN)/python -m tests.home_assistant.install
	$(BIN)/pytest tests/home_assistant $(ARGS)

test-lowest: $(LOWEST)/.installed  ## the tests, with every dependency at its lower bound
	NUMBA_CACHE_DIR=$(abspath $(LOWEST))/kernels $(MAKE) BIN=$(LOWEST)/bin pytest

pytest:  ## the tests alone, with no lint
	$(WARM_UP)
	$(PYTEST) $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

clean:
	rm -rf $(VENV) .mypy_cache .pytest_cache .ruff_cache .hypothesis build dist
	find . -name __pycache__ -prune -exec rm -r {} +

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

# One stamp for each extra that has been installed.
$(VENV)/.demo $(VENV)/.dev: $(VENV)/.%: pyproject.toml | $(BIN)/pip
	@echo "Installing into $(VENV); this takes about a minute."
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[$*]'
	touch $@

$(LOWEST)/.installed: pyproject.toml .ci/lowest.py
	$(PYTHON) -m venv --clear $(LOWEST)
	$(LOWEST)/bin/python .ci/lowest.py > $(LOWEST)/constraints.txt
	$(LOWEST)/bin/pip install --quiet --disable-pip-version-check \
		--constraint $(LOWEST)/constraints.txt --editable '.[dev]'
	touch $@
