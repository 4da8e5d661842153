PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
CUDA := $(shell nvidia-smi -L >/dev/null 2>&1 && echo ,cuda)

# Test workers and their subprocesses share one GPU.
test test-slow test-gpu test-docs test-package: export XLA_PYTHON_CLIENT_PREALLOCATE = false

.PHONY: demo test test-slow test-gpu test-docs test-package lint docs notebooks benchmark

demo: $(VENV)/extra-plot
	$(BIN)/python examples/demo.py

test: $(VENV)/extra-dev
	$(BIN)/pytest -q -n 2 -m "not slow"

test-slow: $(VENV)/extra-dev
	$(BIN)/pytest -q -m slow

# Without a GPU every test would be skipped, and that would look like success.
test-gpu: $(VENV)/extra-dev
	$(BIN)/python -c "import jax; jax.devices('gpu')"
	$(BIN)/pytest -q -m gpu

test-docs: $(VENV)/extra-dev
	$(BIN)/pytest -q -n 2 tests/test_docs.py

test-package: $(VENV)/extra-dev
	$(BIN)/pytest -q tests/test_packaging.py

lint: $(VENV)/extra-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: $(VENV)/extra-docs
	$(BIN)/mkdocs build --strict

notebooks: $(VENV)/extra-notebooks
	$(BIN)/python notebooks/execute.py

benchmark: $(VENV)/extra-dev
	$(BIN)/python -m benchmarks

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/extra-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable ".[$*$(CUDA)]"
	touch $@
