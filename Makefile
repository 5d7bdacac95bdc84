PYTHON ?= python3
CORES ?= 8
BIN := .venv/bin

.PHONY: all test test-slow test-lowest lint references benchmark

all: .venv/installed
	$(BIN)/snakemake --cores $(CORES)

test: .venv/installed
	$(BIN)/pytest --numprocesses auto

# Installs the package afresh, and compares a full run's numbers with the stored ones.
test-slow: .venv/installed
	$(BIN)/pytest -m slow --numprocesses auto

# The tests, with the oldest version of each dependency that pyproject.toml allows.
test-lowest: .venv-lowest/installed
	.venv-lowest/bin/pytest --numprocesses auto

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

.venv-lowest/installed: .venv/installed
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venv-lowest
	$(BIN)/uv pip install --quiet --python .venv-lowest/bin/python --compile-bytecode \
		--resolution lowest-direct --editable ".[test,slurm]"
	touch $@
