PYTHON ?= python3
BIN := .venv/bin
PYTEST = OMP_NUM_THREADS=1 $(TEST_WRAPPER) $(BIN)/python -m pytest --numprocesses=2 --dist=loadfile

.PHONY: install bytecode demo test test-ray test-cluster lint wheel

install: .venv/installed

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@

# Tests start many processes, which each compile the source anew where Python may not cache it.
bytecode: install
	$(BIN)/python -m compileall -q gazecast tasks tuning

demo: install
	$(BIN)/python -m platform.train

test: bytecode
	$(PYTEST) -m "not ray"

test-ray: bytecode
	$(PYTEST) -m "ray and not slow" --no-loadscope-reorder

test-cluster: bytecode
	$(PYTEST) -m ray --no-loadscope-reorder

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

wheel: install
	$(BIN)/python -m build --wheel --no-isolation
