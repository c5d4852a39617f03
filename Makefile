PYTHON ?= python3
BIN := .venv/bin
PYTEST = OMP_NUM_THREADS=1 $(TEST_WRAPPER) $(BIN)/python -m pytest --numprocesses=2 --dist=loadfile

.PHONY: install demo test test-cluster lint wheel

install: .venv/installed

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@

demo: install
	$(BIN)/python -m platform.train

test: install
	$(PYTEST) -m "not cluster"

test-cluster: install
	$(PYTEST) -m cluster

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

wheel: install
	$(BIN)/python -m build --wheel --no-isolation
