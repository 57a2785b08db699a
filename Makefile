PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
LOWEST := build/lowest
# Between them, these use every dependency.
QUICK_TESTS := config dashboard networks pixels reports runs trained

.PHONY: demo test lint types docs lowest

demo: $(VENV)/installed
	$(BIN)/mahrl run configs/rover_2uav.yaml

test: lint types
	$(BIN)/pytest -n 2

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .

# mypy cannot follow setuptools' package-dir, so it reads the package through links.
types: $(VENV)/installed-dev
	rm -rf build/types && mkdir -p build/types/mahrl
	cd build/types/mahrl && ln -s ../../../mahrl/* ../../../configs ../../../domains ../../../populations .
	cd build/types && ../../$(BIN)/mypy --config-file ../../pyproject.toml --cache-dir ../../.mypy_cache -p mahrl

docs: $(VENV)/installed
	$(BIN)/python -m mahrl.config.reference > docs/config-reference.md

# The oldest versions that pyproject.toml accepts, in a venv and a numba cache of their own.
lowest:
	$(PYTHON) -m venv --clear $(LOWEST)
	$(LOWEST)/bin/python -m pip install --quiet uv
	$(LOWEST)/bin/uv pip install --python $(LOWEST) --resolution lowest-direct -e '.[atari]'
	$(LOWEST)/bin/uv pip install --python $(LOWEST) hypothesis mpe2 onnxruntime pytest
	NUMBA_CACHE_DIR=$(CURDIR)/$(LOWEST)/numba $(LOWEST)/bin/pytest $(QUICK_TESTS:%=tests/test_%.py)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet -c constraints.txt -e .
	touch $@

$(VENV)/installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet -c constraints.txt -e '.[dev]'
	touch $@ $(VENV)/installed
