PYTHON ?= python3
CORES ?= 8
BIN := .venv/bin

.PHONY: all test test-slow lint references benchmark

all: .venv/installed
	$(BIN)/snakemake --cores $(CORES)

test: .venv/installed
	$(BIN)/pytest --numprocesses auto

# Installs the package afresh, and compares a full run's numbers with the stored ones.
test-slow: .venv/installed
	$(BIN)/pytest -m slow

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

references: .venv/installed
	$(BIN)/snakemake --cores $(CORES) references

# `make benchmark ONLY=gpo` runs one.
benchmark: .venv/installed
	$(BIN)/python tests/benchmarks/run.py $(ONLY)

# Bytecode is compiled now so that no job has to.
.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode \
		--constraint constraints.txt --editable ".[test]"
	touch $@
