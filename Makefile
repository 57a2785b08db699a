PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/uv pip install --quiet --python $(VENV) -c constraints.txt

.PHONY: demo test pytest lint types docs

demo: $(VENV)/installed
	$(BIN)/mahrl run configs/rover_2uav.yaml

test: $(VENV)/installed-dev
	$(MAKE) --jobs 2 --output-sync lint types pytest

pytest: $(VENV)/installed-dev
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist worksteal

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

# torch comes with gigabytes of CUDA libraries, which uv installs several times faster than pip.
$(BIN)/uv:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet uv

$(VENV)/installed: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) -e .
	touch $@

$(VENV)/installed-dev: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) -e '.[dev]'
	touch $@ $(VENV)/installed
